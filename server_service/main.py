"""Puts the server together and runs it."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from prometheus_client import Gauge, Histogram, Metric

from fogsieve import limits
from fogsieve.addresses import join_address
from fogsieve.errors import UnavailableError
from fogsieve.link import counters, metrics
from fogsieve.service import rest
from fogsieve.service.access import require_key_if_exposed
from server_service.api import backbone, routes
from server_service.api.fleet_status import FleetStatus
from server_service.link.broadcast import Broadcast
from server_service.link.grpc_server import LinkServer
from server_service.settings import ServerSettings
from server_service.store.exports import Export, Exports
from server_service.store.founding import open_store
from server_service.store.local_invite import keep_invited
from server_service.store.marks import marks
from server_service.training_loop.loop import TrainingLoop

log = logging.getLogger(__name__)


def run(settings: ServerSettings, export: Callable[[str], Export]) -> None:
    """`export` makes a backbone's export, for nodes that lack it."""
    require_key_if_exposed(settings)
    host = settings.listen_on(settings.rest_host)
    listener = rest.listen(host, settings.server_port, "--server-port")
    store = open_store(settings)
    published = "127.0.0.1" if settings.grpc_host in ("0.0.0.0", "::") else settings.grpc_host
    address = settings.address or join_address(published, settings.grpc_port)
    if settings.invite_file:
        keep_invited(store, settings.invite_file, settings.invite_address or address)

    def fleet_metrics() -> Iterator[Metric]:
        with store.db.read() as connection:
            return FleetStatus(connection).metrics()

    registry = metrics.registry(fleet_metrics)
    seconds = Histogram(
        "fogsieve_server_stage_seconds",
        "This replica's latency by stage.",
        ["stage"],
        buckets=counters.BUCKETS,
        registry=registry,
    )
    stages = {stage: seconds.labels(stage) for stage in ("ingest", "balancing", "training")}

    def observe(stage: str, duration: float) -> None:
        stages[stage].observe(duration)

    trainer = TrainingLoop(store, settings.device, observe)
    leading = Gauge("fogsieve_trainer", "1 on the replica that trains.", registry=registry)
    leading.set_function(lambda: trainer.leading)
    broadcast = Broadcast(store.db)
    exports = Exports(store.db, export)
    link = LinkServer(store, broadcast, exports, observe)

    def require_ready() -> None:
        if not (link.serving and trainer.warm):
            raise UnavailableError("the server is starting")
        with store.db.read() as connection:
            marks(connection)

    async def work() -> None:
        loop = asyncio.get_running_loop()

        def on_news() -> None:
            trainer.wake()
            if not loop.is_closed():
                loop.call_soon_threadsafe(broadcast.wake)

        store.db.on_news = on_news
        on_news()
        grpc_address = join_address(settings.listen_on(settings.grpc_host), settings.grpc_port)
        await asyncio.gather(link.serve(grpc_address), asyncio.to_thread(trainer.start))

    app = rest.create_app(
        "fogsieve server",
        settings,
        page=Path(__file__).parent / "api" / "page",
        metrics=registry,
        require_ready=require_ready,
        body_limit=limits.SMALL_JSON_BYTES,
    )
    app.include_router(routes.reading_routes(store, settings.data))
    app.include_router(routes.changing_routes(store, address))
    app.include_router(backbone.routes(store, exports))
    log.info(
        "profile %s, backbone %s, REST on port %d, gRPC on port %d",
        store.terms.profile.name,
        store.terms.backbone,
        settings.server_port,
        settings.grpc_port,
    )
    with closing(store.db):
        rest.serve(app, listener, settings, work)
        trainer.stop()

"""Puts the server together and runs it."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from prometheus_client import Gauge, Histogram, Metric

from fogsieve import readings, web
from fogsieve.errors import UnavailableError
from fogsieve.guard import require_key_if_exposed
from fogsieve.tokens import join_address
from server_service import api
from server_service.bulletin import Bulletin
from server_service.link import Link
from server_service.local_node import keep_invited
from server_service.overview import Overview
from server_service.settings import ServerSettings
from server_service.store import marks, open_store
from server_service.trainer import Trainer

log = logging.getLogger(__name__)

BODY_LIMIT = 64 * 1024


def run(settings: ServerSettings) -> None:
    require_key_if_exposed(settings)
    host = settings.listen_on(settings.rest_host)
    listener = web.listen(host, settings.server_port, "--server-port")
    store = open_store(settings)
    published = "127.0.0.1" if settings.grpc_host in ("0.0.0.0", "::") else settings.grpc_host
    address = settings.address or join_address(published, settings.grpc_port)
    if settings.invite_file:
        keep_invited(store, settings.invite_file, settings.invite_address or address)

    def fleet_metrics() -> Iterator[Metric]:
        with store.db.read() as connection:
            return Overview(connection).metrics()

    metrics = readings.registry(fleet_metrics)
    seconds = Histogram(
        "fogsieve_server_stage_seconds",
        "This replica's latency by stage.",
        ["stage"],
        buckets=readings.BUCKETS,
        registry=metrics,
    )
    stages = {stage: seconds.labels(stage) for stage in ("ingest", "balancing", "training")}

    def observe(stage: str, duration: float) -> None:
        stages[stage].observe(duration)

    trainer = Trainer(store, settings.device, observe)
    leading = Gauge("fogsieve_trainer", "1 on the replica that trains.", registry=metrics)
    leading.set_function(lambda: trainer.leading)
    bulletin = Bulletin(store.db)
    link = Link(store, bulletin, observe)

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
                loop.call_soon_threadsafe(bulletin.wake)

        store.db.on_news = on_news
        on_news()
        grpc_address = join_address(settings.listen_on(settings.grpc_host), settings.grpc_port)
        await asyncio.gather(link.serve(grpc_address), asyncio.to_thread(trainer.start))

    app = web.create_app(
        "fogsieve server",
        settings,
        page=Path(__file__).parent / "page",
        metrics=metrics,
        require_ready=require_ready,
        body_limit=BODY_LIMIT,
    )
    app.include_router(api.reading_routes(store, settings.data))
    app.include_router(api.changing_routes(store, address))
    log.info(
        "profile %s, backbone %s, REST on port %d, gRPC on port %d",
        store.terms.profile.name,
        store.terms.backbone,
        settings.server_port,
        settings.grpc_port,
    )
    with closing(store.db):
        web.serve(app, listener, settings, work)
        trainer.stop()

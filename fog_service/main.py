"""Puts the node together and runs it."""

import asyncio
import gc
import logging
import signal
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from prometheus_client import Metric
from threadpoolctl import threadpool_limits

from fog_service import status
from fog_service.api import (
    cameras,
    counting,
    events,
    looking,
    messages,
    predicting,
    taught,
    teaching,
)
from fog_service.api import inbox as inbox_routes
from fog_service.api import outlets as outlet_routes
from fog_service.cameras.site import Site
from fog_service.classifier.judge import Judge
from fog_service.events.outlets import Outlets
from fog_service.inbox.inbox import Inbox
from fog_service.link.dialler import Dialler
from fog_service.messages.messenger import Messenger
from fog_service.node import Node
from fog_service.settings import NodeSettings
from fog_service.store import catalogue, opening
from fog_service.store.disk_budget import keep_ballast
from fogsieve import limits
from fogsieve.errors import FogsieveError, InvalidError, UnavailableError
from fogsieve.link import counters, metrics
from fogsieve.service import rest
from fogsieve.service.access import require_key_if_exposed
from fogsieve.service.database import Sqlite
from fogsieve.service.tasks import persist, race

log = logging.getLogger(__name__)

SAVE_SECONDS = 2
# Started only when needed. Each camera and request may be waiting for a name server or a lock, and
# with asyncio's usual few threads the others would wait too.
MOST_THREADS = limits.CAMERAS + 3 * limits.REQUESTS_AT_ONCE


def run(settings: NodeSettings) -> None:
    require_key_if_exposed(settings)
    if settings.report_every < 1:
        raise InvalidError("--report-every must be at least 1 second")
    listener = rest.listen(settings.listen_on(settings.rest_host), settings.port, "--port")
    keep_ballast(settings.data)
    with closing(Sqlite(settings.data / "node.db")) as db:
        keep_ballast(settings.data)  # a new node had no folder until now
        while True:
            try:
                opening.prepare(db)
                return _serve(Node(settings, db), listener.dup())
            except UnavailableError:
                if not opening.can_mend(db):
                    raise
                log.error("the database is damaged: the node mends it, and starts again")
                signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _serve(node: Node, listener: socket.socket) -> None:
    """Until the node is stopped, or finds its database damaged."""
    settings, inbox = node.settings, Inbox(node)
    _join(node)
    node.membership.load()  # which says what to do if it has not joined
    if not node.keeps_pictures:
        log.info("keeping no copies of pictures, and no inbox; --keep-pictures on changes that")
        with node.db.write() as connection:
            catalogue.forget_every_copy(connection)
        node.db.wipe_log()
    site = Site(node, inbox)
    outlets = Outlets(node, site.events, lambda: site.rows(Judge()))
    messenger = Messenger(node, site)
    node.link.cameras = lambda: site.rows(Judge())
    # The CNN has every core; BLAS threads that spin between small products would take them from it.
    threadpool_limits(1, user_api="blas")

    def own_metrics() -> Iterator[Metric]:
        own: dict[tuple[str, ...], counters.Readings] = {(): status.readings(node)}
        yield from metrics.counters(own, [])
        yield from metrics.gauges(own, [])

    async def work() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(MOST_THREADS))
        await node.backbone.start()
        await race(
            Dialler(node).run(), node.run(), once_ready(), _keep_saving(node), _watch(node.db)
        )

    async def once_ready() -> None:
        await node.bell.until(lambda: node.backbone.ready)
        # A full collection holds the interpreter's lock while it walks all that was imported.
        gc.freeze()
        log.info("ready on port %d, with feature space %s", settings.port, node.backbone.space)
        gauging = partial(status.gauge_outlets, node, outlets.rows, messenger.recipients)
        await race(
            site.run(),
            node.uptime.run(),
            persist(inbox.run),
            outlets.run(),
            messenger.run(),
            persist(gauging),
        )

    app = rest.create_app(
        "fogsieve node",
        settings,
        page=Path(__file__).parent / "api" / "page",
        metrics=metrics.registry(own_metrics),
        require_ready=node.backbone.require_ready,
        body_limit=limits.JSON_BYTES,
    )
    app.include_router(teaching.routes(node))
    for topic in (predicting, inbox_routes, taught):
        app.include_router(topic.routes(node, inbox))
    app.include_router(looking.routes(node, inbox, outlets, messenger))
    app.include_router(cameras.routes(node, site))
    app.include_router(counting.routes(node, site))
    app.include_router(events.routes(node, site))
    app.include_router(outlet_routes.routes(node, outlets))
    app.include_router(messages.routes(node, messenger))
    with closing(node.backbone):
        rest.serve(app, listener, settings, work)
    node.totals.save()


def _join(node: Node) -> None:
    settings = node.settings
    if settings.join:
        node.membership.join(settings.join)
    elif settings.join_file:
        log.info("reading the join token from %s", settings.join_file)
        while not settings.join_file.exists():
            time.sleep(0.05)
        node.membership.join(settings.join_file.read_text())
    if settings.address:
        node.membership.move(settings.address)


async def _keep_saving(node: Node) -> None:
    while True:
        await asyncio.sleep(SAVE_SECONDS)
        with suppress(FogsieveError):  # on a full disk the counts wait in memory
            await asyncio.to_thread(node.totals.save)


async def _watch(db: Sqlite) -> None:
    while not opening.can_mend(db):
        await asyncio.sleep(1)
    raise UnavailableError("the database is damaged")

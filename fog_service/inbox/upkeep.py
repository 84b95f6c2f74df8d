"""The inbox's background work: storing what it noticed, tidying, and publishing its figures."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from fog_service.inbox import schema, storage
from fog_service.inbox.audit import Asked
from fog_service.inbox.inbox import EXPIRE_SECONDS, Inbox
from fog_service.node import Node
from fogsieve.errors import FogsieveError, InvalidError
from fogsieve.link.counters import Readings
from fogsieve.link.quality import Headline
from fogsieve.service.database import Sqlite
from fogsieve.service.tasks import race

log = logging.getLogger(__name__)

PAUSE_SECONDS = 1  # between passes, so that many pictures share one commit
RENEWED_AT_ONCE = 32
NEWSWORTHY = 0.02  # a change in the headline figure that the server is told of at once


class Upkeep:
    def __init__(self, node: Node, inbox: Inbox) -> None:
        self._node, self._inbox = node, inbox
        self._told = Headline()

    async def run(self) -> None:
        """For as long as the node runs, once its backbone is ready."""
        with _carrying_on():
            if self._inbox.is_on:
                await (await self._inbox.database()).reading(self._recall_traffic)
            else:
                await asyncio.to_thread(self._inbox.delete)
        await race(self._keep_up(), self._follow_head(), self._wipe_logs())

    async def _follow_head(self) -> None:
        def basis() -> object:
            return self._node.head.digest, self._node.backbone.space

        while True:
            self._inbox.stir()
            await self._node.bell.until_changed(basis, basis(), EXPIRE_SECONDS)

    async def _wipe_logs(self) -> None:
        """So that removed pictures leave the disk too."""
        while True:
            await asyncio.sleep(EXPIRE_SECONDS)
            with _carrying_on():
                for db in (await self._inbox.database(), self._node.db):
                    await asyncio.to_thread(db.wipe_log)

    async def _keep_up(self) -> None:
        inbox = self._inbox
        while True:
            await inbox.stirred.wait()
            inbox.stirred.clear()
            with _carrying_on():
                self._publish(await inbox.readings())
                if inbox.is_on:
                    db = await inbox.open()
                    await inbox.tidy(db)
                    await self._renew(db)
            await asyncio.sleep(PAUSE_SECONDS)

    def _publish(self, readings: Readings) -> None:
        self._node.totals.set(readings)
        headline = Headline.of(readings)
        old, new = self._told.score(), headline.score()
        moved = abs((old["accuracy"] or 0) - (new["accuracy"] or 0))
        if old["kind"] != new["kind"] or moved >= NEWSWORTHY:
            self._told = headline
            self._node.link.report_soon()

    async def _renew(self, db: Sqlite) -> None:
        """After a change of backbone, work the vectors out again from the copies."""
        backbone = self._node.backbone
        space = backbone.space.fingerprint
        while rows := await db.reading(storage.outdated, space, RENEWED_AT_ONCE):
            if space != backbone.space.fingerprint:
                return
            made = await asyncio.wrap_future(backbone.extractor.submit([r.copies for r in rows]))
            renewed = {
                row.hash: None if isinstance(vector, InvalidError) else vector
                for row, vector in zip(rows, made, strict=True)
            }
            await db.writing(storage.renew, renewed, space)
            await self._inbox.open()

    def _recall_traffic(self, connection: sa.Connection) -> None:
        """After a restart, the random sample stands for the traffic until more comes."""
        sample = storage.with_parts(schema.vectors).where(schema.items.c.sampled)
        self._inbox.traffic.add(
            Asked(storage.vector_of(row), row.space, row.camera, row.region)
            for row in connection.execute(sample.where(storage.IS_WAITING)).all()
        )


@contextmanager
def _carrying_on() -> Iterator[None]:
    """No fault of the inbox may stop the node. Expected ones, such as a full disk, mend later."""
    try:
        yield
    except FogsieveError as error:
        log.debug("the inbox is at rest: %s", error)
    except Exception:
        log.exception("keeping the inbox failed")

"""The store of events."""

import asyncio
import logging
from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, cast

import sqlalchemy as sa

from fog_service.store.camera_schema import events
from fogsieve import limits
from fogsieve.errors import FogsieveError
from fogsieve.replies.cameras import Event
from fogsieve.service.database import Database
from fogsieve.service.tasks import Bell

log = logging.getLogger(__name__)

RETRY_SECONDS = 2
MOST_UNSTORED = 10_000  # that wait in memory while the disk is full


class EventLog:
    """The newest `limits.EVENTS` events. None is shown to anyone before it is on disk."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self.bell = Bell()
        self.changes = 0  # how often an event was stored, or a camera changed without one
        self.error: str | None = None  # why events cannot be stored
        self._unstored: deque[Mapping[str, Any]] = deque(maxlen=MOST_UNSTORED)
        self._statements: dict[Hashable, sa.Executable] = {}
        self._storing = asyncio.Lock()
        with db.read() as connection:
            self.newest: int = connection.scalar(sa.select(sa.func.max(events.c.id))) or 0

    @property
    def storing(self) -> bool:
        """Whether a state has changed whose event is about to be stored."""
        return self._storing.locked() or bool(self._unstored and not self.error)

    def note_change(self) -> None:
        self.changes += 1
        self.bell.ring()

    async def record(
        self, new: Sequence[Mapping[str, Any]], statements: Mapping[Hashable, sa.Executable]
    ) -> None:
        """Store events, which have no id yet, in one transaction with the statements.

        If the disk fails, both wait in memory, where a statement replaces any of the same key.
        """
        self._unstored += new
        self._statements |= statements
        await asyncio.shield(self._store())

    async def keep_retrying(self) -> None:
        while True:
            await self.bell.until(lambda: self.error)
            await asyncio.sleep(RETRY_SECONDS)
            await self._store()

    async def after(self, event_id: int, limit: int) -> list[Event]:
        """Oldest first."""
        query = events.select().where(events.c.id > event_id).order_by(events.c.id).limit(limit)
        return await self.db.reading(
            lambda connection: [cast(Event, row._asdict()) for row in connection.execute(query)]
        )

    async def _store(self) -> None:
        async with self._storing:
            rows, statements = list(self._unstored), self._statements
            if not rows and not statements:
                return
            self._unstored.clear()
            self._statements = {}
            try:
                self.newest = await asyncio.to_thread(self._write, rows, statements)
                self.error = None
            except FogsieveError as error:
                if not self.error:
                    log.error("events cannot be stored, and wait in memory: %s", error)
                self.error = f"events cannot be stored: {error}"
                self._unstored = deque([*rows, *self._unstored], MOST_UNSTORED)
                self._statements = statements | self._statements
        self.note_change()

    def _write(
        self, rows: Sequence[Mapping[str, Any]], statements: Mapping[Hashable, sa.Executable]
    ) -> int:
        newest = self.newest + len(rows)
        with self.db.write() as connection:
            for statement in statements.values():
                connection.execute(statement)
            if rows:
                numbered = [{**row, "id": n} for n, row in enumerate(rows, self.newest + 1)]
                connection.execute(events.insert(), numbered)
                connection.execute(events.delete().where(events.c.id <= newest - limits.EVENTS))
        return newest

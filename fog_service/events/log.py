"""The store of events."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from fog_service.features import scenes
from fog_service.pictures import Picture
from fog_service.store import event_pictures, event_search
from fog_service.store.disk_budget import DiskBudget
from fog_service.store.event_search import EVERY, Filter
from fog_service.store.schema import events
from fogsieve import limits
from fogsieve.errors import FogsieveError
from fogsieve.replies.cameras import Event
from fogsieve.service.database import Database
from fogsieve.service.tasks import Bell

log = logging.getLogger(__name__)

RETRY_SECONDS = 2
# While the disk is full, so many events wait in memory, and the newest have their pictures.
MOST_UNSTORED, MOST_UNSTORED_PICTURES = 10_000, 500
LATEST_CLOCK = 2**52  # in milliseconds; ids stay below 2^53 whatever the clock says

Change = Callable[[sa.Connection], None]


class Unstored(NamedTuple):
    event: Mapping[str, Any]
    picture: Picture | None = None


class EventLog:
    """The newest `limits.EVENTS` events. None is shown before it is on disk, with its picture.

    An event's id is the time in milliseconds, or the last id plus one if that is more. So ids never
    fall, and a node that is restored from an old copy does not use them again.
    """

    def __init__(self, db: Database) -> None:
        self.db = db
        self.bell = Bell()
        self.changes = 0  # how often an event was stored, or a camera changed without one
        self.error: str | None = None  # why events cannot be stored
        self.pushed_out = 0  # the id of the last event that made room for a newer one
        self._unstored: deque[Unstored] = deque(maxlen=MOST_UNSTORED)
        self._states: dict[Hashable, Change] = {}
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

    def record(self, event: Mapping[str, Any], picture: Picture | None = None) -> None:
        """Have an event stored, which has no id yet. Its camera need not wait for the disk."""
        self._unstored.append(Unstored(event, picture if picture and picture.copy else None))
        self.bell.ring()

    def note_state(self, region: Hashable, save: Change) -> None:
        """Have a region's state saved in one transaction with the events recorded so far."""
        self._states[region] = save
        self.bell.ring()

    async def store(self) -> None:
        """Return once all that is recorded is on disk, or waits in memory for room there."""
        await asyncio.shield(self._store())

    async def run(self) -> None:
        while True:
            await self.bell.until(lambda: self._unstored or self._states)
            await self.store()
            await asyncio.sleep(RETRY_SECONDS if self.error else 0)

    async def keep_within(self, budget: DiskBudget) -> None:
        """Make room for events' pictures once they are stored, so that no event waits for that."""
        while True:
            seen = self.newest
            with suppress(FogsieveError):
                await asyncio.to_thread(budget.fit_unlabelled)
            await self.bell.until_changed(lambda: self.newest, seen)

    async def after(self, event_id: int, limit: int, only: Filter = EVERY) -> list[Event]:
        """Oldest first."""
        return await self.db.reading(event_search.after, event_id, limit, only)

    async def before_last(self, count: int, only: Filter = EVERY) -> int:
        """The id of the event before the last few, or 0."""
        return await self.db.reading(event_search.before_last, count, only)

    async def jpeg(self, event_id: int) -> bytes | None:
        """The event's picture, as people see it. None if the node has none."""
        picture = await self.db.reading(event_pictures.find, event_id)
        return await asyncio.to_thread(scenes.viewable, picture) if picture else None

    async def count_after(self, event_id: int) -> int:
        query = sa.select(sa.func.count()).where(events.c.id > event_id)
        return await self.db.reading(lambda connection: connection.execute(query).scalar_one())

    async def _store(self) -> None:
        async with self._storing:
            rows, states = list(self._unstored), self._states
            if not rows and not states:
                return
            self._unstored.clear()
            self._states = {}
            try:
                self.newest = await asyncio.to_thread(self._write, rows, list(states.values()))
                self.error = None
            except Exception as error:
                if not self.error:
                    log.error("events cannot be stored, and wait in memory: %r", error)
                self.error = f"events cannot be stored: {error}"
                older, newer = rows[:-MOST_UNSTORED_PICTURES], rows[-MOST_UNSTORED_PICTURES:]
                bare = [Unstored(each.event) for each in older]
                self._unstored = deque([*bare, *newer, *self._unstored], MOST_UNSTORED)
                if isinstance(error, FogsieveError):  # else a state may be what cannot be stored
                    self._states = states | self._states
        self.note_change()

    def _write(self, rows: Sequence[Unstored], states: Sequence[Change]) -> int:
        """Gives the newest id."""
        with self.db.write(urgent=True) as connection:
            for save in states:
                save(connection)
            if not rows:
                return self.newest
            first = max(self.newest + 1, min(int(1000 * time.time()), LATEST_CLOCK))
            by_id = dict(enumerate(rows, first))
            connection.execute(events.insert(), [{**r.event, "id": n} for n, r in by_id.items()])
            for id, (_, picture) in by_id.items():
                if picture:
                    event_pictures.keep(connection, id, picture)
            if oldest := event_search.before_last(connection, limits.EVENTS):
                event_pictures.give_up_to(connection, oldest)
                connection.execute(events.delete().where(events.c.id <= oldest))
                self.pushed_out = oldest
        return first + len(rows) - 1

"""What the ways out for events have in common: a place in the log, and patience."""

import asyncio
import logging
from contextlib import suppress
from typing import Any, ClassVar

from sqlalchemy.dialects.sqlite import insert

from fog_service.events.log import EventLog
from fog_service.store.schema import outlets
from fogsieve.errors import FogsieveError
from fogsieve.replies.cameras import Event, OutletRow
from fogsieve.secret_urls import SecretUrl

log = logging.getLogger(__name__)

BATCH_EVENTS = 100  # between saves of the place, and so the most that a crash sends again
PAUSE_SECONDS = (0.5, 5)  # between attempts: at first, and at most


class Outlet:
    """A new outlet begins with the next event, since old ones would set off their actions late."""

    name: ClassVar[str]

    def __init__(self, url: SecretUrl, events: EventLog) -> None:
        self.url, self.events = url, events
        self.error: str | None = None
        with events.db.read() as connection:
            row = connection.execute(outlets.select().where(outlets.c.name == self.name)).first()
        self.delivered: int = min(row.delivered, events.newest) if row else events.newest
        self.notes: dict[str, Any] = row.notes if row else {}
        self._pause = PAUSE_SECONDS[0]

    async def row(self) -> OutletRow:
        waiting = await self.events.count_after(self.delivered)
        error = self.error or self.events.error
        return {"name": self.name, "address": str(self.url), "waiting": waiting, "error": error}

    async def run(self) -> None:
        await self.save(notes=self.notes)
        while True:
            try:
                await self.deliver()
            except Exception as error:  # whatever it is, the cameras go on
                # Another library's message might quote the URL.
                is_ours = isinstance(error, FogsieveError)
                reason = str(error) if is_ours else f"sending failed ({type(error).__name__})"
                if reason != self.error:
                    log.warning("events wait for %s: %s", self.url, reason)
                self.error = reason
            await asyncio.sleep(self._pause)
            self._pause = min(2 * self._pause, PAUSE_SECONDS[1])

    async def deliver(self) -> None:
        """Send events as they come, until a FogsieveError."""
        raise NotImplementedError

    def works(self) -> None:
        if self.error:
            log.info("events reach %s again", self.url)
        self.error, self._pause = None, PAUSE_SECONDS[0]

    async def next_events(self) -> list[Event]:
        if self.delivered < self.events.pushed_out:
            log.error("events were pushed out of the log before %s took them", self.url)
            self.delivered = self.events.pushed_out
        return await self.events.after(self.delivered, BATCH_EVENTS)

    async def save(self, notes: dict[str, Any] | None = None) -> None:
        """Store the place in the log, and `notes` if they have changed."""
        values = {"delivered": self.delivered} | ({} if notes is None else {"notes": notes})
        row = insert(outlets).values({"name": self.name, "notes": {}} | values)
        upsert = row.on_conflict_do_update(set_=values)
        with suppress(FogsieveError):  # on a full disk, a restart sends some events again
            await self.events.db.writing(lambda connection: connection.execute(upsert))

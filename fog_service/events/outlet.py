"""What the ways out for events have in common: a place in the log, and patience."""

import asyncio
import logging
from contextlib import suppress
from typing import Any, ClassVar

from fog_service.events.log import EventLog
from fog_service.store import outlets as stored
from fogsieve.errors import FogsieveError, UnavailableError
from fogsieve.replies import Event, OutletRow
from fogsieve.secret_urls import SecretUrl

log = logging.getLogger(__name__)

BATCH_EVENTS = 100  # between saves of the place, and so the most that a crash sends again
PAUSE_SECONDS = (0.5, 5)  # between attempts: at first, and at most


def refusal(status: int) -> str:
    """Why an HTTP answer other than success is final. One that time may mend is raised."""
    if 300 <= status < 400:
        return f"it answered {status}, and no redirect is followed"
    if status in (400, 410, 413, 422):
        return f"it answered {status}"
    raise UnavailableError(f"it answered {status}")


class Outlet:
    """A new outlet begins with the next event, since old ones would set off their actions late."""

    name: ClassVar[str]

    def __init__(self, url: SecretUrl, events: EventLog, sends_pictures: bool) -> None:
        self.url, self.events, self.sends_pictures = url, events, sends_pictures
        self.error: str | None = None
        with events.db.read() as connection:
            row = stored.load(connection, self.name)
            self._again = stored.to_resend(connection, self.name)  # ids
        self.delivered: int = min(row.delivered, events.newest) if row else events.newest
        self.notes: dict[str, Any] = row.notes if row else {}
        self._saved_place = self.delivered
        self._unsaved: stored.Outcomes = {}
        self._saving = asyncio.Lock()
        self._pause = PAUSE_SECONDS[0]

    @property
    def is_behind(self) -> bool:
        return self.events.newest > self.delivered or bool(self._again)

    def warnings(self) -> list[str]:
        """What is amiss although events get through."""
        return []

    async def row(self) -> OutletRow:
        return {
            "name": self.name,
            "address": str(self.url),
            "waiting": await self.events.count_after(self.delivered) + len(self._again),
            "set_aside": await self.events.db.reading(stored.count_set_aside, self.name),
            "error": self.error or self.events.error,
            "warnings": self.warnings(),
            "pictures": self.sends_pictures,
        }

    async def run(self) -> None:
        await self.save(self.notes)
        while True:
            try:
                await self.deliver()
            except Exception as error:  # whatever it is, the cameras go on
                # Another library's message might quote the URL.
                is_ours = isinstance(error, FogsieveError)
                self.fails(str(error) if is_ours else f"sending failed ({type(error).__name__})")
            await asyncio.sleep(self._pause)
            self._pause = min(2 * self._pause, PAUSE_SECONDS[1])

    async def deliver(self) -> None:
        """Send events as they come, until a FogsieveError."""
        raise NotImplementedError

    async def resend(self, event_id: int | None) -> int:
        """Queue one event that was set aside, or all. Gives their number."""
        async with self._saving:
            ids = await self.events.db.writing(stored.resend, self.name, event_id)
            self._again |= ids
        self.events.note_change()
        return len(ids)

    def works(self) -> None:
        if self.error:
            log.info("events reach %s again", self.url)
        self.error, self._pause = None, PAUSE_SECONDS[0]

    def fails(self, reason: str) -> None:
        if reason != self.error:
            log.warning("events wait for %s: %s", self.url, reason)
        self.error = reason

    async def next_events(self) -> list[Event]:
        """Those that are to be sent again come first."""
        if self.delivered < self.events.pushed_out:
            log.error("events were pushed out of the log before %s took them", self.url)
            self.delivered = self.events.pushed_out
        while ids := sorted(self._again)[:BATCH_EVENTS]:
            if batch := await self.events.db.reading(stored.events_with, ids):
                return batch
            self._again -= set(ids)  # the log has them no longer
        return await self.events.after(self.delivered, BATCH_EVENTS) if self.is_behind else []

    def pass_on(self, event: Event, reason: str | None = None) -> None:
        """The event is delivered or, with a reason, set aside."""
        if reason:
            log.warning("the event %d is set aside for %s: %s", event["id"], self.url, reason)
        if reason or event["id"] in self._again:
            self._unsaved[event["id"]] = reason
        self._again.discard(event["id"])
        self.delivered = max(self.delivered, event["id"])

    async def save(self, notes: dict[str, Any] | None = None) -> None:
        """Store the place in the log with what was set aside, and `notes` if they have changed."""
        async with self._saving:
            if (
                (place := self.delivered) == self._saved_place
                and not self._unsaved
                and notes is None
            ):
                return
            with suppress(FogsieveError):  # on a full disk, a restart sends some events again
                await self.events.db.writing(stored.save, self.name, place, self._unsaved, notes)
                self._saved_place, self._unsaved = place, {}

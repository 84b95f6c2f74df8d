"""Emptying the queue of messages: in order for each recipient, and none waits for another."""

import asyncio
import logging

from fog_service.events.log import EventLog
from fog_service.store import messages as stored
from fog_service.store.catalogue import Row
from fogsieve.errors import FogsieveError, UnavailableError
from fogsieve.service.tasks import Bell

log = logging.getLogger(__name__)

PAUSE_SECONDS = (1, 30)  # between attempts: at first, and at most


class Sender:
    def __init__(self, events: EventLog) -> None:
        self._events, self._db = events, events.db
        self.errors: dict[str, str] = {}  # by recipient
        self._bell = Bell()
        self._news = self._edits = 0
        self._unsaved: dict[int, str | None] = {}  # messages that are answered, and any refusal

    def wake(self, retry: bool = False) -> None:
        """The queue has changed. With `retry`, a recipient that failed may work now."""
        self._news, self._edits = self._news + 1, self._edits + retry
        self._bell.ring()

    async def run(self) -> None:
        tasks: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                news, tasks = self._news, {k: task for k, task in tasks.items() if not task.done()}
                for name in await self._db.reading(stored.awaited) - tasks.keys():
                    tasks[name] = group.create_task(self._empty(name))
                    tasks[name].add_done_callback(lambda _: self.wake())
                await self._bell.until_changed(lambda: self._news, news)

    async def _empty(self, name: str) -> None:
        pause = PAUSE_SECONDS[0]
        while message := await self._db.reading(stored.next_for, name):
            edits = self._edits
            try:
                has_picture = message.pictures and message.event
                jpeg = await self._events.jpeg(message.event) if has_picture else None
                await asyncio.to_thread(self._deliver, message, jpeg)
                self.errors.pop(name, None)
                pause = PAUSE_SECONDS[0]
            except FogsieveError as error:
                if str(error) != self.errors.get(name):
                    log.warning("messages wait for %s: %s", name, error)
                self.errors[name] = str(error)
                await self._bell.until_changed(lambda: self._edits, edits, pause)
                pause = min(2 * pause, PAUSE_SECONDS[1])
        self.errors.pop(name, None)

    def _deliver(self, message: Row, jpeg: bytes | None) -> None:
        """In one thread, which a stopping node lets finish. A full disk repeats only the saving."""
        if message.id not in self._unsaved:
            self._unsaved[message.id] = send(message.url, message.text, jpeg)
        with self._db.write() as connection:
            stored.settle(connection, message.id, self._unsaved[message.id])
        del self._unsaved[message.id]


def send(url: str, text: str, jpeg: bytes | None) -> str | None:
    from fog_service.messages import services

    try:
        return services.send(url, text, jpeg)
    except FogsieveError:
        raise
    except Exception as error:  # whose message might quote the URL
        raise UnavailableError(f"sending failed ({type(error).__name__})") from None


def check(url: str, pictures: bool) -> str:
    from fog_service.messages import services

    return services.check(url, pictures)

"""What every open stream needs to know, read once for all of them."""

import asyncio
import functools
import threading
from dataclasses import dataclass

import sqlalchemy as sa

from fogsieve.coding import head_updates
from fogsieve.errors import UnavailableError
from fogsieve.link.messages import Spaces
from fogsieve.service.tasks import Bell
from server_service.store import heads, schema, spaces
from server_service.store.backends import Backend
from server_service.store.marks import marks


@dataclass(frozen=True)
class News:
    trained: int
    head: bytes  # digest
    held: bool
    emptied: bool
    failing: bool
    orders: int
    spaces: Spaces


class Broadcast:
    def __init__(self, db: Backend) -> None:
        self._db = db
        self._stale = asyncio.Event()
        self._diffing = threading.Lock()
        self._diff = functools.lru_cache(maxsize=8)(self._diff_stored)
        self.listeners: set[Bell] = set()
        self.news = self._read()

    def wake(self) -> None:
        self._stale.set()

    async def run(self) -> None:
        while True:
            await self._stale.wait()
            self._stale.clear()
            try:
                news = await asyncio.to_thread(self._read)
            except UnavailableError:
                await asyncio.sleep(1)
                self._stale.set()
                continue
            if news != self.news:
                self.news = news
                for bell in self.listeners:
                    bell.ring()

    def update(self, base: bytes, target: bytes) -> bytes | None:
        """What turns one head into another, if that is kept; all of it if the base is not."""
        with self._diffing:  # a fleet asks for the same update all at once
            return self._diff(base, target)

    def _diff_stored(self, base: bytes, target: bytes) -> bytes | None:
        with self._db.read() as connection:
            old, new = heads.by_digest(connection, base), heads.by_digest(connection, target)
        return head_updates.diff(old, new) if new else None

    def _read(self) -> News:
        with self._db.read() as connection:
            now = marks(connection)
            query = sa.select(schema.heads.c.digest).where(schema.heads.c.version == now.head)
            digest = connection.scalar(query) or b""
            fleet = spaces.current(connection)
        emptied = not digest and 0 < now.undone <= now.trained
        trained = 0 if now.held or now.must_unlearn else now.trained
        return News(trained, digest, now.held, emptied, bool(now.error), now.orders, fleet)

"""When the node was running. Time outside that is not time in any state."""

import asyncio
import time
from contextlib import suppress

from sqlalchemy.dialects.sqlite import insert

from fog_service.store.schema import uptime
from fogsieve.errors import FogsieveError
from fogsieve.service.database import Sqlite

PAUSE_SECONDS = 30  # a crash loses at most this much
LONGEST_STEP_SECONDS = 90  # past this the machine was asleep, or its clock was set


class Uptime:
    def __init__(self, db: Sqlite) -> None:
        self._db = db
        self._began = self._ended = time.time()

    def present(self) -> tuple[float, float]:
        """When the present run began, and the time now."""
        now = time.time()
        if not 0 <= now - self._ended <= LONGEST_STEP_SECONDS:
            self._began = now
        self._ended = now
        return self._began, now

    async def run(self) -> None:
        self._began = self._ended = time.time()
        try:
            while True:
                await asyncio.sleep(PAUSE_SECONDS)
                await asyncio.to_thread(self._save, *self.present())
        finally:
            self._save(*self.present())

    def _save(self, began: float, ended: float) -> None:
        row = insert(uptime).values(began=began, ended=ended)
        with suppress(FogsieveError), self._db.write() as connection:  # a later save makes it good
            connection.execute(row.on_conflict_do_update(set_={"ended": ended}))

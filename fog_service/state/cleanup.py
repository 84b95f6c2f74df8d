"""The clean-up: forgetting what is too old, and wiping what was deleted from the disk."""

import asyncio

from fog_service.store import catalogue, event_pictures, marks, waiting
from fog_service.store.totals import commit_counts
from fogsieve.service.database import Sqlite

PAUSE_SECONDS = 300


async def keep_clean(db: Sqlite) -> None:
    """Its pauses are the only clock by which pictures age, so a wrong date deletes nothing."""
    while True:
        while await db.writing(event_pictures.expire) or await db.writing(waiting.expire):
            pass
        await db.writing(marks.tidy)
        await asyncio.to_thread(db.wipe_log)
        await asyncio.sleep(PAUSE_SECONDS)
        await db.writing(commit_counts, {catalogue.RUNNING_NAME: PAUSE_SECONDS})

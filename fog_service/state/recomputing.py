"""Making vectors from copies, in the background, for pictures that lack them after a move."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa

from fog_service.pictures import Picture, sort_out
from fog_service.state.backbone import Backbone
from fog_service.state.outbox import Outbox
from fog_service.store import catalogue, region_lessons, summaries, waiting
from fog_service.store.disk_budget import DiskBudget
from fog_service.store.schema import images
from fog_service.store.totals import commit_counts
from fogsieve.errors import FullError
from fogsieve.feature_space import FeatureSpace
from fogsieve.service.database import Database
from fogsieve.service.tasks import Bell

log = logging.getLogger(__name__)

BATCH = 32  # pictures; little is lost to a crash, and predictions soon have their turn
BETWEEN_PARCELS = 1024  # pictures; a move shows progress this often


@dataclass
class Recomputing:
    db: Database
    backbone: Backbone
    outbox: Outbox
    budget: DiskBudget
    bell: Bell

    async def run(self) -> None:
        while True:
            seen = self._progress()
            for space in filter(self.backbone.has, self.backbone.wanted):
                if pictures := await self.db.reading(self._lacking, space):
                    await self._compute(space, pictures)
                    self.outbox.pack_soon()
                    break
            await self.bell.until_changed(self._progress, seen)

    def _progress(self) -> object:
        return (
            self.outbox.passes,
            self.backbone.wanted,
            [*map(self.backbone.has, self.backbone.wanted)],
        )

    def _lacking(self, connection: sa.Connection, space: FeatureSpace) -> list[int]:
        """Lessons come first. The inbox's pictures need only the space that the fleet is in."""
        views = [
            region_lessons,
            summaries,
            *([waiting] if space == self.backbone.wanted[0] else []),
        ]
        lacking = (
            view.to_compute(connection, space.fingerprint, BETWEEN_PARCELS) for view in views
        )
        return next(filter(None, lacking), [])

    async def _compute(self, space: FeatureSpace, numbers: list[int]) -> None:
        for start in range(0, len(numbers), BATCH):
            with suppress(FullError):  # only finishing this work makes more room
                await asyncio.to_thread(self.budget.make_room)
            these = images.c.number.in_(numbers[start : start + BATCH])
            copies = await self.db.reading(catalogue.copies_of, these)
            if space not in self.backbone.wanted:
                return
            seen, _ = sort_out(await self.backbone.extractor_for(space).see(copies))
            await self.db.writing(_keep, copies, {picture.hash: picture for picture in seen})


def _keep(connection: sa.Connection, tried: list[Picture], seen: dict[bytes, Picture]) -> None:
    """A copy that gave no vector is damaged. It goes, so that nothing waits for it."""
    records = catalogue.records(connection, [picture.hash for picture in tried], "")
    catalogue.keep_vectors(connection, {r.number: seen[h] for h, r in records.items() if h in seen})
    if damaged := [record.number for hash, record in records.items() if hash not in seen]:
        log.error("the copies of %d pictures were damaged, and are gone", len(damaged))
        catalogue.forget_copies(connection, damaged)
        commit_counts(connection, {"copies.damaged": len(damaged)})

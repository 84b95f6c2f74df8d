"""Making vectors from copies, in the background, for groups that lack them in a wanted space."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from fog_service.state.backbone import Backbone
from fog_service.state.outbox import Outbox
from fog_service.store import summaries
from fog_service.store.disk_budget import DiskBudget
from fogsieve.errors import FullError, InvalidError
from fogsieve.feature_space import FeatureSpace
from fogsieve.service.database import Database
from fogsieve.service.tasks import Bell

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
        backbone = self.backbone

        def progress() -> object:
            return self.outbox.passes, [backbone.has(space) for space in backbone.wanted]

        while True:
            seen = progress()
            for space in filter(backbone.has, backbone.wanted):
                if pictures := await self.db.reading(
                    summaries.to_compute, space.fingerprint, BETWEEN_PARCELS
                ):
                    await self._compute(space, pictures)
                    self.outbox.pack_soon()
                    break
            await self.bell.until_changed(progress, seen)

    async def _compute(self, space: FeatureSpace, pictures: list[int]) -> None:
        for start in range(0, len(pictures), BATCH):
            with suppress(FullError):  # only finishing this work makes more room
                await asyncio.to_thread(self.budget.make_room)
            copies = await self.db.reading(summaries.copies_of, pictures[start : start + BATCH])
            if space not in self.backbone.wanted:
                return
            extractor = self.backbone.extractor_for(space)
            results = await asyncio.wrap_future(extractor.submit([*copies.values()]))
            vectors = (None if isinstance(result, InvalidError) else result for result in results)
            computed = dict(zip(copies, vectors, strict=True))
            await self.db.writing(summaries.keep_computed, space.fingerprint, computed)

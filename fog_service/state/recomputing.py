"""Making vectors from copies, in the background, for groups that lack them in a wanted space."""

import asyncio

from fog_service.state.backbone import Backbone
from fog_service.state.outbox import Outbox
from fog_service.store import summaries
from fogsieve.errors import InvalidError
from fogsieve.feature_space import FeatureSpace
from fogsieve.service.database import Database
from fogsieve.service.tasks import Bell

BATCH = 32  # pictures; little is lost to a crash, and predictions soon have their turn
BETWEEN_PARCELS = 1024  # pictures; a move shows progress this often


async def keep_recomputing(db: Database, backbone: Backbone, outbox: Outbox, bell: Bell) -> None:
    def progress() -> object:
        return outbox.passes, [backbone.has(space) for space in backbone.wanted]

    while True:
        seen = progress()
        for space in filter(backbone.has, backbone.wanted):
            if pictures := await db.reading(
                summaries.to_compute, space.fingerprint, BETWEEN_PARCELS
            ):
                await _compute(db, backbone, space, pictures)
                outbox.pack_soon()
                break
        await bell.until_changed(progress, seen)


async def _compute(
    db: Database, backbone: Backbone, space: FeatureSpace, pictures: list[int]
) -> None:
    for start in range(0, len(pictures), BATCH):
        if space not in backbone.wanted:
            return
        copies = await db.reading(summaries.copies_of, pictures[start : start + BATCH])
        results = await asyncio.wrap_future(
            backbone.extractor_for(space).submit([*copies.values()])
        )
        vectors = (None if isinstance(result, InvalidError) else result for result in results)
        computed = dict(zip(copies, vectors, strict=True))
        await db.writing(summaries.keep_computed, space.fingerprint, computed)

"""The node's inbox: taking pictures in, and offering them. `upkeep.py` runs beside it."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress

from fog_service.classifier.answers import Classifier
from fog_service.features.extractor import Copied
from fog_service.inbox import audit, intake, offers, schema, storage
from fog_service.inbox.audit import Asked
from fog_service.inbox.guesser import Guesser
from fog_service.inbox.intake import PREDICTIONS, Sight
from fog_service.node import Node
from fog_service.pictures import Item, Picture, Rejected
from fog_service.pipeline.prefetch import Batches, prefetched
from fog_service.store import lessons, summaries, taught
from fog_service.store.lessons import image_hash
from fogsieve import wire_names
from fogsieve.errors import ConflictError, FogsieveError, FullError, InvalidError
from fogsieve.link.counters import Readings
from fogsieve.link.quality import Headline
from fogsieve.replies import InboxOffer, Upload
from fogsieve.replies.teaching import no_upload
from fogsieve.service.database import Sqlite

SWITCHED_OFF = "this node keeps no pictures, so it has no inbox: start it with --keep-pictures on"
NO_ROOM = "there is no room for an inbox: free some of the disk, or raise --disk-budget"

MOST_NOTICED = 1_024  # that await storing; past that the oldest are passed over
EXPIRE_SECONDS = 300
SHEDDING_STEPS = 8  # in which it makes room for one batch, looking at the budget after each


class Inbox:
    def __init__(self, node: Node) -> None:
        self._node = node
        self.guesser = Guesser(node)
        self.traffic = audit.Traffic(self.guesser)
        self.settling = asyncio.Lock()  # held while pictures are labelled, or that is undone
        self._file = storage.InboxFile(node.settings.data / "inbox")
        self._noticed: deque[Sight] = deque(maxlen=MOST_NOTICED)
        self._storing = asyncio.Lock()
        self.stirred = asyncio.Event()  # its upkeep has something to do
        self._checked_up_to = 0  # the number of the last taught picture looked for in the inbox
        self._expired = 0.0
        node.disk_budget.share_with(self._file)

    @property
    def is_on(self) -> bool:
        return self._node.keeps_pictures

    def require(self) -> None:
        if not self.is_on:
            raise ConflictError(SWITCHED_OFF)

    async def database(self) -> Sqlite:
        self.require()
        return await asyncio.to_thread(lambda: self._file.db)

    async def open(self) -> Sqlite:
        """Its database, once all that it has noticed is stored, if there is room."""
        db = await self.database()
        async with self._storing:
            if sights := [self._noticed.popleft() for _ in range(len(self._noticed))]:
                with suppress(FullError):
                    await asyncio.to_thread(self._admit, sights)
        return db

    def close(self) -> None:
        self._file.close()

    def delete(self) -> None:
        self._file.delete()

    def notice_regions(self, camera: str, seen: Mapping[str, Copied], space: str) -> None:
        """Tell it what a camera's regions show. This neither waits nor fails."""
        sights = []
        for region, (vector, copy) in seen.items():
            name = f"{camera}/{region}"
            hash = image_hash(name.encode() + copy)  # two regions may show the very same
            sights.append(Sight(name, f"camera:{name}", vector, space, copy, hash, camera, region))
        if self.is_on:
            self._noticed.extend(sights)
        else:
            self.traffic.add(map(_asked, sights))
        self.stir()

    async def notice_predictions(self, seen: Sequence[tuple[Picture, Copied]], space: str) -> None:
        """Tell it of pictures that were classified. It may keep those that have a copy."""
        wanted = [(picture, result) for picture, result in seen if result.copy]
        self.traffic.add(Asked(vector.copy(), space) for _, (vector, _) in seen)
        if wanted:
            self._noticed.extend(await asyncio.to_thread(_sights, wanted, PREDICTIONS, space))
        self.stir()

    def stir(self) -> None:
        self.stirred.set()

    async def add(self, batches: Batches, room: asyncio.Semaphore | None, stream: str) -> Upload:
        """Take in unlabelled pictures, and say how each fared."""
        await self.open()
        reply = no_upload()
        async with aclosing(prefetched(batches, lambda b: self._look(b, stream), room)) as seen:
            async for _, (sights, rejected) in seen:
                await self._supply_copies(sights)
                kept = await asyncio.to_thread(self._admit, sights)
                reply["accepted"] += kept
                reply["duplicate"] += len(sights) - kept
                reply["rejected"] += [{"name": r.name, "reason": r.reason} for r in rejected]
                self.stir()
        return reply

    async def offer(self, limit: int, only_sample: bool = False) -> InboxOffer:
        db, space = await self.open(), self._node.backbone.space
        with suppress(FullError):
            await self.tidy(db)
        if not limit:
            return {"waiting": await db.reading(storage.count_waiting), "items": []}
        newest = await self._node.db.reading(summaries.newest, space)
        return await db.reading(
            offers.offer, self.guesser, space, newest.vectors, limit, only_sample
        )

    async def readings(self) -> Readings:
        """Its gauges, as they stand now."""
        marks, waiting, classifier = [], 0, self._node.head.classifier
        with suppress(FogsieveError):  # without an inbox there is still an estimate
            db = await self.open()
            marks = await self._marks(db, classifier) if classifier else []
            waiting = await db.reading(storage.count_waiting)
        headline = Headline()
        if classifier:
            headline = await asyncio.to_thread(
                audit.headline, self.traffic, marks, classifier.images
            )
        return Readings({**headline.readings(), "inbox.waiting": waiting})

    async def tidy(self, db: Sqlite) -> None:
        """Forget what is too old or deleted, and stop asking about what is taught otherwise."""
        async with self.settling:
            if time.time() - self._expired > EXPIRE_SECONDS:
                await db.writing(storage.expire, time.time())
                labelled = await db.reading(storage.labelled)
                still_taught = await self._node.db.reading(taught.among, labelled)
                await db.writing(storage.forget, set(labelled) - still_taught)
                self._expired = time.time()
            while True:
                hashes, last = await self._node.db.reading(taught.since, self._checked_up_to)
                if not hashes:
                    return
                rows = await db.reading(storage.find, hashes)
                if found := [row.hash for row in rows if row.state != schema.LABELLED]:
                    await db.writing(storage.settle, found, schema.LABELLED)
                self._checked_up_to = last

    async def _marks(self, db: Sqlite, classifier: Classifier) -> list[audit.Mark]:
        answers = await db.reading(audit.newest_answers, classifier)
        keys = await self._node.db.reading(taught.keys_of, [row.hash for row in answers])
        return audit.judged(answers, keys, classifier)

    async def _look(self, batch: list[Item], stream: str) -> tuple[list[Sight], list[Rejected]]:
        pictures = [item for item in batch if isinstance(item, Picture)]
        rejected = [item for item in batch if isinstance(item, Rejected)]
        extractor, space = self._node.backbone.extractor, self._node.backbone.space.fingerprint
        results = await asyncio.wrap_future(
            extractor.submit_with_copies([picture.data for picture in pictures])
        )
        seen = []
        for picture, result in zip(pictures, results, strict=True):
            if isinstance(result, InvalidError):
                rejected.append(Rejected(picture.name, str(result)))
            else:
                seen.append((picture, result))
        return await asyncio.to_thread(_sights, seen, stream, space), rejected

    async def _supply_copies(self, sights: list[Sight]) -> None:
        """Give taught pictures the copies that they lack."""
        node, by_hash = self._node, {sight.hash: sight for sight in sights}
        if lacking := await node.db.reading(lessons.uncopied, list(by_hash)):
            await asyncio.to_thread(node.disk_budget.make_room)
            arrivals = [
                lessons.Arrival(hash, "", 0, name=sight.name, vector=sight.vector, copy=sight.copy)
                for hash, sight in by_hash.items()
                if hash in lacking
            ]
            await node.db.writing(lessons.supply, arrivals, sights[0].space)
            node.outbox.pack_soon()

    def _admit(self, sights: list[Sight]) -> int:
        """Gives how many it kept. With the disk budget spent, they take the places of others."""
        guesses = self.guesser.guess(sights, [sight.vector for sight in sights])
        with self._node.db.read() as lessons_so_far, self._file.db.write() as connection:
            admitted = intake.admit(
                connection,
                list(zip(sights, guesses, strict=True)),
                lambda hashes: taught.among(lessons_so_far, hashes),
            )
        self.traffic.add(_asked(sight) for sight in admitted.distinct if sight.camera)
        self._make_room_for(admitted.kept)
        return admitted.kept

    def _make_room_for(self, added: int) -> None:
        """It gives up twice that many at most, so a disk that others fill does not empty it."""
        shed, step = 0, 1 + added // SHEDDING_STEPS
        while shed < 2 * added and not self._node.disk_budget.room():
            if not self._file.shed(step):
                raise FullError(NO_ROOM)
            shed += step


def _sights(seen: Sequence[tuple[Picture, Copied]], stream: str, space: str) -> list[Sight]:
    return [
        Sight(wire_names.shown(picture.name), stream, vector, space, copy, image_hash(picture.data))
        for picture, (vector, copy) in seen
    ]


def _asked(sight: Sight) -> Asked:
    return Asked(sight.vector.copy(), sight.space, sight.camera, sight.region)

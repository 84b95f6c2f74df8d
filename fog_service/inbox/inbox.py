"""The node's inbox: taking pictures in, offering them, and keeping its figures current."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager, suppress

import numpy as np
import sqlalchemy as sa

from fog_service.features.extractor import Copied
from fog_service.inbox import audit, intake, offers, schema, storage
from fog_service.inbox.audit import Asked
from fog_service.inbox.guesser import Guesser
from fog_service.inbox.intake import PREDICTIONS, Sight
from fog_service.node import Node
from fog_service.pictures import Item, Picture, Rejected
from fog_service.pipeline.prefetch import Batches, prefetched
from fog_service.store import taught
from fog_service.store.lessons import image_hash
from fogsieve import wire_names
from fogsieve.errors import ConflictError, FogsieveError, FullError, InvalidError
from fogsieve.link.counters import Readings
from fogsieve.link.quality import Headline
from fogsieve.replies import InboxOffer, Upload
from fogsieve.service.database import Sqlite
from fogsieve.service.tasks import race

log = logging.getLogger(__name__)

SWITCHED_OFF = "this node keeps no pictures, so it has no inbox: start it with --keep-pictures on"
NO_ROOM = "there is no room for an inbox: free some of the disk, or raise --disk-budget"

MOST_NOTICED = 1_024  # that await storing; past that the oldest are passed over
PAUSE_SECONDS = 1  # between passes, so that many pictures share one commit
EXPIRE_SECONDS = 300
NEWEST_TAUGHT = 1_000  # that count as labelled when choosing
RENEWED_AT_ONCE = 32
SHEDDING_STEPS = 8
NEWSWORTHY = 0.02  # a change in the headline figure that the server is told of at once


class Inbox:
    def __init__(self, node: Node) -> None:
        self._node = node
        self.guesser = Guesser(node)
        self.traffic = audit.Traffic(self.guesser)
        self.settling = asyncio.Lock()  # held while pictures are labelled, or that is undone
        self._file = storage.InboxFile(node.settings.data / "inbox")
        self._noticed: deque[Sight] = deque(maxlen=MOST_NOTICED)
        self._storing, self._stirred = asyncio.Lock(), asyncio.Event()
        self._checked_up_to = 0  # the number of the last taught picture looked for in the inbox
        self._expired = 0.0
        self._told = Headline()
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
        self._stirred.set()

    async def add(self, batches: Batches, room: asyncio.Semaphore | None, stream: str) -> Upload:
        """Take in unlabelled pictures, and say how each fared."""
        await self.open()
        reply = Upload(accepted=0, duplicate=0, corrected=0, rejected=[], round="")
        async with aclosing(prefetched(batches, lambda b: self._look(b, stream), room)) as seen:
            async for _, (sights, rejected) in seen:
                kept = await asyncio.to_thread(self._admit, sights)
                reply["accepted"] += kept
                reply["duplicate"] += len(sights) - kept
                reply["rejected"] += [{"name": r.name, "reason": r.reason} for r in rejected]
                self.stir()
        return reply

    async def offer(self, limit: int, only_sample: bool = False) -> InboxOffer:
        db, space = await self.open(), self._node.backbone.space
        with suppress(FullError):
            await self._tidy(db)
        if not limit:
            return {"waiting": await db.reading(storage.count_waiting), "items": []}
        newest = await self._node.db.reading(taught.newest_vectors, NEWEST_TAUGHT, space)
        return await db.reading(offers.offer, self.guesser, space, newest, limit, only_sample)

    async def readings(self) -> Readings:
        """Its gauges, as they stand now."""
        marks, waiting, classifier = [], 0, self._node.head.classifier
        with suppress(FogsieveError):  # without an inbox there is still an estimate
            db = await self.open()
            marks = await db.reading(audit.newest_marks, classifier) if classifier else []
            waiting = await db.reading(storage.count_waiting)
        headline = Headline()
        if classifier:
            headline = await asyncio.to_thread(
                audit.headline, self.traffic, marks, classifier.images
            )
        return Readings({**headline.readings(), "inbox.waiting": waiting})

    async def run(self) -> None:
        """For as long as the node runs, once its backbone is ready."""
        with _carrying_on():
            if self.is_on:
                await (await self.database()).reading(self._recall_traffic)
            else:
                await asyncio.to_thread(self._file.delete)
        await race(self._keep_up(), self._follow_head())

    async def _follow_head(self) -> None:
        def basis() -> object:
            return self._node.head.digest, self._node.backbone.space

        while True:
            self.stir()
            await self._node.bell.until_changed(basis, basis(), EXPIRE_SECONDS)

    async def _keep_up(self) -> None:
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            with _carrying_on():
                self._publish(await self.readings())
                if self.is_on:
                    db = await self.open()
                    await self._tidy(db)
                    await self._renew(db)
            await asyncio.sleep(PAUSE_SECONDS)

    def _publish(self, readings: Readings) -> None:
        self._node.totals.set(readings)
        headline = Headline.of(readings)
        old, new = self._told.score(), headline.score()
        moved = abs((old["accuracy"] or 0) - (new["accuracy"] or 0))
        if old["kind"] != new["kind"] or moved >= NEWSWORTHY:
            self._told = headline
            self._node.link.report_soon()

    async def _tidy(self, db: Sqlite) -> None:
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

    async def _renew(self, db: Sqlite) -> None:
        """After a change of backbone, work the vectors out again from the copies."""
        backbone = self._node.backbone
        space = backbone.space.fingerprint
        while rows := await db.reading(storage.outdated, space, RENEWED_AT_ONCE):
            if space != backbone.space.fingerprint:
                return
            made = await asyncio.wrap_future(backbone.extractor.submit([r.copies for r in rows]))
            renewed = {
                row.hash: None if isinstance(vector, InvalidError) else vector
                for row, vector in zip(rows, made, strict=True)
            }
            await db.writing(storage.renew, renewed, space)
            await self.open()

    def _recall_traffic(self, connection: sa.Connection) -> None:
        """After a restart, the random sample stands for the traffic until more comes."""
        sample = storage.with_parts(schema.vectors).where(schema.items.c.sampled)
        self.traffic.add(
            Asked(np.frombuffer(row.vectors, "<f4"), row.space, row.camera, row.region)
            for row in connection.execute(sample.where(storage.IS_WAITING)).all()
        )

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

    def _admit(self, sights: list[Sight]) -> int:
        """Gives how many it kept. With the disk budget spent, they take the places of others."""
        budget = self._node.disk_budget
        guesses = self.guesser.guess(sights, [sight.vector for sight in sights])
        with self._node.db.read() as lessons_so_far, self._file.db.write() as connection:
            admitted = intake.admit(
                connection,
                list(zip(sights, guesses, strict=True)),
                lambda hashes: taught.among(lessons_so_far, hashes),
            )
        self.traffic.add(_asked(sight) for sight in admitted.distinct if sight.camera)
        # No more than it added, twice over: a disk that others have filled must not empty it.
        for _ in range(0, 2 * admitted.kept, step := 1 + admitted.kept // SHEDDING_STEPS):
            if not budget.room() and not self._file.shed(step):
                raise FullError(NO_ROOM)
        return admitted.kept


@contextmanager
def _carrying_on() -> Iterator[None]:
    """No fault of the inbox may stop the node. Expected ones, such as a full disk, mend later."""
    try:
        yield
    except FogsieveError as error:
        log.debug("the inbox is at rest: %s", error)
    except Exception:
        log.exception("keeping the inbox failed")


def _sights(seen: Sequence[tuple[Picture, Copied]], stream: str, space: str) -> list[Sight]:
    return [
        Sight(wire_names.shown(picture.name), stream, vector, space, copy, image_hash(picture.data))
        for picture, (vector, copy) in seen
    ]


def _asked(sight: Sight) -> Asked:
    return Asked(sight.vector.copy(), sight.space, sight.camera, sight.region)

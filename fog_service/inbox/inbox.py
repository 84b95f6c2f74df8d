"""The node's inbox: taking pictures in, offering them, and publishing its figures."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial

from fog_service.classifier.judge import Judge
from fog_service.features.likeness import thumbnail_of_copy
from fog_service.inbox import audit, doubtful, intake, offers
from fog_service.node import Node
from fog_service.pictures import Picture, sort_out
from fog_service.pipeline.prefetch import Batches, prefetched
from fog_service.store import waiting
from fogsieve.errors import ConflictError, FullError
from fogsieve.link.counters import Readings
from fogsieve.link.quality import Headline
from fogsieve.replies import InboxOffer, Upload
from fogsieve.replies.teaching import no_upload

SWITCHED_OFF = "this node keeps no pictures, so it has no inbox: start it with --keep-pictures on"

MOST_NOTICED = 1_024  # that await storing; past that the oldest are passed over
STORED_AT_ONCE = 128
PAUSE_SECONDS = 1  # between passes, so that many pictures share one commit
NEWSWORTHY = 0.02  # a change in the headline figure that the server is told of at once


class Inbox:
    def __init__(self, node: Node) -> None:
        self._node = node
        self.traffic = audit.Traffic()
        self._intake = intake.Intake()
        self._noticed: deque[Picture] = deque(maxlen=MOST_NOTICED)
        self._frames: deque[Picture] = deque(maxlen=doubtful.MOST_NOTICED)
        self._storing = asyncio.Lock()
        self._stirred = False  # its figures may have changed
        self._told = Headline()

    def require(self) -> None:
        self._node.backbone.require_ready()
        if not self._node.keeps_pictures:
            raise ConflictError(SWITCHED_OFF)

    def notice(self, pictures: Sequence[Picture]) -> None:
        """Tell it of pictures that the node has classified. It may keep those that have a copy."""
        self._noticed.extend(picture for picture in pictures if picture.copy)
        # A region's picture first needs its thumbnail, so that a still scene counts once.
        self.traffic.add(picture for picture in pictures if not picture.origin)
        self.stir()

    def notice_frame(self, frame: Picture) -> None:
        """The same for a counting region's picture."""
        if self._node.keeps_pictures and frame.scene and frame.scene.doubt:
            self._frames.append(frame)
            self.stir()

    def stir(self) -> None:
        if not self._stirred:
            self._stirred = True
            self._node.bell.ring()

    async def add(self, batches: Batches, room: asyncio.Semaphore | None, stream: str) -> Upload:
        """Take in unlabelled pictures, and say how each fared."""
        reply, see = no_upload(), partial(self._node.backbone.extractor.see, with_copies=True)
        async with aclosing(prefetched(batches, see, room)) as seen:
            async for _, items in seen:
                pictures, rejections = sort_out(items)
                if stream != intake.FILES:  # every file is wanted, twin or not
                    pictures = await asyncio.to_thread(_with_thumbnails, pictures)
                async with self._storing:
                    kept = await self._admit(pictures, stream)
                reply["accepted"] += kept
                reply["duplicate"] += len(pictures) - kept
                reply["rejected"] += rejections
                self.stir()
        return reply

    async def offer(self, limit: int, only_sample: bool = False) -> InboxOffer:
        await self._store_noticed()
        judge, space = await self._node.judge.get(), self._node.backbone.space
        return await self._node.db.reading(offers.offer, judge, space, limit, only_sample)

    async def readings(self) -> Readings:
        """Its gauges, as they stand now."""
        await self._store_noticed()
        db, judge = self._node.db, await self._node.judge.get()
        headline = await db.reading(audit.measure, self.traffic, judge)
        return Readings({**headline.readings(), "inbox.waiting": await db.reading(waiting.count)})

    async def run(self) -> None:
        """For as long as the node runs, once its backbone is ready."""
        node = self._node
        # After a restart, the random sample stands for the traffic until more comes.
        self.traffic.add(await node.db.reading(offers.sample, node.backbone.space))
        while True:
            self._stirred, basis = False, node.judge.basis()
            self._publish(await self.readings())
            await asyncio.sleep(PAUSE_SECONDS)
            await node.bell.until_changed(lambda: self._stirred or node.judge.basis(), basis)

    def _publish(self, readings: Readings) -> None:
        self._node.totals.set(readings)
        headline = Headline.of(readings)
        old, new = self._told.score(), headline.score()
        moved = abs((old["accuracy"] or 0) - (new["accuracy"] or 0))
        if (
            old["kind"] != new["kind"]
            or old["much_is_new"] != new["much_is_new"]
            or moved >= NEWSWORTHY
        ):
            self._told = headline
            self._node.link.report_soon()

    async def _store_noticed(self) -> None:
        """With no room, they are passed over."""
        await self._store_frames()
        async with self._storing:
            pictures, self._noticed = list(self._noticed), deque(maxlen=MOST_NOTICED)
            pictures = await asyncio.to_thread(_with_thumbnails, pictures)
            self.traffic.add(picture for picture in pictures if picture.origin)
            if not self._node.keeps_pictures:
                return
            for start in range(0, len(pictures), STORED_AT_ONCE):
                with suppress(FullError):
                    await self._admit(pictures[start : start + STORED_AT_ONCE], intake.PREDICTIONS)

    async def _store_frames(self) -> None:
        async with self._storing:
            if frames := [self._frames.popleft() for _ in range(len(self._frames))]:
                with suppress(FullError):
                    await asyncio.to_thread(self._node.disk_budget.room)
                    await self._node.db.writing(doubtful.store, frames)
                    await asyncio.to_thread(self._node.disk_budget.fit_unlabelled)

    async def _admit(self, pictures: list[Picture], stream: str) -> int:
        """Gives how many it kept. A region's pictures are a stream of their own."""
        node = self._node
        choices = await asyncio.to_thread(self._choose, pictures, stream, await node.judge.get())
        await asyncio.to_thread(node.disk_budget.room)  # which refuses if the disk is full
        await node.db.writing(intake.store, choices)
        if any(choice.taught for choice in choices):
            node.outbox.pack_soon()
        await asyncio.to_thread(node.disk_budget.fit_unlabelled)
        return sum(len(choice.kept) for choice in choices)

    def _choose(self, pictures: list[Picture], stream: str, judge: Judge) -> list[intake.Choice]:
        alike = defaultdict(list)
        for each in judge.answer(pictures):
            alike[each.origin.stream if each.origin else stream, each.space].append(each)
        with self._node.db.read() as connection:
            return [
                self._intake.choose(connection, own, some, judge.of(some[0].origin).lacking)
                for (own, _), some in alike.items()
            ]


def _with_thumbnails(pictures: list[Picture]) -> list[Picture]:
    return [replace(each, thumbnail=thumbnail_of_copy(each.copy or b"")) for each in pictures]

"""Keeping each counting region's finder in step with its marks, in the background."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence, Set
from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sa

from fog_service.classifier.judge import Knowledge
from fog_service.features.decoding import decode_whole
from fog_service.finding import training
from fog_service.finding.examples import MarkedFrame
from fog_service.finding.finder import Finder
from fog_service.finding.maps import Stages
from fog_service.pictures import Box, Origin, Picture, hash_of
from fog_service.state.backbone import Backbone
from fog_service.state.judge import CurrentJudge
from fog_service.store import marks
from fogsieve import limits
from fogsieve.errors import InvalidError
from fogsieve.service.cores import cores
from fogsieve.service.database import Database
from fogsieve.service.tasks import Bell

PAUSE_SECONDS = 0.3  # after a mark, since the frames of an export come one upon another
LONGEST_WAIT_SECONDS = 30
# Training may have room for only 12 frames. So empty ones past this many come after all others.
EMPTY_FRAMES = 6

Lessons = dict[bytes, list[Box]]  # the things in each marked frame, the most wanted frame first


class _OutdatedError(Exception):
    """The region has had more marks, or the node is stopping."""


class Finders:
    """The weights go to the database, from which the judge takes them."""

    def __init__(self, db: Database, backbone: Backbone, judge: CurrentJudge, bell: Bell) -> None:
        self._db, self._backbone, self._judge, self._bell = db, backbone, judge, bell
        self.stages: Stages | None = None  # until a region counts, and the default CNN is here
        self._edits = Counter[Origin]()
        self._owed: list[str] = []  # the tickets of marks that are not in use yet
        self._held: dict[bytes, bytes] = {}  # marked frames' copies, on a node that stores none
        self._done: object = None

    def note_marks(self, origin: Origin, ticket: str, unstored: Picture | None = None) -> None:
        if unstored and unstored.copy:
            self._held[unstored.hash] = unstored.copy
        self._edits[origin] += 1
        self._owed.append(ticket)
        self._judge.note_edit()

    def obstacle(self, known: Knowledge) -> str | None:
        """Why a counting region cannot answer."""
        if not known.crops:
            return "no things have been marked in it"
        if not self.stages:
            return f"the node is getting the default CNN; {self._backbone.error or 'wait a little'}"
        if known.finder:
            return None
        if self._done != self._basis():
            return "it is learning its marks"
        return "the node no longer has its marked frames; mark new ones"

    def owe(self, tickets: Collection[str]) -> bool:
        return any(ticket in self._owed for ticket in tickets)

    async def catch_up(self) -> None:
        """Wait until every mark so far is in use, as far as it can be."""
        await self._bell.until(lambda: self._done == self._basis(), LONGEST_WAIT_SECONDS)

    def picture(self, connection: sa.Connection, origin: Origin, hash: bytes) -> Picture | None:
        """A counting region's picture, with its copy if the node has that anywhere."""
        found = marks.picture(connection, origin, hash)
        return found and replace(found, copy=found.copy or self._held.get(hash))

    async def run(self) -> None:
        while True:
            seen, owed, held = self._basis(), len(self._owed), set(self._held)
            with suppress(_OutdatedError):
                regions = await self._db.reading(marks.counting_regions)
                for origin, digest in regions.items():
                    held -= await self._follow(origin, digest)
                awaits_cnn = regions and not self.stages and not self._backbone.error
                self._done, self._owed = seen, self._owed if awaits_cnn else self._owed[owed:]
                self._held = {k: copy for k, copy in self._held.items() if k not in held}
                self._bell.ring()
            await self._bell.until_changed(self._basis, seen)

    def _basis(self) -> object:
        return self._judge.basis(), self._backbone.for_finders, self._backbone.error

    async def _follow(self, origin: Origin, digest: bytes | None) -> set[bytes]:
        """Make the region's finder anew, unless it was made for the marks that it has now.

        Returns the frames that it may need again. Some may be set aside now, as in a rollback.
        """
        edits = self._edits[origin]
        crops = (await self._judge.get()).of(origin).crops or frozenset()
        lessons = await self._db.reading(_lessons, origin, crops)
        standing = await self._db.reading(marks.standing, origin)
        wanted = hash_of(repr(sorted(lessons.items())).encode())
        if (stages := await self._load_stages()) and wanted != digest:
            await asyncio.sleep(PAUSE_SECONDS)
            task = asyncio.current_task()

            def check() -> None:
                if self._edits[origin] != edits or (task and task.cancelling()):
                    raise _OutdatedError

            check()
            frames = await self._db.reading(self._frames, origin, lessons)
            finder = await asyncio.to_thread(training.train, stages, frames, check)
            await self._db.writing(_save, origin, finder, wanted, any(standing.values()))
            self._judge.note_edit()
        return {*lessons, *list(standing)[: limits.MARKED_FRAMES]}

    async def _load_stages(self) -> Stages | None:
        if not self.stages and (export := await self._backbone.need_for_finders()):
            from fog_service.features.stages import CpuStages  # OpenVINO is slow to import

            self.stages = await asyncio.to_thread(CpuStages, export, cores())
            self._judge.note_edit()
        return self.stages

    def _frames(
        self, connection: sa.Connection, origin: Origin, lessons: Lessons
    ) -> Sequence[MarkedFrame]:
        frames = []
        for hash, boxes in lessons.items():
            picture = self.picture(connection, origin, hash)
            if picture and picture.copy and picture.scene:
                with suppress(InvalidError):  # a damaged copy
                    decode_whole(picture.copy)
                    frames.append(MarkedFrame(picture.copy, picture.scene.place, boxes))
        return frames


def _lessons(connection: sa.Connection, origin: Origin, crops: Set[bytes]) -> Lessons:
    lessons: Lessons = {}
    for frame, own in marks.of_region(connection, origin).items():
        boxes = sorted(mark.box for mark in own if mark and mark.crop in crops)
        if boxes or None in own:
            lessons[frame] = boxes
    return most_wanted(lessons)


def most_wanted(lessons: Lessons) -> Lessons:
    """`lessons` come newest first."""
    spare = [frame for frame, boxes in lessons.items() if not boxes][EMPTY_FRAMES:]
    in_order = sorted(lessons, key=lambda frame: frame in spare)
    return {frame: lessons[frame] for frame in in_order[: limits.MARKED_FRAMES]}


def _save(
    connection: sa.Connection, origin: Origin, new: Finder | None, digest: bytes, has_things: bool
) -> None:
    """If the frames that show things are set aside or no longer kept, the old finder stays."""
    finder = new or (marks.finder(connection, origin) if has_things else None)
    marks.save_finder(connection, origin, finder, digest)

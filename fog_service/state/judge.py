"""The judge that goes with the node's present head, regions and lessons."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sa

from fog_service.classifier import class_list
from fog_service.classifier.answers import Classifier
from fog_service.classifier.class_list import Classes, Entry
from fog_service.classifier.judge import Judge, Knowledge
from fog_service.classifier.region_model import RegionModel
from fog_service.features import likeness
from fog_service.finding.finder import Finder
from fog_service.pictures import Origin
from fog_service.state.backbone import Backbone
from fog_service.state.head import CurrentHead
from fog_service.state.outbox import Outbox
from fog_service.store import cameras, marks, region_lessons, taught
from fog_service.store.region_lessons import Lesson
from fogsieve.errors import FullError
from fogsieve.service.database import Database
from fogsieve.service.tasks import Bell

MOST_LESSONS = 1_000  # in one region's model, which takes time as their cube: the newest

Source = tuple[str, tuple[tuple[bytes, str], ...]]  # a space, and each lesson's hash and class


class CurrentJudge:
    """It is worked out from the catalogue whenever that may have changed, and is stored nowhere."""

    def __init__(
        self, db: Database, backbone: Backbone, head: CurrentHead, outbox: Outbox, bell: Bell
    ) -> None:
        self._db, self._backbone, self._head = db, backbone, head
        self._outbox, self._bell = outbox, bell
        self._edits = 0
        self._making = asyncio.Lock()
        self._judge, self._made_from = Judge(), object()
        self._models: dict[Origin, tuple[Source, RegionModel]] = {}
        self._finders: dict[bytes | None, Finder | None] = {}  # by their marks' digests

    def basis(self) -> object:
        """What it depends on. The outbox makes a pass after every drop, deletion and restore."""
        head = self._head.classifier, self._head.rolled_back_to, self._space()
        return head, self._outbox.passes, self._edits

    def note_edit(self) -> None:
        """A region's list or lessons have changed."""
        self._edits += 1
        self._bell.ring()

    async def get(self) -> Judge:
        async with self._making:
            if (basis := self.basis()) != self._made_from:
                judge = await asyncio.to_thread(
                    self._make, self._head.classifier, self._space(), self._head.rolled_back_to
                )
                self._judge = self._judge if judge == self._judge else judge
                self._made_from = basis
            return self._judge

    def _space(self) -> str:
        if classifier := self._head.classifier:
            return classifier.head.space.fingerprint
        return self._backbone.space.fingerprint if self._backbone.ready else ""

    def _make(self, classifier: Classifier | None, space: str, rolled_back_to: int | None) -> Judge:
        classes = classifier.by_key if classifier else {}
        with self._db.read() as connection:
            listed = cameras.listed(connection)
            lessons = region_lessons.of_all(connection, space, rolled_back_to)
            counting = marks.counting_regions(connection)
            regions: dict[Origin | None, Knowledge] = {}
            for origin, entries in listed.items():
                own = lessons.get(origin, [])
                regions[origin] = self._know(
                    connection, origin, space, classes, entries, own, origin in counting
                )
            self._finders = {
                digest: self._finders.get(digest) or marks.finder(connection, origin)
                for origin, digest in counting.items()
            }
        for origin, digest in counting.items():
            if regions[origin].crops:  # a finder is set aside with its marks, as in a rollback
                regions[origin] = replace(regions[origin], finder=self._finders[digest])
        self._models = {origin: self._models[origin] for origin in self._models.keys() & listed}
        if any(entry.follow(classes) != entry for some in listed.values() for entry in some):
            with suppress(FullError), self._db.write() as connection:
                cameras.follow_classes(connection, classes)
        return Judge(classifier, space, regions)

    def _know(
        self,
        connection: sa.Connection,
        origin: Origin,
        space: str,
        classes: Classes,
        entries: Sequence[Entry],
        lessons: Sequence[Lesson],
        is_counting: bool,
    ) -> Knowledge:
        own = [Entry(lesson.label) for lesson in lessons]
        added = [entry for entry, lesson in zip(own, lessons, strict=True) if lesson.lists]
        missing = {key for entry in entries for key in entry.keys} - classes.keys()
        undeleted = taught.undeleted(connection, missing) if missing else set()
        names = class_list.names([*entries, *added], classes, undeleted) if entries else None
        if is_counting and names is None:  # all that is in it has been marked
            names = class_list.names(own, classes, undeleted)
        name_of = class_list.spellings([*entries, *own], classes)
        named = [(lesson, name_of[lesson.label]) for lesson in lessons]
        named = [(lesson, name) for lesson, name in named if names is None or name in names]
        ready = [(lesson.hash, name) for lesson, name in named if lesson.has_vector]
        source = space, tuple(ready[-MOST_LESSONS:])
        if ready and self._models.get(origin, (None,))[0] != source:
            self._models[origin] = source, _model(connection, *source, is_counting)
        lapsed = Counter(name for lesson, name in named if lesson.has_lapsed)
        model = self._models[origin][1] if ready else None
        crops = frozenset(lesson.hash for lesson, _ in named) if is_counting else None
        return Knowledge(names, model, Counter(name for _, name in ready), lapsed, crops)


def _model(
    connection: sa.Connection, space: str, lessons: Sequence[tuple[bytes, str]], are_things: bool
) -> RegionModel:
    pictures = region_lessons.pictures(connection, space, [hash for hash, _ in lessons])
    named = [replace(each, label=name) for each, (_, name) in zip(pictures, lessons, strict=True)]
    own = likeness.without_overruled(named)
    return RegionModel([*own, *marks.mirrored(connection, own)][:MOST_LESSONS], are_things)

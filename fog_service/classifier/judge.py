"""Answers for pictures from anywhere. A region asks its own lessons first, and then the head."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fog_service.classifier.answers import Classifier
from fog_service.classifier.region_model import RegionModel, Verdict
from fog_service.finding.finder import Finder
from fog_service.pictures import NO_ANSWER, UNKNOWN, Answer, Origin, Picture, vectors_of
from fogsieve import labels
from fogsieve.head import MOST_SURE_OF_UNKNOWN
from fogsieve.link.quality import FEW_PICTURES
from fogsieve.numerics.arrays import TINY, Floats

# A scene on the border between two answers would change state with every speck of noise. So a
# state stands until another class is this many times as likely,
STATE_ODDS = 2
# or novelty has crossed its threshold of 1 by this much.
NOVELTY_MARGIN = 0.1


@dataclass(frozen=True)
class Knowledge:
    """What one region has to go by."""

    names: tuple[str, ...] | None = None  # of the classes that can appear in it; None: all
    model: RegionModel | None = None  # of its lessons in those classes
    lessons: Mapping[str, int] = field(default_factory=dict)  # how many, by class
    lapsed: Mapping[str, int] = field(default_factory=dict)  # those with no vector and no copy
    crops: frozenset[bytes] | None = None  # the hashes of a counting region's lessons
    finder: Finder | None = None

    @property
    def lacking(self) -> list[str]:
        """The classes that need more lessons, once it has had any."""
        classes = (self.names or self.lessons) if self.lessons else ()
        return [name for name in classes if self.lessons.get(name, 0) < FEW_PICTURES]

    @property
    def is_complete(self) -> bool:
        """It has been taught every class on its list."""
        return self.model is not None and set(self.names or ()) == set(self.model.classes)


@dataclass(frozen=True)
class Judge:
    """A head, and what each region knew at the time. It never changes."""

    classifier: Classifier | None = None
    space: str = ""  # the fingerprint of the feature space that it reads
    regions: Mapping[Origin | None, Knowledge] = field(default_factory=dict)

    def of(self, origin: Origin | None) -> Knowledge:
        return self.regions.get(origin) or Knowledge()

    def basis(self, origin: Origin) -> object:
        """Two judges with the same basis give that region the same answers."""
        known = self.of(origin)
        return (
            None if known.is_complete else self.classifier,
            known.names,
            known.model,
            known.finder,
        )

    def can_read(self, picture: Picture) -> bool:
        has_model = self.classifier or self.of(picture.origin).model
        return bool(has_model) and picture.vector is not None and picture.space == self.space

    def answer(self, pictures: Sequence[Picture], states: Sequence[Answer] = ()) -> list[Picture]:
        """The pictures with their answers. One that it cannot read gets NO_ANSWER.

        Given the state of each one's region, a doubtful picture keeps that.
        """
        answers, alike = [NO_ANSWER] * len(pictures), defaultdict(list)
        for n, (picture, state) in enumerate(zip(pictures, states or answers, strict=True)):
            if self.can_read(picture):
                known = self.of(picture.origin)
                alike[known.names, known.model, state.label, state.unknown].append(n)
        for (_, _, label, unknown), places in alike.items():
            some = [pictures[n] for n in places]
            made = self._answers(self.of(some[0].origin), some, Answer(label, unknown=unknown))
            for n, answer in zip(places, made, strict=True):
                answers[n] = answer
        return [replace(p, answer=answer) for p, answer in zip(pictures, answers, strict=True)]

    def carry_over(self, state: Answer, origin: Origin | None) -> Answer:
        """The state of a region whose picture it cannot read. That lasts as long as its class."""
        if state.label is None:
            return state
        known = self.of(origin)
        found = self.classifier and self.classifier.by_key.get(labels.key(state.label))
        name = found.name if found else state.label
        is_allowed = (found or name in known.lessons) and (
            known.names is None or name in known.names
        )
        return state._replace(likeliest=name) if is_allowed else UNKNOWN

    def _answers(self, known: Knowledge, pictures: list[Picture], state: Answer) -> list[Answer]:
        def of_head(some: list[Picture], state: Answer) -> list[Answer]:
            if self.classifier and not known.is_complete:
                return _of_head(self.classifier, known.names, some, state)
            return [UNKNOWN] * len(some)

        answers = of_head(pictures, state)
        if known.model:
            verdicts = known.model.verdicts(pictures)
            on_lessons = of_head([verdict.nearest for verdict in verdicts], NO_ANSWER)
            columns = zip(verdicts, answers, on_lessons, strict=True)
            answers = [_choose(known, *each, state) for each in columns]
        if not (classifier := self.classifier):
            return answers
        return [
            a._replace(head=classifier.head.version, learned=classifier.images) for a in answers
        ]


def _choose(
    known: Knowledge, own: Verdict, fleets: Answer, on_lesson: Answer, state: Answer
) -> Answer:
    """`fleets` and `on_lesson` are the head's answers for the picture and its nearest lesson."""
    assert known.model
    if fleets.label:
        # A list says which classes the region lacks. Without one, so does having only one class.
        may_lack = known.names is not None or len(known.model.classes) == 1
        is_lacking = may_lack and fleets.label not in known.model.classes
        # A small thing leaves a picture like a lesson. A head that knows that lesson may see it.
        is_believed = not own.is_like or (on_lesson.label == own.nearest.label and not own.is_same)
        if not own.is_in_reach or (is_lacking and is_believed):
            return fleets
    doubt = 1 if own.is_in_reach else MOST_SURE_OF_UNKNOWN / 2
    return _best(
        known.model.classes, doubt * own.probabilities[None], [not own.is_in_reach], state
    )[0]


def _of_head(
    classifier: Classifier, names: Sequence[str] | None, pictures: list[Picture], state: Answer
) -> list[Answer]:
    """A blank frame is unknown to it, whatever other cameras were taught."""
    every, listed = [each.name for each in classifier.head.classes], set(names or ())
    among = [n for n, name in enumerate(every) if names is None or name in listed]
    if not among:
        return [UNKNOWN] * len(pictures)
    margin = -NOVELTY_MARGIN if state.unknown else NOVELTY_MARGIN if state.label else 0
    prediction = classifier.head.predict(vectors_of(pictures), among, strictness=1 / (1 + margin))
    classes = [every[n] for n in among]
    answers = _best(classes, prediction.confidences[:, among], prediction.unknown.tolist(), state)
    return [UNKNOWN if picture.blank else a for picture, a in zip(pictures, answers, strict=True)]


def _best(classes: list[str], chances: Floats, unknown: list[bool], state: Answer) -> list[Answer]:
    """From chances (pictures, classes)."""
    best = np.argmax(chances * [STATE_ODDS if name == state.label else 1 for name in classes], 1)
    confidences = chances[np.arange(len(best)), best].astype(float).round(6)
    logs = np.log(np.sort(chances)[:, -2:] + TINY)
    columns = best.tolist(), confidences.tolist(), unknown, (logs[:, -1] - logs[:, 0]).tolist()
    return [
        Answer(classes[n], sure, odd, lead=lead)
        for n, sure, odd, lead in zip(*columns, strict=True)
    ]

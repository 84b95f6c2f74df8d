"""The head's accuracy on the node's traffic: estimated from confidence, and audited by labels."""

import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import sqlalchemy as sa

from fog_service.classifier.answers import Classifier
from fog_service.classifier.judge import Judge
from fog_service.pictures import NO_ANSWER, Picture
from fog_service.store import catalogue
from fog_service.store.accuracy import FRESH
from fog_service.store.schema import groups, images, inbox, marks
from fogsieve import labels
from fogsieve.link.quality import Headline

MOST_MARKS = 2_000
TRAFFIC_PICTURES = 2_000  # the newest; their vectors take 10 MB
# An audited answer counts while its head is FRESH. The newest few outlast any growth, or a young
# model, which doubles its pictures with every round, would never have any.
MOST_AUDITED, ALWAYS_AUDITED = 300, 30
SHIFT = 0.1  # a fall in the estimate which says that the traffic is no longer what was audited
# Labels have stopped helping if the head knew this share of the last few, and is as sure of others;
RECENT_LABELS, KNEW_SHARE = 40, 0.95
# or if the pictures learned have grown by this number and share, and the estimate by no point.
GROWTH_PICTURES, GROWTH_SHARE, LEAST_GAIN = 60, 0.25, 0.01
DOUBTED_BELOW, DOUBTED_PICTURES = 0.7, 5  # a class's mean confidence, over at least so many


class Mark(NamedTuple):
    """Whether an answer was right, and the head that gave it. See `schema.marks`."""

    right: bool
    sampled: bool
    learned: int
    estimate: float | None


class Traffic:
    """In memory only, and with no picture. Any thread may call it."""

    def __init__(self) -> None:
        self._new: deque[Picture] = deque(maxlen=TRAFFIC_PICTURES)
        self._answered: deque[Picture] = deque(maxlen=TRAFFIC_PICTURES)
        self._judge = Judge()  # who answered those
        self._answering = threading.Lock()

    def add(self, pictures: Iterable[Picture]) -> None:
        for each in pictures:
            self._new.append(Picture("", origin=each.origin, space=each.space, vector=each.vector))

    def chances(self, judge: Judge) -> dict[str | None, list[float]]:
        """By the judge's guess: the chance that each of those answers is right."""
        with self._answering:
            if judge is not self._judge:
                self._answered = deque(judge.answer(self._answered), TRAFFIC_PICTURES)
            self._answered += judge.answer([self._new.popleft() for _ in range(len(self._new))])
            self._judge, newest = judge, list(self._answered)
        chances = defaultdict(list)
        for each in newest:
            if (answer := each.answer) != NO_ANSWER:
                has_no_state = each.origin and answer.unknown
                chances[answer.likeliest].append(0 if has_no_state else answer.confidence or 0)
        return chances

    def estimate(self, judge: Judge) -> tuple[int, float | None]:
        """How many answers there are, and their mean chance of being right."""
        every = [chance for some in self.chances(judge).values() for chance in some]
        return len(every), fmean(every) if every else None

    def doubted(self, judge: Judge) -> list[str]:
        """The classes whose answers are unsure."""
        return [
            label
            for label, some in self.chances(judge).items()
            if label and len(some) >= DOUBTED_PICTURES and fmean(some) < DOUBTED_BELOW
        ]


def mark(connection: sa.Connection, pictures: Sequence[Picture], estimate: float | None) -> None:
    """Note how the head answered pictures of the inbox that are being labelled."""
    answered = {picture.hash: picture for picture in pictures if picture.answer != NO_ANSWER}
    query = sa.select(images.c.hash, inbox.c.image, inbox.c.sampled).join(inbox)
    rows = []
    for hash, image, sampled in connection.execute(query.where(images.c.hash.in_(answered))):
        picture = answered[hash]
        guess = picture.answer.label if picture.origin else picture.answer.likeliest
        facts = {"guess": guess, "learned": picture.answer.learned, "estimate": estimate}
        rows.append({"image": image, "sampled": sampled, "space": picture.space, **facts})
    if rows:
        # A later head may have learned the picture, so only the first answer is a fair one.
        connection.execute(marks.insert().prefix_with("OR IGNORE"), rows)


def measure(connection: sa.Connection, traffic: Traffic, judge: Judge) -> Headline:
    if not (classifier := judge.classifier):
        return Headline()
    return headline(*traffic.estimate(judge), _marks(connection, classifier), classifier.images)


def _marks(connection: sa.Connection, classifier: Classifier) -> list[Mark]:
    """Newest first, set against their pictures' present labels.

    Answers that this head could no longer give are left out.
    """
    query = sa.select(marks, groups.c.key).select_from(marks.join(images).join(groups))
    query = query.where(catalogue.IS_LABELLED, marks.c.space == classifier.head.space.fingerprint)
    found = []
    for row in connection.execute(query.order_by(marks.c.number.desc()).limit(MOST_MARKS)):
        guessed = classifier.by_key.get(labels.key(row.guess or ""))
        if guessed or not row.guess:
            right = guessed is not None and row.key in guessed.aliases
            found.append(Mark(right, row.sampled, row.learned, row.estimate))
    return found


def headline(
    pictures: int, estimate: float | None, newest: Sequence[Mark], learned: int
) -> Headline:
    """From the traffic's estimate, the marks, and how many pictures the head has learned."""

    def still_holds(place: int, mark: Mark) -> bool:
        is_outgrown = place >= ALWAYS_AUDITED and mark.learned < FRESH * learned
        has_shrunk = learned < FRESH * mark.learned
        is_less_sure = estimate is not None and estimate < (mark.estimate or 0) - SHIFT
        return not (is_outgrown or has_shrunk or is_less_sure)

    sampled = [each for each in newest if each.sampled][:MOST_AUDITED]
    audited = [each.right for place, each in enumerate(sampled) if still_holds(place, each)]
    return Headline(
        pictures=pictures,
        estimate=estimate or 0.0,
        audited=len(audited),
        right=sum(audited),
        levelled_off=_has_levelled_off(newest, learned, estimate),
    )


def _has_levelled_off(newest: Sequence[Mark], learned: int, estimate: float | None) -> bool:
    knew = sum(each.right for each in newest[:RECENT_LABELS]) / RECENT_LABELS
    if knew >= KNEW_SHARE and (estimate is None or estimate >= KNEW_SHARE):
        return True
    well_before = min(learned - GROWTH_PICTURES, learned / (1 + GROWTH_SHARE))
    then = next((each for each in newest if each.learned <= well_before), None)
    if then is None or then.estimate is None or estimate is None:
        return False
    # A fall means new classes or new traffic, which is when labels help most.
    return bool(abs(estimate - then.estimate) < LEAST_GAIN)

"""The head's accuracy on the node's traffic: estimated from confidence, and audited by labels."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import sqlalchemy as sa

from fog_service.classifier.accuracy import FRESH
from fog_service.classifier.answers import Classifier
from fog_service.inbox.guesser import Guesser
from fog_service.inbox.guesses import NO_GUESS, Guess
from fog_service.inbox.schema import marks
from fog_service.inbox.storage import Row
from fogsieve import labels
from fogsieve.link.quality import Headline
from fogsieve.numerics.arrays import Floats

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


@dataclass
class Asked:
    """A picture that the node classified."""

    vector: Floats
    space: str
    camera: str | None = None
    region: str | None = None
    guess: Guess = NO_GUESS
    guessed_by: Classifier | None = None


class Mark(NamedTuple):
    """Whether an answer was right, and the head that gave it. See `schema.marks`."""

    right: bool
    sampled: bool
    learned: int
    estimate: float | None


class Traffic:
    """In memory only, and with no picture. Any thread may call it."""

    def __init__(self, guesser: Guesser) -> None:
        self._guesser = guesser
        self._newest: deque[Asked] = deque(maxlen=TRAFFIC_PICTURES)
        self._adding = threading.Lock()

    def add(self, pictures: Iterable[Asked]) -> None:
        with self._adding:
            self._newest.extend(pictures)

    def chances(self) -> dict[str | None, list[float]]:
        """By the present head's guess: the chance that each of those answers is right."""
        with self._adding:
            newest, classifier = list(self._newest), self._guesser.classifier
        stale = [each for each in newest if each.guessed_by is not classifier]
        guesses = self._guesser.guess(stale, [each.vector for each in stale])
        for each, guess in zip(stale, guesses, strict=True):
            each.guess, each.guessed_by = guess, classifier
        chances = defaultdict(list)
        for each in newest:
            if each.guess != NO_GUESS:
                has_no_state = each.camera and each.guess.unknown
                chances[each.guess.label].append(0 if has_no_state else each.guess.confidence or 0)
        return chances

    def estimate(self) -> tuple[int, float | None]:
        """How many answers there are, and their mean chance of being right."""
        every = [chance for some in self.chances().values() for chance in some]
        return len(every), fmean(every) if every else None

    def doubted(self) -> list[str]:
        """The classes whose answers are unsure."""
        return [
            label
            for label, some in self.chances().items()
            if label and len(some) >= DOUBTED_PICTURES and fmean(some) < DOUBTED_BELOW
        ]


def mark(
    connection: sa.Connection,
    answers: Sequence[tuple[Row, Guess]],
    classifier: Classifier,
    estimate: float | None,
) -> None:
    """Note how the head answered items that are being labelled."""
    facts = {"time": time.time(), "learned": classifier.images, "estimate": estimate}
    for row, guess in answers:
        # A later head may have learned the picture, so only the first answer is a fair one.
        is_marked = sa.exists().where(marks.c.hash == row.hash).select()
        if guess != NO_GUESS and not connection.scalar(is_marked):
            answer = None if row.camera and guess.unknown else guess.label
            own = {"hash": row.hash, "sampled": row.sampled, "space": row.space, "guess": answer}
            connection.execute(marks.insert(), facts | own)


def newest_answers(connection: sa.Connection, classifier: Classifier) -> list[Row]:
    """The marks' rows, but not those whose answers this head could no longer give."""
    query = marks.select().where(marks.c.space == classifier.head.space.fingerprint)
    rows = connection.execute(query.order_by(marks.c.number.desc()))
    return [row for row in rows if not row.guess or labels.key(row.guess) in classifier.by_key]


def judged(answers: Sequence[Row], keys: Mapping[bytes, str], classifier: Classifier) -> list[Mark]:
    """Set answers against their pictures' present labels, which `keys` has by their hashes."""

    def is_right(row: Row) -> bool:
        guessed = row.guess and classifier.by_key[labels.key(row.guess)]
        return bool(guessed) and keys[row.hash] in guessed.aliases

    return [
        Mark(is_right(row), row.sampled, row.learned, row.estimate)
        for row in answers
        if row.hash in keys
    ]


def headline(traffic: Traffic, newest: Sequence[Mark], learned: int) -> Headline:
    """`newest` are the marks, newest first, and `learned` the present head's pictures."""
    pictures, estimate = traffic.estimate()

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

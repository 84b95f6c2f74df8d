"""The head's accuracy on the node's traffic: estimated from confidence, and audited by labels."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from fog_service.classifier.answers import Classifier
from fog_service.classifier.judge import Judge
from fog_service.features import likeness
from fog_service.inbox.intake import MOST_SAMPLED
from fog_service.pictures import NO_ANSWER, Origin, Picture
from fog_service.store import catalogue
from fog_service.store.accuracy import FRESH
from fog_service.store.schema import groups, images, inbox, marks
from fogsieve import labels
from fogsieve.link.quality import FEW_PICTURES, WEAK, Headline, much_is_new
from fogsieve.replies import RegionScore

T = TypeVar("T")
Key = TypeVar("Key")

NEWEST = 2_000  # pictures of the traffic, whose vectors take 10 MB, and marks
# So many labels say something. A young model doubles its pictures with every round, so its newest
# audited answers count even if it has outgrown the heads that gave them.
RECENT = 30
SHIFT = 0.1  # a fall in the estimate which says that the traffic is no longer what was audited
# Labels have stopped helping if the head knew this share of the recent ones, and is as sure of the
# traffic; or if it has outgrown an earlier head, and the estimate has moved by less than this.
KNEW_SHARE, LEAST_GAIN = 0.95, 0.01


class Mark(NamedTuple):
    """Whether an answer was right, and the head that gave it. See `schema.marks`."""

    right: bool
    sampled: bool
    learned: int
    estimate: float | None
    origin: Origin | None


class Traffic:
    """In memory only, and with no copies. A region's scene counts once. Any thread may call it."""

    def __init__(self) -> None:
        self._new: deque[Picture] = deque(maxlen=NEWEST)
        self._answered: deque[Picture] = deque(maxlen=NEWEST)
        self._judge = Judge()  # who answered those
        self._answering = threading.Lock()

    def add(self, pictures: Iterable[Picture]) -> None:
        self._new.extend([replace(each, copy=None) if each.copy else each for each in pictures])

    def answered(self, judge: Judge) -> list[Picture]:
        """Those that the judge has an answer for."""
        with self._answering:
            if judge is not self._judge:
                self._answered = deque(judge.answer(self._answered), NEWEST)
            new = [self._new.popleft() for _ in range(len(self._new))]
            self._answered += judge.answer(self._without_twins(new))
            self._judge = judge
            return [each for each in self._answered if each.answer != NO_ANSWER]

    def _without_twins(self, new: list[Picture]) -> list[Picture]:
        regions, kept = _grouped(self._answered, lambda each: each.origin), []
        for picture in new:
            seen = regions.setdefault(picture.origin, []) if picture.origin else []
            if not likeness.twin_among(picture.thumbnail, {each: each.thumbnail for each in seen}):
                seen.append(picture)
                kept.append(picture)
        return kept


def estimate(traffic: Sequence[Picture]) -> float | None:
    """The answers' mean chance of being right. A region that is unknown has none."""
    chances = [0 if p.origin and p.answer.unknown else p.answer.confidence or 0 for p in traffic]
    return fmean(chances) if chances else None


def _unknown(traffic: Sequence[Picture]) -> int:
    return sum(each.answer.unknown for each in traffic)


def doubted(traffic: Sequence[Picture]) -> list[str]:
    """The classes whose answers are unsure."""
    return [
        label
        for label, some in _grouped(traffic, lambda each: each.answer.likeliest).items()
        if label and len(some) >= FEW_PICTURES and (estimate(some) or 0) < WEAK
    ]


def _grouped(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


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
    answered, newest = traffic.answered(judge), _marks(connection, classifier)
    unknown = _unknown(answered)
    return headline(len(answered), estimate(answered), newest, classifier.images, unknown)


def by_region(connection: sa.Connection, traffic: Traffic, judge: Judge) -> list[RegionScore]:
    """The same figure for each region alone. What others learn makes none of its marks lapse."""
    answered = _grouped(traffic.answered(judge), lambda each: each.origin)
    marked = _grouped(
        _marks(connection, judge.classifier) if judge.classifier else [], lambda m: m.origin
    )
    scores = []
    for origin in filter(None, judge.regions):
        own, sample = answered.get(origin, []), [m for m in marked.get(origin, []) if m.sampled]
        right = [each.right for each in sample[:RECENT]]
        score = Headline(
            len(own), estimate(own) or 0, len(right), sum(right), unknown=_unknown(own)
        ).score()
        scores.append(RegionScore(**score, camera=origin.camera, region=origin.region))
    return scores


def _marks(connection: sa.Connection, classifier: Classifier) -> list[Mark]:
    """Newest first, set against their pictures' present labels.

    Answers that this head could no longer give are left out.
    """
    query = sa.select(marks, groups.c.key, images.c.camera, images.c.region)
    query = query.select_from(marks.join(images).join(groups))
    query = query.where(catalogue.IS_LABELLED, marks.c.space == classifier.head.space.fingerprint)
    found = []
    for row in connection.execute(query.order_by(marks.c.number.desc()).limit(NEWEST)):
        guessed = classifier.by_key.get(labels.key(row.guess or ""))
        if guessed or not row.guess:
            right = guessed is not None and row.key in guessed.aliases
            origin = row.camera and Origin(row.camera, row.region)
            found.append(Mark(right, row.sampled, row.learned, row.estimate, origin))
    return found


def headline(
    pictures: int, estimate: float | None, newest: Sequence[Mark], learned: int, unknown: int = 0
) -> Headline:
    """From the traffic's estimate, the marks, and how many pictures the head has learned."""

    def still_holds(place: int, mark: Mark) -> bool:
        is_outgrown = place >= RECENT and mark.learned < FRESH * learned
        has_shrunk = learned < FRESH * mark.learned
        is_less_sure = estimate is not None and estimate < (mark.estimate or 0) - SHIFT
        return not (is_outgrown or has_shrunk or is_less_sure)

    sampled = [each for each in newest if each.sampled][:MOST_SAMPLED]
    audited = [each.right for place, each in enumerate(sampled) if still_holds(place, each)]
    return Headline(
        pictures=pictures,
        estimate=estimate or 0.0,
        audited=len(audited),
        right=sum(audited),
        levelled_off=_has_levelled_off(newest, learned, estimate)
        and not much_is_new(unknown, pictures),
        unknown=unknown,
    )


def _has_levelled_off(newest: Sequence[Mark], learned: int, estimate: float | None) -> bool:
    knew = sum(each.right for each in newest[:RECENT]) / RECENT
    if knew >= KNEW_SHARE and (estimate is None or estimate >= KNEW_SHARE):
        return True
    well_before = min(learned - RECENT, FRESH * learned)
    then = next((each for each in newest if each.learned <= well_before), None)
    if then is None or then.estimate is None or estimate is None:
        return False
    # A fall means new classes or new traffic, which is when labels help most.
    return bool(abs(estimate - then.estimate) < LEAST_GAIN)

"""How good a head is on this node's own images, at no cost in labels or bytes."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from fog_service.classifier.answers import Classifier
from fog_service.store.schema import groups, images, vectors
from fogsieve.head import HeadClass
from fogsieve.link.quality import Scores
from fogsieve.v1 import link_pb2 as pb

# A guess speaks for today's head while the head that made it had learned this share of its images.
FRESH = 0.75
RECENT_IMAGES = 20_000
HELD_BACK_IMAGES = 2_000  # the newest; scoring more would take seconds with thousands of classes
GUESSES_A_CLASS = 200
GUESSES_SUFFICE = 30  # with fewer, a class's held-back images are scored too

WITNESSES_A_CLASS = 32
# With more classes than this, only those that lose one of two witnesses are tried on all.
CLASSES_TRIED, FIRST_WITNESSES = 128, 2
# Falls in accuracy that count as clearly worse. New classes always cost the old ones a little.
OVERALL_FALL, CLASS_FALL, FEWEST_LOST = 0.15, 0.4, 4

_LIVE = groups.c.fate == pb.LIVE


class Regression(NamedTuple):
    sentence: str
    to_blame: set[str]  # the keys of the classes that took the older ones' pictures


def score(connection: sa.Connection, classifier: Classifier) -> Scores:
    """Answers given to uploads before they were learned, and to images held back from a round."""
    cells, guesses = Counter[tuple[int, int]](), Counter[int]()
    newest = (
        sa.select(groups.c.key, images.c.guess, images.c.guessed_with)
        .join(groups)
        .where(groups.c.fate + 0 == pb.LIVE)
        .order_by(images.c.number.desc())
        .limit(RECENT_IMAGES)
        .subquery()
    )
    recent = sa.select(newest.c.key, newest.c.guess)
    recent = recent.where(newest.c.guessed_with >= FRESH * classifier.images)
    for key, guess_key in connection.execute(recent):
        truth, guess = classifier.by_key.get(key), classifier.by_key.get(guess_key)
        if truth and guess and guesses[truth.id] < GUESSES_A_CLASS:
            guesses[truth.id] += 1
            cells[truth.id, guess.id] += 1

    optimistic = set()
    scarce = [key for key, each in classifier.by_key.items() if guesses[each.id] < GUESSES_SUFFICE]
    held_back = (
        _vectors(classifier)
        .where(
            images.c.held_back == sa.true(),
            images.c.guess.is_(None),
            (groups.c.key + "").in_(scarce),
        )
        .order_by(images.c.group.desc())
        .limit(HELD_BACK_IMAGES)
    )
    for key, (guess,) in _answers(connection.execute(held_back), classifier):
        optimistic.add(classifier.by_key[key].id)
        cells[classifier.by_key[key].id, guess.id] += 1
    return Scores([(*pair, count) for pair, count in sorted(cells.items())], sorted(optimistic))


def regression(connection: sa.Connection, old: Classifier, new: Classifier) -> Regression | None:
    """Whether the new head does clearly worse on the first images of the old classes."""
    first = _vectors(new).where(groups.c.key == sa.bindparam("key")).order_by(groups.c.number)
    to_blame: set[str] = set()

    def falls(keys: Iterable[str], witnesses: int) -> dict[str, list[int]]:
        """By key: 1 for an image that only the old head gets right, -1 only the new, else 0."""
        query, found = first.limit(witnesses), defaultdict(list)
        rows = itertools.chain.from_iterable(connection.execute(query, {"key": k}) for k in keys)
        for key, (before, after) in _answers(rows, old, new):
            fall = (before.id == old.by_key[key].id) - (after.id == new.by_key[key].id)
            found[key].append(fall)
            to_blame.update(after.aliases if fall > 0 else ())
        return found

    def fell(some: list[int], by: float) -> bool:
        return sum(some) >= max(FEWEST_LOST, by * len(some))

    keys = old.by_key.keys() & new.by_key.keys()
    if len(keys) > CLASSES_TRIED:
        overall = falls(keys, FIRST_WITNESSES)
        suspects = sorted(overall, key=lambda key: -sum(overall[key]))[:CLASSES_TRIED]
        tried = falls([key for key in suspects if sum(overall[key]) > 0], WITNESSES_A_CLASS)
    else:
        overall = tried = falls(keys, WITNESSES_A_CLASS)
    by_name = defaultdict[str, list[int]](list)
    for key, some in tried.items():
        by_name[new.by_key[key].name] += some
    worse = sorted(name for name, some in by_name.items() if fell(some, CLASS_FALL))
    if not worse and not fell([*itertools.chain(*overall.values())], OVERALL_FALL):
        return None
    sentence = (
        f"Head {new.head.version} is clearly worse than head {old.head.version} on"
        f" {', '.join(map(repr, worse)) or 'the older classes'}."
        f" To undo it: fogsieve rollback {old.head.version}"
    )
    return Regression(sentence, to_blame)


def _vectors(classifier: Classifier) -> sa.Select[str, bytes]:
    """Each taught picture's key, and its vector in the classifier's space."""
    query = sa.select(groups.c.key, vectors.c.vector).select_from(images.join(groups).join(vectors))
    return query.where(_LIVE, vectors.c.space == classifier.head.space.fingerprint)


def _answers(
    rows: Iterable[tuple[str, bytes]], *classifiers: Classifier
) -> Iterator[tuple[str, tuple[HeadClass, ...]]]:
    """Each row's key, with every classifier's answer for its vector."""
    remaining = iter(rows)
    while some := list(itertools.islice(remaining, 512)):
        stacked = np.stack([np.frombuffer(vector, "<f4") for _, vector in some])
        answers = zip(*(classifier.best(stacked) for classifier in classifiers), strict=True)
        yield from zip((key for key, _ in some), answers, strict=True)

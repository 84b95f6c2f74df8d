"""How good a head is on this node's own images, at no cost in labels or bytes."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import sqlalchemy as sa

from fog_service.classifier.answers import Classifier
from fog_service.store.schema import groups, images
from fogsieve.head import HeadClass
from fogsieve.link.quality import Scores

# A guess speaks for today's head while the head that made it had learned this share of its images.
FRESH = 0.75
RECENT_IMAGES = 20_000
GUESSES_A_CLASS = 200
GUESSES_SUFFICE = 30  # with fewer, a class's held-back images are scored too

WITNESSES_A_CLASS = 32
# Falls in accuracy that count as clearly worse. New classes always cost the old ones a little.
OVERALL_FALL, CLASS_FALL, FEWEST_LOST = 0.15, 0.4, 4

_VECTORS = sa.select(groups.c.key, images.c.vector).join(groups)


def score(connection: sa.Connection, classifier: Classifier) -> Scores:
    """Answers given to uploads before they were learned, and to images held back from a round."""
    cells, guesses = Counter[tuple[int, int]](), Counter[int]()
    newest = sa.select(sa.func.max(images.c.number)).scalar_subquery()
    recent = (
        sa.select(groups.c.key, images.c.guess)
        .join(groups)
        .where(images.c.number > newest - RECENT_IMAGES)
        .where(images.c.guessed_with >= FRESH * classifier.images)
        .order_by(images.c.number.desc())
    )
    for key, guess_key in connection.execute(recent):
        truth, guess = classifier.by_key.get(key), classifier.by_key.get(guess_key)
        if truth and guess and guesses[truth.id] < GUESSES_A_CLASS:
            guesses[truth.id] += 1
            cells[truth.id, guess.id] += 1

    optimistic = set()
    scarce = [key for key, each in classifier.by_key.items() if guesses[each.id] < GUESSES_SUFFICE]
    held_back = _VECTORS.where(
        images.c.held_back, images.c.guess.is_(None), groups.c.key.in_(scarce)
    )
    for key, (guess,) in _answers(connection.execute(held_back), classifier):
        optimistic.add(classifier.by_key[key].id)
        cells[classifier.by_key[key].id, guess.id] += 1
    return Scores([(*pair, count) for pair, count in sorted(cells.items())], sorted(optimistic))


def regression(connection: sa.Connection, old: Classifier, new: Classifier) -> str | None:
    """A sentence, if the new head does clearly worse on the first images of the old classes."""
    first = _VECTORS.where(groups.c.key == sa.bindparam("key")).order_by(groups.c.number)
    witnesses = itertools.chain.from_iterable(
        connection.execute(first.limit(WITNESSES_A_CLASS), {"key": key})
        for key in old.by_key.keys() & new.by_key.keys()
    )
    falls = defaultdict(list)  # 1 for an image that only the old head gets right, -1 only the new
    for key, (before, after) in _answers(witnesses, old, new):
        fall = (before.id == old.by_key[key].id) - (after.id == new.by_key[key].id)
        falls[new.by_key[key].name].append(fall)

    def fell(some: list[int], by: float) -> bool:
        return sum(some) >= max(FEWEST_LOST, by * len(some))

    worse = sorted(name for name, some in falls.items() if fell(some, CLASS_FALL))
    if not worse and not fell([*itertools.chain(*falls.values())], OVERALL_FALL):
        return None
    return (
        f"Head {new.head.version} is clearly worse than head {old.head.version} on"
        f" {', '.join(map(repr, worse)) or 'the older classes'}."
        f" To undo it: fogsieve rollback {old.head.version}"
    )


def _answers(
    rows: Iterable[tuple[str, bytes]], *classifiers: Classifier
) -> Iterator[tuple[str, tuple[HeadClass, ...]]]:
    """Each row's key, with every classifier's answer for its vector."""
    remaining = iter(rows)
    while some := list(itertools.islice(remaining, 512)):
        vectors = np.stack([np.frombuffer(vector, "<f4") for _, vector in some])
        answers = zip(*(classifier.best(vectors) for classifier in classifiers), strict=True)
        yield from zip((key for key, _ in some), answers, strict=True)

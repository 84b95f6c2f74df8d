"""What to tell whoever taught some pictures, once the head has learned them."""

from dataclasses import dataclass

import numpy as np

from fog_service.selection.mistakes import Taught
from fogsieve.head import Head
from fogsieve.numerics.arrays import Floats, squared_distances

# The distance between signatures. A photograph of 256 pixels saved again moves 0.04, and
# the nearest picture of another class lies 0.13 or more away, even on a fixed camera.
NEARLY_IDENTICAL = 0.08
# Spreads are mean squared distances between unit vectors and their mean: about 0.35 for varied
# photographs of a class, 0.2 for one product on a shelf, and 0.06 for a fixed camera in changing
# light. Shots are too alike below the first of these, or this share of the other classes' reach.
LEAST_SPREAD, LEAST_SHARE = 0.04, 0.2


@dataclass(frozen=True)
class Unanswered:
    index: int  # of the picture
    answer: str | None  # the class that it gets; None for unknown
    reason: str


def unanswered(
    head: Head, key: str, vectors: Floats, taught: Taught, can_pin: bool
) -> list[Unanswered]:
    """Those of a class's pictures, given as raw vectors, that are not answered with its label."""
    if (own := head.by_key.get(key)) is None:
        return []
    prediction = head.predict(vectors)
    answers = prediction.answers
    indices = np.flatnonzero(answers != own).tolist()
    twins = _twins(head, own, vectors[indices], taught)
    advice = "; teach it again, and it will be remembered" if can_pin else ""
    found = []
    for index, twin in zip(indices, twins, strict=True):
        answer = None if answers[index] < 0 else head.classes[answers[index]].name
        if twin:
            reason = f"it is nearly identical to a picture taught as {twin!r}"
        elif prediction.pinned[index]:
            reason = f"it falls within a correction that was taught as {answer!r}{advice}"
        elif answer:
            reason = f"it looks more like {answer!r}{advice}"
        else:
            reason = f"it is unlike the other pictures of its class{advice}"
        found.append(Unanswered(index, answer, reason))
    return found


def _twins(head: Head, own: int, vectors: Floats, taught: Taught) -> list[str | None]:
    """For each picture, the other class that has a nearly identical one, if any has."""
    classes = np.array([head.by_key.get(key, own) for key in taught.keys], int)
    others = np.flatnonzero(classes != own)
    if not len(others) or not len(vectors):
        return [None] * len(vectors)
    squares = squared_distances(head.signatures(vectors), head.signatures(taught.vectors[others]))
    nearest = classes[others[squares.argmin(axis=1)]]
    return [
        head.classes[index].name if square < NEARLY_IDENTICAL**2 else None
        for index, square in zip(nearest, squares.min(axis=1), strict=True)
    ]


def too_alike(head: Head, key: str, vectors: Floats) -> str | None:
    """A warning, if these raw vectors are all that a class was taught, and barely differ."""
    own = head.by_key.get(key)
    if own is None or len(vectors) < 2 or head.classes[own].images > len(vectors):
        return None
    others = head.tensors["reach"][head.owners != own]
    usual = float(np.median(others)) if len(others) else 0.0
    if head.averages(vectors).var(axis=0, ddof=1).sum() >= max(LEAST_SPREAD, LEAST_SHARE * usual):
        return None
    return (
        f"The {len(vectors)} pictures of {head.classes[own].name!r} are very alike, so others of"
        " it may be unknown or mistaken. Add some in other light, from other angles, or on other"
        " days."
    )

"""Which pictures to ask about: those that best stand in for the ones that the head is unsure of.

A picture is covered as far as it is like its nearest labelled one, by the kernel
exp(SHARPNESS · (cosine − 1)) on centred vectors. Each pick is the picture that most raises the
coverage of all, weighted by the head's doubt about each. With equal weights that is MaxHerding
(arXiv 2407.12212), and the weights follow UHerding (arXiv 2412.20644).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fog_service.pictures import Answer, Picture
from fogsieve.numerics.arrays import Floats, conditioned, unit

POWER = 0.75  # see `conditioned`
SHARPNESS = 2
DOUBT_POWER = 2  # a weight grows as this power of a picture's rank in doubt,
RARITY_POWER = 0.5  # and falls as this power of the pictures that its guessed class has already

# Centred cosines from which two pictures with one guess are shown together. Two unknown pictures
# need less, since a new class has no guess to hold it together; and centring hides what most of the
# pool has in common, so for them a high plain cosine counts too.
ALIKE, ALIKE_IF_UNKNOWN, PLAINLY_ALIKE = 0.65, 0.45, 0.85


@dataclass
class Pick:
    index: int
    group: int  # the index of the first pick that it looks like, which may be its own
    alike: list[int] = field(default_factory=list)  # pictures not picked, nearest first


class Turns:
    """Within a region, the class with the fewest lessons and picks has the next turn.

    Otherwise a varied class, such as `person`, takes every pick from a plain one, such as `empty`.
    """

    def __init__(self, pictures: Sequence[Picture], lessons: Sequence[int]) -> None:
        """`lessons` has, for each picture, how many its region has of the class that it seems."""
        self._regions = np.array([str(each.origin or "") for each in pictures])
        self._labels = np.array([each.answer.label or "" for each in pictures])
        self._had = np.array(lessons, float)

    def take(self, gains: Floats) -> int:
        """The best pick, or in its place the best of its region's neediest class."""
        best = int(gains.argmax())
        if not self._regions[best]:
            return best
        own = (self._regions == self._regions[best]) & np.isfinite(gains)
        neediest = own & (self._had == self._had[own].min())
        pick = int(np.where(neediest, gains, -np.inf).argmax())
        self._had[own & (self._labels == self._labels[pick])] += 1
        return pick


def doubts(guesses: Sequence[Answer], taught: Mapping[str, int]) -> Floats:
    """Each picture's weight, given how many pictures each class was taught with.

    Ranks do not depend on how well a young head's confidence is calibrated.
    """
    leads = np.array([0 if each.unknown else each.lead for each in guesses])
    ranks = 1 - np.searchsorted(np.sort(leads), leads) / max(len(leads), 1)
    sizes = np.array([max(taught.get(each.likeliest or "", 1), 1) for each in guesses])
    weights: Floats = ranks**DOUBT_POWER / sizes**RARITY_POWER
    return weights


def choose(
    pool: Floats,
    labelled: Floats,
    weights: Floats,
    guesses: Sequence[Answer],
    count: int,
    turns: Turns | None = None,
) -> list[Pick]:
    """The best `count` of the pool's raw vectors (n, d) to label, best first."""
    if not len(pool):
        return []
    plain, labelled = conditioned(pool, POWER), conditioned(labelled, POWER)
    centre = (plain.sum(axis=0) + labelled.sum(axis=0)) / (len(plain) + len(labelled))
    centred = unit(plain - centre)
    cosines = centred @ centred.T
    to_labelled = (centred @ unit(labelled - centre).T).max(axis=1, initial=-np.inf)
    picks = _cover(_kernel(cosines), _kernel(to_labelled), weights.astype(np.float32), count, turns)

    unknown = np.array([each.unknown for each in guesses])
    _, answers = np.unique([each.likeliest or "" for each in guesses], return_inverse=True)
    near = cosines[picks]
    same_guess = (answers[picks, None] == answers) & (unknown[picks, None] == unknown)
    both_unknown = unknown[picks, None] & unknown
    loosely = (near >= ALIKE_IF_UNKNOWN) | (plain[picks] @ plain.T >= PLAINLY_ALIKE)
    alike = (same_guess & (near >= ALIKE) & (near > to_labelled)) | (both_unknown & loosely)
    return _grouped(picks, np.where(alike, near, -np.inf))


def _kernel(cosines: Floats) -> Floats:
    return np.exp(SHARPNESS * (cosines - 1))


def _cover(
    kernel: Floats, covered: Floats, weights: Floats, count: int, turns: Turns | None
) -> list[int]:
    """Greedy picks. After each, only the pictures that it covers better change the gains."""
    gains = np.maximum(kernel - covered, 0) @ weights
    picks = []
    for _ in range(min(count, len(kernel))):
        picks.append(pick := turns.take(gains) if turns else int(gains.argmax()))
        better = np.flatnonzero(kernel[pick] > covered)
        taken = np.minimum(kernel[better], kernel[pick, better, None]) - covered[better, None]
        gains -= weights[better] @ np.maximum(taken, 0)
        gains[pick] = -np.inf
        covered = np.maximum(covered, kernel[pick])
    return picks


def _grouped(picks: list[int], likeness: Floats) -> list[Pick]:
    """`likeness` is (picks, pool), and -inf where two pictures are not alike."""
    grouped: list[Pick] = []
    firsts: list[int] = []  # the places of the picks that begin a group
    for place, index in enumerate(picks):
        first = next((first for first in firsts if likeness[first, index] > -np.inf), place)
        if first == place:
            firsts.append(place)
        grouped.append(Pick(index, picks[first]))
    best, nearest = likeness.max(axis=0), likeness.argmax(axis=0)
    best[picks] = -np.inf
    for index in np.argsort(-best, kind="stable")[: np.isfinite(best).sum()].tolist():
        grouped[nearest[index]].alike.append(index)
    return grouped

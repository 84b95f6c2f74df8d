"""How hard a lesson's classes are to tell apart, which decides where extra bytes are worth it."""

import math
from collections.abc import Sequence

import numpy as np

from fogsieve.numerics.arrays import Floats, squared_distances, unit

TRIED = 200  # pictures of each group
HARD = 0.2  # the error rate from which a lesson is hard
# A witness costs about 360 bytes and teaches nothing. Where classes are easily told apart, every
# one would be answered rightly, and say little. So their share follows the error rate.
WITNESSES_AN_ERROR = 0.15
MOST_WITNESS_SHARE = 0.1  # SEA discards few more than this
ENOUGH_WITNESSES = 200  # in a fleet: they measure its mean confidence to about 3 points


def witness_count(images: int, error_rate: float, classes: int) -> int:
    """For a group of this many images, in a fleet that will have this many classes."""
    share = min(WITNESSES_AN_ERROR * error_rate, MOST_WITNESS_SHARE)
    return min(int(share * images), math.ceil(ENOUGH_WITNESSES / classes))


def error_rate(keys: Sequence[str], groups: Sequence[Floats]) -> float:
    """The share of pictures that lie nearer to another class's mean than to their own group's.

    A lone class has no rival to be measured against, and is taken to be just hard.
    Left out of its group's mean, a picture lies n / (n − 1) times as far from it.
    """
    if len(set(keys)) == 1:
        return HARD
    samples = [unit(vectors[:: math.ceil(len(vectors) / TRIED)]) for vectors in groups]
    means, errors = np.stack([sample.mean(axis=0) for sample in samples]), []
    for index, sample in enumerate(samples):
        if (count := len(sample)) > 1:
            squares = squared_distances(sample, means)
            own = squares[:, index] * (count / (count - 1)) ** 2
            errors.extend(squares[:, np.array(keys) != keys[index]].min(axis=1) < own)
    return float(np.mean(errors)) if errors else 0.0

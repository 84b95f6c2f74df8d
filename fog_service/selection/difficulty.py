"""How much care a lesson is worth: more care sends more directions, and sends them more finely."""

from collections.abc import Sequence

import numpy as np

from fogsieve.numerics.arrays import Floats, squared_distances

HARD = 0.2  # the error rate from which a lesson is hard
FEW_CLASSES = 3


def care_for(classes: Sequence[int], groups: Sequence[Floats], are_few_shots: bool) -> float:
    """From 0 to 1, for a parcel of these groups, which are of these classes.

    A few classes that are hard to tell apart are often broad, and their looks blur unless they are
    told finely. A few shots are all that their classes have. One class alone has no rival to be
    measured against, and gets a little.
    """
    count = len(set(classes))
    if count == 1:
        return 1 / FEW_CLASSES
    if are_few_shots:
        return 1
    return min(FEW_CLASSES / count, 1) if _error_rate(classes, groups) >= HARD else 0


def _error_rate(classes: Sequence[int], groups: Sequence[Floats]) -> float:
    """The share of pictures that lie nearer to another class's mean than to their own group's.

    Left out of its group's mean, a picture lies n / (n − 1) times as far from it.
    """
    means, errors = np.stack([vectors.mean(axis=0) for vectors in groups]), []
    for index, vectors in enumerate(groups):
        if (count := len(vectors)) > 1:
            squares = squared_distances(vectors, means)
            own = squares[:, index] * (count / (count - 1)) ** 2
            errors.extend(squares[:, np.array(classes) != classes[index]].min(axis=1) < own)
    return float(np.mean(errors)) if errors else 0.0

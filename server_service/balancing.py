"""From stored groups to a training set whose classes are all one size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from imblearn.over_sampling import SMOTE

from fogsieve.arrays import Floats, Integers
from fogsieve.codecs import Retained
from fogsieve.profiles import Profile

NEIGHBOURS = 5


@dataclass(frozen=True, eq=False)
class Balanced:
    vectors: Floats  # (classes, size, d): each class's real vectors, then its synthetic ones
    real: Integers  # (classes,)

    def samples(self) -> tuple[Floats, Integers]:
        """The real vectors (n, d) and their classes (n,)."""
        labels, rows = np.nonzero(np.arange(self.vectors.shape[1]) < self.real[:, None])
        return self.vectors[labels, rows], labels


def balance(
    classes: Iterable[Sequence[Retained]], profile: Profile, rng: np.random.Generator
) -> Balanced:
    """Bound each class's pool, then bring every class up to the largest with SMOTE."""
    pools = []
    for groups in classes:
        vectors = np.concatenate([group.vectors for group in groups])
        pools.append(vectors[np.sort(rng.permutation(len(vectors))[: profile.pool])])
    real = np.array([len(pool) for pool in pools])
    return Balanced(np.stack([_grown(pool, real.max(), rng) for pool in pools]), real)


def _grown(pool: Floats, size: int, rng: np.random.Generator) -> Floats:
    if len(pool) in (1, size):
        return np.broadcast_to(pool, (size, pool.shape[1]))
    smote = SMOTE(
        sampling_strategy={0: int(size)},
        k_neighbors=min(NEIGHBOURS, len(pool) - 1),
        random_state=int(rng.integers(2**31)),
    )
    # One class at a time, so that each has its own k; SMOTE insists on a second, which it ignores.
    vectors, labels = smote.fit_resample(np.vstack([pool, pool[:1]]), [0] * len(pool) + [1])
    grown: Floats = vectors[np.asarray(labels) == 0]
    return grown

"""A training set whose classes are all one size, by SMOTE.

SMOTE makes a vector x + λ (z − x) from a real one x, one of its nearest neighbours z in the same
class, and λ drawn evenly from 0 to 1 (Chawla, Bowyer, Hall and Kegelmeyer, JAIR 16, 2002).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from imblearn.over_sampling import SMOTE
from threadpoolctl import threadpool_limits

from fogsieve.coding.parcels import Retained
from fogsieve.numerics.arrays import TINY, Floats, Integers
from fogsieve.numerics.pooling import pooled
from fogsieve.profiles import Profile
from server_service.learning.class_summary import summarised

NEIGHBOURS = 5  # imbalanced-learn's default
# Safeguards, set by judgement. The last two are shares of the class means' mean square.
MOST_EVIDENCE = 200  # images; so that one huge class does not speak for all
GUESSED_SPREAD = 0.5  # of classes of one image each, which show none
LEAST_SPREAD = 1e-3  # below this, differences come from a node's arithmetic and not its images


@dataclass(frozen=True, eq=False)
class Balanced:
    """All but `vectors` have one entry a class. Variances are means over the dimensions."""

    vectors: Floats  # (classes, size, d): each class's real vectors, then its synthetic ones
    real: Integers
    images: Integers
    means: Floats  # (classes, d), of the images
    spreads: Floats  # the images' variance, of which the vectors may show only a part
    noises: Floats  # the variance that coding added to the mean
    latest: Sequence[tuple[Floats, Integers]]  # its last groups' means and images, newest first

    @property
    def trust(self) -> Floats:
        """Each class's share in what all have in common. It sums to 1, or to 0 for lone images."""
        evidence = np.minimum(self.images - 1, MOST_EVIDENCE)
        trust: Floats = (evidence / max(evidence.sum(), 1)).astype(np.float32)
        return trust

    @property
    def spread(self) -> float:
        """The variance within a typical class. Lone images say nothing, so it is then a guess."""
        size = max(float(np.mean(self.means**2)), TINY)
        if self.images.max() == 1:
            return GUESSED_SPREAD * size
        unbiased = self.spreads * self.images / np.maximum(self.images - 1, 1)
        return max(float(self.trust @ unbiased), LEAST_SPREAD * size)

    def averaged(self, cells: int) -> "Balanced":
        """The same data with each map of cells averaged into one vector."""
        if cells == 1:
            return self
        vectors = pooled(self.vectors, cells, "mean")
        before, after = (float(v[:, :16].var(axis=1).mean()) for v in (self.vectors, vectors))
        return replace(
            self,
            vectors=vectors,
            means=pooled(self.means, cells, "mean"),
            spreads=self.spreads * (after / before if before else 1),
            noises=self.noises / cells,
        )

    def samples(self) -> tuple[Floats, Integers]:
        """The real vectors (n, d) and their classes (n,)."""
        labels, rows = np.nonzero(np.arange(self.vectors.shape[1]) < self.real[:, None])
        return self.vectors[labels, rows], labels


def balance(
    classes: Iterable[Sequence[Retained]], profile: Profile, rng: np.random.Generator
) -> Balanced:
    """Summarise each class's groups, oldest first, and bring every pool up to the largest."""
    # The matrices are small, and threads that wait for a core would cost more than they save.
    with threadpool_limits(1):
        summaries = [summarised(groups, profile, rng) for groups in classes]
        real = np.array([len(summary.pool) for summary in summaries])
        vectors = np.empty((len(summaries), real.max(), len(summaries[0].mean)), np.float32)
        for row, summary in zip(vectors, summaries, strict=True):
            row[:] = _grown(summary.pool, len(row), rng)
    return Balanced(
        vectors=vectors,
        real=real,
        images=np.array([summary.images for summary in summaries]),
        means=np.array([summary.mean for summary in summaries]),
        spreads=np.array([summary.spread for summary in summaries]),
        noises=np.array([summary.noise for summary in summaries]),
        latest=[summary.latest for summary in summaries],
    )


def _grown(pool: Floats, size: int, rng: np.random.Generator) -> Floats:
    """`pool`, followed by synthetic vectors up to `size`. A lone vector has no neighbour."""
    if len(pool) in (1, size):
        return pool
    smote = SMOTE(
        sampling_strategy={0: size},
        k_neighbors=min(NEIGHBOURS, len(pool) - 1),
        random_state=int(rng.integers(2**31)),
    )
    # One class at a time, so that each has its own k; SMOTE insists on a second, which it ignores.
    labels = (np.arange(len(pool) + 1) == len(pool)).astype(int)
    vectors, labels = smote.fit_resample(np.vstack([pool, pool[:1]]), labels)
    grown: Floats = vectors[labels == 0]
    return grown

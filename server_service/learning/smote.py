"""A training set whose classes are all one size: SMOTE grows the smaller ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from fogsieve.numerics.arrays import TINY, Floats, Integers
from fogsieve.numerics.pooling import pooled
from fogsieve.profiles import Profile
from server_service.learning.class_summary import ClassSummary

# A training set may always have this many vectors (85 MB), and under `lean` has no more, unless
# that leaves a class fewer than FEWEST. Chosen so that 1,000 classes train in a few seconds.
ROOM, FEWEST = 16_000, 4
# These two are shares of the class means' mean square.
GUESSED_SPREAD = 0.3  # of classes of one image each, which show none
LEAST_SPREAD = 1e-3  # below this, differences come from a node's arithmetic and not its images

# SMOTE takes milliseconds a class, so its vectors are kept for as long as their summary is. They
# follow from the summary and their number alone, so keeping them changes no head.
_kept: WeakKeyDictionary[ClassSummary, Floats] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Balanced:
    """Variances are means over the dimensions."""

    vectors: Floats  # (classes, size, d): each class's real vectors, then its synthetic ones
    real: Integers  # (classes,)
    # The rest have an entry for each row of the head: one a class, then any further looks.
    owners: Integers  # the index of the row's class
    images: Floats
    means: Floats  # (rows, d), of the images
    spreads: Floats  # the images' variance, of which the vectors may show only a part
    noises: Floats  # the variance that coding added to the mean

    @property
    def looks(self) -> tuple[int, ...]:
        return tuple(self.owners[len(self.real) :].tolist())

    @property
    def trust(self) -> Floats:
        """Each row's share in what all have in common. It sums to 1, or to 0 for lone images."""
        evidence = (self.images - 1).clip(0)
        trust: Floats = (evidence / max(evidence.sum(), 1)).astype(np.float32)
        return trust

    @property
    def spread(self) -> float:
        """The variance within a typical row. Lone images say nothing, so it is then a guess."""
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
    classes: Sequence[ClassSummary], profile: Profile, rng: np.random.Generator
) -> Balanced:
    """Bring every class to the size of the largest, or to as much of it as there is room for."""
    counts = np.array([len(each.offsets) for each in classes])
    room = ROOM if profile.trainer == "lean" else max(ROOM, 2 * counts.sum())
    size = min(counts.max(), max(room // len(classes), FEWEST))
    vectors = np.empty((len(classes), size, len(classes[0].mean)), np.float32)
    for row, each in zip(vectors, classes, strict=True):
        row[:] = each.mean + _resized_class(each, size, rng)
    return Balanced(
        vectors=vectors,
        real=np.minimum(counts, size),
        owners=np.arange(len(classes)),
        images=np.array([each.images for each in classes], float),
        means=np.array([each.mean for each in classes]),
        spreads=np.array([each.spread for each in classes]),
        noises=np.array([each.noise for each in classes]),
    )


def resized(pool: Floats, size: int, rng: np.random.Generator) -> Floats:
    """`size` of `pool`'s vectors, or all and then synthetic ones."""
    if len(pool) >= size:
        return pool[np.sort(rng.permutation(len(pool))[:size])].astype(np.float32)
    return np.vstack([pool, _further(pool, size - len(pool), seed=int(rng.integers(2**32)))])


def _resized_class(summary: ClassSummary, size: int, rng: np.random.Generator) -> Floats:
    """As `resized`, but SMOTE runs again only if the class or the size has changed."""
    missing = size - len(summary.offsets)
    if missing <= 0:
        _kept.pop(summary, None)
        return resized(summary.offsets, size, rng)
    if len(_kept.get(summary, ())) != missing:
        _kept[summary] = _further(summary.offsets, missing, seed=summary.images)
    return np.vstack([summary.offsets, _kept[summary]])


def _further(pool: Floats, count: int, seed: int) -> Floats:
    """`count` more vectors like `pool`'s. A lone one has no neighbour, and is repeated."""
    from server_service.learning.synthetic import synthetic_vectors  # slow to import

    if len(pool) == 1:
        return pool.astype(np.float32).repeat(count, axis=0)
    return synthetic_vectors(pool, count, seed)

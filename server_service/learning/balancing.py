"""From stored groups to a training set whose classes are all one size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from imblearn.over_sampling import SMOTE
from threadpoolctl import threadpool_limits

from fogsieve.coding.parcels import Retained
from fogsieve.numerics.arrays import TINY, Floats, Integers
from fogsieve.numerics.axes import sketched_axes, to_vectors
from fogsieve.numerics.pooling import pooled
from fogsieve.profiles import Profile

NEIGHBOURS = 5
LATEST = 16
SKETCHED = 2048  # the most vectors from which a pool is summarised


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
        evidence = np.minimum(self.images - 1, 200)
        trust: Floats = (evidence / max(evidence.sum(), 1)).astype(np.float32)
        return trust

    @property
    def spread(self) -> float:
        """The variance within a typical class. Lone images say nothing, so it is then a guess."""
        size = max(float(np.mean(self.means**2)), TINY)
        if self.images.max() == 1:
            return 0.5 * size
        unbiased = self.spreads * self.images / np.maximum(self.images - 1, 1)
        # Below this floor, differences come from a node's arithmetic rather than from its images.
        return max(float(self.trust @ unbiased), 1e-3 * size)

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
    """Bound each class's pool, then bring every class up to the largest with SMOTE.

    Each class is its groups, oldest first.
    """
    # The matrices are small, and threads that wait for a core would cost more than they save.
    with threadpool_limits(1):
        pools, latest, *facts = zip(
            *(_pool(groups, profile, rng) for groups in classes), strict=True
        )
        images, means, spreads, noises = map(np.array, facts)
        real = np.array([len(pool) for pool in pools])
        vectors = np.empty((len(pools), real.max(), pools[0].shape[1]), np.float32)
        for row, pool in zip(vectors, pools, strict=True):
            row[:] = _grown(pool, len(row), rng)
    return Balanced(vectors, real, images, means, spreads, noises, latest)


def _pool(
    groups: Sequence[Retained], profile: Profile, rng: np.random.Generator
) -> tuple[Floats, tuple[Floats, Integers], int, Floats, float, float]:
    """One class's pool, latest groups, images, mean, spread and noise."""
    vectors = np.concatenate([group.vectors for group in groups])
    counts = np.array([len(group.vectors) for group in groups])
    images = np.array([group.images for group in groups])
    shares = (images / images.sum()).astype(np.float32)
    means = np.stack([group.vectors.mean(axis=0) for group in groups])
    mean = shares @ means
    noises = np.array([group.noise for group in groups])
    within = np.array([g.spread if g.noise else g.vectors.var(axis=0).mean() for g in groups])
    between = np.maximum(np.mean((means - mean) ** 2, axis=1) - noises, 0)

    principal = profile.codec == "compact" and profile.coreset == "principal"
    if principal:
        # Offsets are scaled so that plain covariance weighs each group by its images. The mean of
        # n images strays only 1/n as far as one image, so a group sent as a mean is moved out.
        stretch = np.where(counts == 1, np.minimum(images, 1 + within / (between + TINY)), 1)
        scales = np.sqrt(stretch * shares * counts.sum() / counts).astype(np.float32)
        vectors = (vectors - mean) * np.repeat(scales, counts)[:, None]
        vectors += mean - vectors.mean(axis=0)
    most = SKETCHED if principal else profile.pool
    if len(vectors) > most:
        vectors = vectors[np.sort(rng.permutation(len(vectors))[:most])]
    if len(vectors) > profile.pool:
        vectors = to_vectors(mean, sketched_axes(vectors, profile.pool - 1, rng))
    latest = means[: -LATEST - 1 : -1].copy(), images[: -LATEST - 1 : -1]
    return vectors, latest, images.sum(), mean, shares @ (within + between), shares**2 @ noises


def _grown(pool: Floats, size: int, rng: np.random.Generator) -> Floats:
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

"""All that training needs to know of one class, made from its stored groups.

A variance here is a mean over the dimensions. Group g has n_g images, which are the share
p_g = n_g / Σ n of its class, and its vectors have the mean m_g.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fogsieve.coding.parcels import Retained
from fogsieve.numerics.arrays import TINY, Floats, Integers
from fogsieve.numerics.axes import sketched_axes, to_vectors
from fogsieve.profiles import Profile

# Both only bound the work; neither was tuned for accuracy.
LATEST_GROUPS = 16  # whose means are kept, to judge whether a new head mends recent lessons
MOST_SKETCHED = 2048  # vectors from which a pool is made


@dataclass(frozen=True, eq=False)
class ClassSummary:
    pool: Floats  # (n, d): at most `Profile.pool` vectors that stand for the class
    images: int
    mean: Floats  # (d,): m = Σ p_g m_g
    spread: float  # the images' variance: Σ p_g (variance within g + variance of m_g about m)
    noise: float  # the variance that coding added to m: Σ p_g² noise_g
    latest: tuple[Floats, Integers]  # the last groups' means and images, newest first


def summarised(
    groups: Sequence[Retained], profile: Profile, rng: np.random.Generator
) -> ClassSummary:
    """The summary of a class's groups, which are given oldest first."""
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
        # The mean of n images strays from m only 1/n as far as one image does, in variance. So a
        # group that came as its mean alone is moved out to where its images must have lain.
        stretch = np.where(counts == 1, np.minimum(images, 1 + within / (between + TINY)), 1)
        # Scaled by these, the vectors' plain covariance weighs each group by its images.
        scales = np.sqrt(stretch * shares * counts.sum() / counts).astype(np.float32)
        vectors = (vectors - mean) * np.repeat(scales, counts)[:, None]
        vectors += mean - vectors.mean(axis=0)
    most = MOST_SKETCHED if principal else profile.pool
    if len(vectors) > most:
        vectors = vectors[np.sort(rng.permutation(len(vectors))[:most])]
    if len(vectors) > profile.pool:
        vectors = to_vectors(mean, sketched_axes(vectors, profile.pool - 1, rng))
    newest_first = slice(None, -LATEST_GROUPS - 1, -1)
    return ClassSummary(
        pool=vectors,
        images=images.sum(),
        mean=mean,
        spread=shares @ (within + between),
        noise=shares**2 @ noises,
        latest=(means[newest_first].copy(), images[newest_first]),
    )

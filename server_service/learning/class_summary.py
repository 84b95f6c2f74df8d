"""All that training needs to know of one class, in a bounded size however much it was taught.

Summaries merge: that of a class's old summary and its new groups is nearly that of all its groups.
Part g has n_g images, which are the share p_g = n_g / Σ n of the class, and the mean m_g. A
variance here is a mean over the dimensions.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fogsieve.coding.groups import Retained
from fogsieve.numerics.arrays import TINY, Floats, Integers
from fogsieve.numerics.axes import principal_axes, to_vectors
from fogsieve.numerics.clusters import joined, member_shares
from fogsieve.numerics.pins import MOST_PINS
from fogsieve.profiles import Profile

LOOKS_KEPT = 48  # a few more than one group brings; not tuned
WAITING_VECTORS = 200  # parts are merged in batches of about this many, which is quickest
# Looks that cost less than this many spreads to join are one; two fair samples of a look cost 1.
SAME_LOOK = 1.4


@dataclass(frozen=True, eq=False)
class ClassSummary:
    """Offsets are from `mean`, and in 16 bits where the codec was lossy anyway."""

    images: int
    mean: Floats  # (d,): m = Σ p_g m_g
    spread: float  # the images' variance: Σ p_g (variance within g + variance of m_g about m)
    noise: float  # the variance that coding added to m: Σ p_g² noise_g
    offsets: Floats  # (n, d): of at most `Profile.pool` vectors that stand for the class
    look_images: Floats  # (looks,), which sum to `images`
    look_offsets: Floats  # (looks, d)
    # (looks,): the error of a look's mean, in spreads. That of a whole group of n images is 1 / n,
    # and its clusters have no more, since the basis that they are told in leaves the rest out.
    look_errors: Floats
    pins: Integers  # oldest first


def summarised(parts: Iterable[Retained | ClassSummary], profile: Profile) -> ClassSummary:
    """One summary of a class's groups and earlier summaries, which are given oldest first."""
    waiting: list[ClassSummary] = []
    vectors = 0
    for part in parts:
        waiting.append(_of_group(part) if isinstance(part, Retained) else part)
        vectors += len(waiting[-1].offsets)
        if fills_a_batch(vectors, profile):
            waiting = [_merged(waiting, profile)]
            vectors = len(waiting[0].offsets)
    if len(waiting) == 1 and vectors <= profile.pool:
        return waiting[0]
    return _merged(waiting, profile)


def fills_a_batch(vectors: int, profile: Profile) -> bool:
    """Whether parts with this many vectors are merged before any more are taken in."""
    return vectors > profile.pool + WAITING_VECTORS


def _of_group(group: Retained) -> ClassSummary:
    mean = group.vectors.mean(axis=0)
    offsets = group.vectors - mean
    if len(group.look_images):
        sizes, looks = group.look_images, group.look_offsets
    else:
        sizes, looks = np.ones(1, int), np.zeros_like(offsets[:1])
    kind = np.float16 if group.noise else np.float32
    return ClassSummary(
        images=group.images,
        mean=mean,
        spread=group.spread if group.noise else float(np.mean(offsets**2)),
        noise=group.noise,
        offsets=offsets.astype(kind),
        look_images=sizes * (group.images / sizes.sum()),
        look_offsets=looks.astype(kind),
        look_errors=np.full(len(sizes), 1 / group.images),
        pins=group.pins,
    )


def _merged(parts: Sequence[ClassSummary], profile: Profile) -> ClassSummary:
    images = np.array([part.images for part in parts])
    shares = images / images.sum()
    means = np.stack([part.mean for part in parts])
    mean = (shares @ means).astype(np.float32)
    noises = np.array([part.noise for part in parts])
    within = np.array([part.spread for part in parts])
    between = np.maximum(np.mean((means - mean) ** 2, axis=1) - noises, 0)
    spread = float(shares @ (within + between))

    def gathered(name: str) -> Floats:
        """The parts' offsets of one kind, moved to be from the new mean."""
        return np.concatenate([getattr(part, name) + (part.mean - mean) for part in parts])

    counts = np.array([len(part.offsets) for part in parts])
    rng = np.random.default_rng(images.sum())
    if profile.codec == "compact" and profile.coreset == "principal":
        # The mean of n images strays from m only 1/n as far as one image does, in variance. So a
        # group that came as its mean alone is moved out to where its images must have lain.
        stretch = np.where(counts == 1, np.minimum(images, 1 + within / (between + TINY)), 1)
        weights = np.repeat(stretch * shares / counts, counts)
        offsets = _with_their_covariance(gathered("offsets"), weights, profile.pool, rng)
    else:
        weights = np.repeat(shares / counts, counts)
        offsets = gathered("offsets")[_fair_sample(weights, profile.pool, rng)]
    sizes = np.concatenate([part.look_images for part in parts])
    looks = gathered("look_offsets")
    homes = joined(looks, sizes, LOOKS_KEPT, SAME_LOOK * spread * len(mean))
    members = member_shares(homes, sizes)
    kind = parts[-1].offsets.dtype
    return ClassSummary(
        images=int(images.sum()),
        mean=mean,
        spread=spread,
        noise=float(shares**2 @ noises),
        offsets=offsets.astype(kind),
        look_images=np.bincount(homes, sizes).astype(float),
        look_offsets=(members @ looks).astype(kind),
        look_errors=members**2 @ np.concatenate([part.look_errors for part in parts]),
        pins=np.concatenate([part.pins for part in parts])[-MOST_PINS:],
    )


def _with_their_covariance(
    offsets: Floats, weights: Floats, most: int, rng: np.random.Generator
) -> Floats:
    """At most `most` offsets whose plain covariance is, or leads, Σ weight · o oᵀ."""
    offsets *= np.sqrt(weights * len(offsets)).astype(np.float32)[:, None]
    offsets -= offsets.mean(axis=0)
    if len(offsets) <= most:
        return offsets
    return to_vectors(np.zeros_like(offsets[0]), principal_axes(offsets, most - 1, rng))


def _fair_sample(weights: Floats, most: int, rng: np.random.Generator) -> Integers:
    """All indices, or else at most `most`, each with a chance in proportion to its weight."""
    if len(weights) <= most:
        return np.arange(len(weights))
    order = rng.permutation(len(weights))
    # Systematic sampling: lay the weights end to end, and take those under evenly spaced marks.
    marks = (np.arange(most) + rng.random()) * (weights.sum() / most)
    return np.unique(order[np.searchsorted(np.cumsum(weights[order]), marks)])

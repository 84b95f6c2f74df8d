"""Giving a class several rows in the head, where it holds quite different things.

Nodes describe the clusters in every class. Most are mere variation, which one row serves best. A
cluster earns a row of its own when it lies further from its class's mean than classes lie apart.
"""

from collections.abc import Sequence

import numpy as np

from fogsieve.numerics.arrays import Flags, Floats, Integers, squared_distances
from fogsieve.numerics.clusters import member_shares
from server_service.learning.class_summary import ClassSummary
from server_service.learning.smote import Balanced, resized

# A look's squared distance from its class's mean must pass this many scatters of the classes'
# means. A node's clusters were picked for straying, and must pass twice as many.
OUTLYING = 1.1
LUCK = 2.5  # a mean of n images strays by spread / n, in squares; this many times that is excused
FEWEST_IMAGES = 5
# A cluster this much nearer to another class's mean, in squares, is that class wrongly labelled.
MISLABELLED = 0.15
MOST_FURTHER_ROWS = 256  # in a head, to bound its bytes and its training


def with_looks(
    data: Balanced, classes: Sequence[ClassSummary], rng: np.random.Generator
) -> Balanced:
    """`data` with a row for each outlying look, and one for the rest of each class.

    The vectors of a class that is split show only how its images vary within their looks.
    """
    scatter = float(data.means.var(axis=0, ddof=1).mean()) if len(classes) > 1 else 0.0
    split, room = {}, MOST_FURTHER_ROWS
    for index in np.argsort(-data.spreads, kind="stable").tolist():  # the broadest first
        outlying = _outlying(classes[index], scatter, room)
        if outlying.any() and len(classes) > 1:
            offsets = classes[index].look_offsets[outlying].astype(np.float32)
            outlying[outlying] = ~_are_other_classes(offsets, index, data.means)
        if outlying.any():
            split[index] = _rows(classes[index], outlying)
            room -= int(split[index].max())
    if not split:
        return data

    vectors = data.vectors.copy()
    owners = np.array([*data.owners, *(i for i in sorted(split) for _ in range(split[i].max()))])
    images, means = data.images[owners], data.means[owners]
    spreads, noises = data.spreads[owners], data.noises[owners]
    for index, homes in split.items():
        summary, rows = classes[index], owners == index
        members = member_shares(homes, summary.look_images)
        sizes = np.bincount(homes, summary.look_images)
        offsets = members @ summary.look_offsets.astype(np.float32)
        images[rows], means[rows] = sizes, summary.mean + offsets
        between = np.sqrt(sizes / sizes.sum()).astype(np.float32)[:, None] * offsets
        spreads[rows] = max(summary.spread - np.sum(between**2) / offsets.shape[1], 0)
        # A look that came as a small group has the error of its own few images, not its class's.
        further_errors = members**2 @ summary.look_errors - 1 / summary.images
        noises[rows] += spreads[rows] * further_errors.clip(0)
        within = _less_between(summary.offsets.astype(np.float32), between)
        vectors[index] = means[index] + resized(within, vectors.shape[1], rng)
    return Balanced(vectors, data.real, owners, images, means, spreads, noises)


def _outlying(summary: ClassSummary, scatter: float, most: int) -> Flags:
    """Which of a class's looks earn rows: the `most` that matter most, if there are more."""
    sizes = summary.look_images
    outlying = (sizes >= FEWEST_IMAGES) & (summary.images - sizes >= FEWEST_IMAGES)
    offsets = summary.look_offsets[outlying].astype(np.float32)
    squares = np.zeros(len(sizes))
    # From the mean of the class's other images, which lies on the far side of the mean of all.
    squares[outlying] = np.mean(offsets**2, axis=1) / (1 - sizes[outlying] / summary.images) ** 2
    is_cluster = summary.look_errors * sizes < 0.9  # and no whole lesson, whose error is 1 / n
    bar = np.where(is_cluster, 2, 1) * OUTLYING * scatter + LUCK * summary.spread / sizes
    outlying &= squares > bar
    outlying[np.argsort(-squares * sizes * outlying)[most:]] = False
    return outlying


def _are_other_classes(offsets: Floats, index: int, means: Floats) -> Flags:
    """Which of a class's looks lie at another class's mean, as a batch of wrong labels would."""
    distances = squared_distances(means[index] + offsets, means)
    distances[:, index] = np.inf
    return np.asarray(distances.min(axis=1) <= MISLABELLED * np.square(offsets).sum(axis=1))


def _rows(summary: ClassSummary, outlying: Flags) -> Integers:
    """The row of each of a class's looks: one for each that is outlying, after one for the rest."""
    rows: Integers = np.where(outlying, np.cumsum(outlying), 0)
    if summary.look_images[~outlying].sum() < FEWEST_IMAGES:  # too few for a row of their own
        return (rows - 1).clip(0)
    return rows


def _less_between(offsets: Floats, between: Floats) -> Floats:
    """Offsets whose covariance is that of `offsets` less betweenᵀ between, and never negative.

    With O the offsets over √n, and P the least-squares solution of P O = between, the covariance
    left is Oᵀ (I − PᵀP) O. So O is multiplied by the square root of I − PᵀP.
    """
    scaled = offsets / len(offsets) ** 0.5
    inverse = np.linalg.pinv((scaled @ scaled.T).astype(float), rtol=1e-5, hermitian=True)
    _, lengths, directions = np.linalg.svd(between @ scaled.T @ inverse, full_matrices=False)
    removed = 1 - np.sqrt(1 - lengths.clip(0, 1) ** 2)
    within: Floats = offsets - (directions.T * removed) @ (directions @ offsets)
    return within.astype(np.float32)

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

# Chosen on validation images of ten sets, as they are and with their classes merged.
OUTLYING = 1.2  # a look's squared distance from its class's mean, in scatters of the classes' means
# The mean of n images strays by spread / n, in squares. Clusters are picked for straying, so they
# count only from this many times that.
LUCK = 4.5
BROAD = 5  # a class is broad if its outlying looks scatter this many times as far as the classes
FEWEST_IMAGES = 5
# A cluster this much nearer to another class's mean, in squares, is that class wrongly labelled.
MISLABELLED = 0.15
# An untested look must lie this far out, in the nearest classes' variances along its direction.
# Otherwise it may follow the lighting, and would take their images in that light.
UNSHARED, NEAREST_CLASSES = 14, 8
MOST_FURTHER_ROWS = 256  # in a head, to bound its bytes and its training


def with_looks(
    data: Balanced, classes: Sequence[ClassSummary], tested: bool, rng: np.random.Generator
) -> Balanced | None:
    """`data` with a row for each outlying look and one for the rest of each class, if any differ.

    The vectors of a class that is split show only how its images vary within their looks.
    `tested` says that witnesses will judge the result, so all of a broad class's looks are tried.
    """
    scatter = float(data.means.var(axis=0, ddof=1).mean()) if len(classes) > 1 else 0.0
    split, room = {}, MOST_FURTHER_ROWS
    for index in np.argsort(-data.spreads, kind="stable").tolist():  # the broadest first
        outlying = _outlying(classes[index], scatter, room)
        if outlying.any() and len(classes) > 1:
            offsets = classes[index].look_offsets[outlying].astype(np.float32)
            shares = classes[index].look_images[outlying] / classes[index].images
            is_broad = shares @ np.mean(offsets**2, axis=1) > BROAD * scatter
            outlying[outlying] = _unlike_other_classes(offsets, index, data, tested and is_broad)
        if outlying.any():
            split[index] = _rows(classes[index], outlying)
            room -= int(split[index].max())
    if not split:
        return None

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
    chance = summary.spread / sizes
    outlying &= (squares > LUCK * chance) & (squares - chance > OUTLYING * scatter)
    outlying[np.argsort(-squares * sizes * outlying)[most:]] = False
    return outlying


def _unlike_other_classes(offsets: Floats, index: int, data: Balanced, tested: bool) -> Flags:
    """Which of these looks are neither another class, nor a way in which the others vary too."""
    squares = np.square(offsets).sum(axis=1)
    distances = squared_distances(data.means[index] + offsets, data.means)
    others = np.argsort(np.delete(distances.min(axis=0), index))[:NEAREST_CLASSES]
    others += others >= index
    unlike: Flags = distances[:, others].min(axis=1) > MISLABELLED * squares
    if not tested:
        moves = (data.vectors[others] - data.means[others, None]) @ offsets.T
        unlike &= squares**2 > UNSHARED * np.mean(moves**2, axis=(0, 1))
    return unlike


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

"""The `principal` coreset: a parcel's shared basis, and each group's looks and axes within it.

A class such as "animal" holds quite different things. The node cannot know whether telling them
apart will help, since that depends on the other classes. It describes them, and the server decides.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fogsieve.coding.shapes import MOST_LOOKS, Shape
from fogsieve.numerics.arrays import TINY, Floats, Integers, unit
from fogsieve.numerics.axes import principal_axes
from fogsieve.numerics.clusters import cluster_means, k_means

# All chosen on validation images; those for looks, with each set's classes merged into three.
IMAGES_A_LOOK = 16
AXES_A_LOOK = 4  # clusters are sought along a group's leading axes, this many for each
BASIS_SHARE = 0.33  # of the groups' rows: about as accurate as all their own axes were
BASIS_ROOT = 6.5  # or this × √rows, if that is fewer: a large parcel's further axes add little
# Looks blur unless the basis has several axes for each. That is paid for in full among FEW_CLASSES,
# and less among more, whose classes are seldom broad.
BASIS_A_LOOK, MOST_BASIS_FOR_LOOKS, FEW_CLASSES = 4, 400, 3
# A lone group sends all its axes if it varies in FEW_WAYS. Products on a shelf vary in about 22,
# and gain a point or two from them; cifar100's classes vary in 60, and gain little.
FEW_WAYS, LEAST_LONE_SHARE = 19, 0.2


def care_for_looks(classes: int) -> float:
    """From 1 down towards 0, in a fleet of this many classes."""
    return min(FEW_CLASSES / classes, 1)


def basis_size(rows: int, looks: int, classes: int, keep: float) -> int:
    """For a parcel whose groups have these rows and looks in all, in a fleet of `classes`."""
    usual = min(BASIS_SHARE * rows, BASIS_ROOT * rows**0.5)
    for_looks = min(BASIS_A_LOOK * looks * care_for_looks(classes), MOST_BASIS_FOR_LOOKS)
    return min(math.ceil(max(usual, for_looks, keep**2 * rows)), rows)


def lone_basis_size(offsets: Floats, rows: int) -> int:
    """For a parcel of one small group: the more its pictures vary alike, the more axes it sends.

    Where n pictures vary in k ways, the eigenvalues λ of their covariance have about
    (n − 1) Σλ² / (Σλ)² = 1 + n / k. With a large k, their axes say little of the next picture.
    """
    gram = (offsets @ offsets.T).astype(float)
    unevenness = (len(gram) - 1) * np.sum(gram**2) / (np.trace(gram) ** 2 + TINY) - 1
    share = (FEW_WAYS * max(unevenness, 0) / len(gram)) ** 2
    return math.ceil(rows * min(max(share, LEAST_LONE_SHARE), 1))


def shared_basis(
    offsets: Iterable[Floats], images: Sequence[int], count: int, rng: np.random.Generator
) -> Floats:
    """The leading axes of all the groups' offsets, with each group weighed by its images."""
    pairs = zip(offsets, images, strict=True)
    everything = np.vstack([own * math.sqrt(total / len(own)) for own, total in pairs])
    everything *= math.sqrt(len(everything) / sum(images))
    return principal_axes(everything, count, rng)


def look_count(images: int, rows: int) -> int:
    """For a group that may have this many looks and axes together: none, or two and more."""
    count = min(images // IMAGES_A_LOOK, MOST_LOOKS, rows // 2)
    return count if count > 1 else 0


def shape_of(
    offsets: Floats, count: int, rows: int, basis: Floats, rng: np.random.Generator
) -> Shape:
    """A group's offsets (n, d) from its mean, as `count` looks and axes: at most `rows` in all."""
    directions = unit(basis)
    points = offsets @ directions.T
    sizes: Integers = np.zeros(0, np.int32)
    means: Floats = points[:0]
    if count:
        leading = unit(principal_axes(points, AXES_A_LOOK * count, rng))
        looks = k_means(points @ leading.T, count, rng)
        sizes, means = np.bincount(looks), cluster_means(points, looks)
        points -= means[looks]
    axes = principal_axes(points, min(rows - len(sizes), len(basis)), rng)
    return Shape(sizes, means @ directions, axes @ directions)

"""The `principal` coreset: a parcel's new directions, its basis, and each group's looks and axes.

A class such as "animal" holds quite different things. The node cannot know whether telling them
apart will help, since that depends on the other classes. It describes them, and the server decides.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fogsieve.coding.directions import MOST_DIRECTIONS, Directions
from fogsieve.coding.parcels import Axes, SharedBasis, direction_codes
from fogsieve.coding.shapes import MOST_LOOKS, Shape
from fogsieve.numerics.arrays import Floats, Integers, unit
from fogsieve.numerics.axes import principal_axes
from fogsieve.numerics.clusters import cluster_means, k_means

NEW_SHARE = 0.28  # new directions, as a share of the groups' rows, at the least
FAINT = 0.25  # of the variance that chance alone gives a direction; one with less is not sent
# The step of new directions is the finer of these: in root mean squares of the shortest new axis,
# which so gets about a bit a value, and in standard errors.
DIRECTION_STEP, COARSEST_DIRECTION_STEP = 2.0, 2.8
BASIS_AXES = 1.5  # for each direction that the parcel may add
BASIS_BAR = 1.0  # an axis of the basis holds more variance than this, where the average is 1
BASIS_STEP = 3.8  # in standard errors
IMAGES_A_LOOK = 19


@dataclass(frozen=True, eq=False)
class Cloud:
    """How one group's images lie about their mean."""

    # (n, d): of the selector's survivors, in the group's deviations. Each call makes them anew.
    offsets: Callable[[], Floats]
    images: int  # that they stand for
    rows: int  # the most looks and axes that may describe them

    @property
    def looks(self) -> int:
        """The most clusters that it is split into: none, or two and more."""
        count = min(self.images // IMAGES_A_LOOK, MOST_LOOKS, self.rows // 2)
        return count if count > 1 else 0


@dataclass(frozen=True)
class Effort:
    keep: float  # the profile's
    care: float  # the lesson's; see difficulty.py

    @property
    def share(self) -> float:
        """The new directions that a parcel may add, for each of its groups' rows."""
        return max(NEW_SHARE + (1 - NEW_SHARE) * self.care, self.keep)

    @property
    def carefulness(self) -> float:
        return 1 + self.care / 2

    @property
    def fineness(self) -> float:
        """What steps in standard errors are divided by: near 1 as a rule, 4 if all is kept."""
        return (1 + 3 * self.keep**2) * self.carefulness

    def worthwhile(self, axes: Floats, variance: float) -> Floats:
        """The axes that hold more than this variance. More effort lowers that bar."""
        bar = variance * (1 - self.keep) / self.carefulness**2
        longer: Floats = axes[np.square(axes).sum(axis=1) > max(bar, 1e-4)]  # above rounding error
        return longer


def described(
    clouds: Sequence[Cloud], known: Directions, effort: Effort, rng: np.random.Generator
) -> SharedBasis:
    """A parcel's groups, told along the `known` directions and some new ones."""
    if len(known.rows) == MOST_DIRECTIONS:  # begin again, since new scenes need new directions
        known = Directions.none(known.rows.shape[1])
    images, rows = [cloud.images for cloud in clouds], sum(cloud.rows for cloud in clouds)
    freedom, count = max(sum(images) - len(images), 1), math.ceil(effort.share * rows)

    new = principal_axes(_pooled(clouds, known.beyond), min(count, known.room), rng)
    # Among n points of pure noise in d dimensions, the longest axis has about this variance
    # (Marchenko and Pastur). So a node adds fewer directions as it comes to know its pictures.
    chance = (1 + (new.shape[1] / freedom) ** 0.5) ** 2
    new = effort.worthwhile(new, FAINT * chance)
    shortest = float(np.square(new).mean(axis=1).min(initial=1)) ** 0.5
    error = freedom**-0.5 / effort.fineness
    step = min(DIRECTION_STEP * shortest / effort.carefulness, COARSEST_DIRECTION_STEP * error)
    codes = direction_codes(Axes(new, step), known)
    directions = known.extended(codes)

    most = min(math.ceil(BASIS_AXES * count), rows, len(directions.rows))
    basis = principal_axes(_pooled(clouds, directions.along), most, rng)
    basis = effort.worthwhile(basis, BASIS_BAR) @ directions.rows
    shapes = [_shape(cloud, basis, rng) for cloud in clouds]
    return SharedBasis(
        known.tag, codes, directions, Axes(basis, BASIS_STEP * error), shapes, images
    )


def _pooled(clouds: Sequence[Cloud], part: Callable[[Floats], Floats]) -> Floats:
    """That part of all the offsets, scaled so that each group counts by its images."""
    parts = [part(cloud.offsets()) for cloud in clouds]
    scale = sum(map(len, parts)) / sum(cloud.images for cloud in clouds)
    for own, cloud in zip(parts, clouds, strict=True):
        own *= math.sqrt(scale * cloud.images / len(own))
    return np.vstack(parts)


def _shape(cloud: Cloud, basis: Floats, rng: np.random.Generator) -> Shape:
    """The group's clusters, if it is large enough for two, and its axes about them."""
    directions = unit(basis)
    points = cloud.offsets() @ directions.T
    sizes: Integers = np.zeros(0, np.int32)
    means: Floats = points[:0]
    if cloud.looks and len(basis):
        looks = k_means(points, cloud.looks, rng)
        sizes, means = np.bincount(looks), cluster_means(points, looks)
        points -= means[looks]
    axes = principal_axes(points, min(cloud.rows - len(sizes), len(basis)), rng)
    return Shape(sizes, means @ directions, axes @ directions)

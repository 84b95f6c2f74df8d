"""The shapes of a parcel's groups, told in terms of one basis that they share.

Classes vary in much the same ways (light, angle, background), so most of their own axes would
repeat each other. The basis B (K, d) holds the leading axes of all the parcel's images, each taken
from its group's mean and in its group's deviations. A place is a row of K multiples of those axes.
Over all the images, places have the covariance I.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fogsieve.coding.entropy import Reader, Writer
from fogsieve.numerics.arrays import TINY, Floats, Integers

MOST_LOOKS = 40  # in a group
# Chosen on validation images, like the codec's other steps.
LOOK_STEP = 0.17  # of a look's place
AXES_STEP = 2.0  # in root mean squares of the places of all the groups' axes: about 1.2 bits each


@dataclass(frozen=True, eq=False)
class Shape:
    """How one group's images lie about their mean, in its deviations."""

    look_images: Integers  # (looks,): the sizes of its clusters; none if it is all one
    look_offsets: Floats  # (looks, d): their means
    axes: Floats  # (k, d): of the images about their looks' means

    @property
    def all_axes(self) -> Floats:
        """(k + looks, d): of the images about the group's mean."""
        return np.vstack([self.axes, _weighed(self.look_offsets, self.look_images)])


def write_shapes(
    out: Writer, shapes: Sequence[Shape], images: Sequence[int], basis: Floats
) -> None:
    for shape in shapes:
        out.count(len(shape.look_images))
        for size in shape.look_images.tolist():
            out.count(size)
    looks = _places(np.vstack([shape.look_offsets for shape in shapes]), basis)
    out.integers(np.rint(looks / LOOK_STEP).astype(np.int32))
    weighed = [shape.axes * count**0.5 for shape, count in zip(shapes, images, strict=True)]
    axes = _places(np.vstack(weighed), basis)
    step = AXES_STEP * float(np.square(axes).sum() / max(axes.size, 1)) ** 0.5
    out.integers(np.rint(axes / (step + TINY)).astype(np.int32))


def read_shapes(
    source: Reader, rows: Integers, images: Sequence[int], basis: Floats
) -> list[Shape]:
    """`rows` counts each group's axes and looks together."""
    sizes = []
    for most_looks, most_images in zip(rows.clip(0, MOST_LOOKS).tolist(), images, strict=True):
        own = [source.count(most_images) for _ in range(source.count(most_looks))]
        source.require(all(own), "a look is empty")
        sizes.append(np.array(own, np.int32))
    look_counts = np.array([len(own) for own in sizes])
    looks = source.integers(look_counts.sum(), len(basis)).astype(np.float32) * LOOK_STEP
    codes = source.integers((rows - look_counts).sum(), len(basis))

    own_looks = np.split(looks, np.cumsum(look_counts)[:-1])
    weights = np.sqrt(np.array(images, np.float32) / sum(images))
    between = [w * _weighed(own, n) for w, own, n in zip(weights, own_looks, sizes, strict=True)]
    axes = _making_up(codes, np.vstack(between)) @ basis
    own_axes = np.split(axes, np.cumsum(rows - look_counts)[:-1])
    return [
        Shape(sizes[n], own_looks[n] @ basis, own_axes[n] / weights[n]) for n in range(len(images))
    ]


def _making_up(codes: Integers, between: Floats) -> Floats:
    """Places A that resemble `codes`, and have exactly AᵀA = I − betweenᵀ between.

    So whatever rounding did to one group's covariance, the groups' mean covariance is right, and
    that is what training relies on most. With codes = U S Vᵀ, the nearest matrix with orthonormal
    columns is U Vᵀ, and A is that times the square root of what the looks leave.
    """
    left, lengths, right = np.linalg.svd(codes.astype(np.float32), full_matrices=False)
    orthonormal = (left * (lengths > 1e-3)) @ right
    _, lengths, directions = np.linalg.svd(between, full_matrices=False)
    removed = 1 - np.sqrt(1 - lengths.clip(0, 1) ** 2)
    places: Floats = orthonormal - (orthonormal @ directions.T * removed) @ directions
    return places


def _places(offsets: Floats, basis: Floats) -> Floats:
    squares = np.square(basis).sum(axis=1)
    # Identical pictures give axes of no length, along which a place means nothing.
    real = squares > 1e-6 * squares.max(initial=0) + TINY
    places: Floats = offsets @ basis.T / np.where(real, squares, np.inf)
    return places


def _weighed(looks: Floats, images: Integers) -> Floats:
    """The axes of the scatter between looks."""
    axes: Floats = looks * np.sqrt(images / max(images.sum(), 1), dtype=np.float32)[:, None]
    return axes

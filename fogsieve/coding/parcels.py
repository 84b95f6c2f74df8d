"""A parcel's vectors as bytes. A payload names its codec.

A compact payload holds, in order: each group's count of vectors, the rotation's seed, the spreads,
the means, the groups' axes, and last, if there are any, pins. The axes come in one of three ways:
each group's own; as shapes within a basis that is told along the node's directions; or, from nodes
of version 0.2.0, as shapes within a basis that is sent whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fogsieve import limits
from fogsieve.coding.directions import MOST_DIRECTIONS, Directions, UnknownDirectionsError
from fogsieve.coding.entropy import Reader, Writer
from fogsieve.coding.groups import Retained as Retained
from fogsieve.coding.pins import read_pins, write_pins
from fogsieve.coding.shapes import Shape, read_shapes, write_shapes
from fogsieve.numerics.arrays import Floats, Integers
from fogsieve.numerics.axes import to_vectors
from fogsieve.numerics.pins import NO_PINS
from fogsieve.numerics.rotation import rotated, unrotated

_FLOAT32, _OWN_AXES, _WHOLE_BASIS, _DIRECTED_BASIS = range(4)
_LARGEST = 1e4  # far above any feature, and safe to square, sum and store in 16 bits
_MOST_VALUES = limits.PARCEL_BYTES  # a few bytes of zeros can decode to this many
_SCALES = (2 ** (np.arange(256) / 8 - 28)).astype(np.float32)  # a scale travels as one byte
_DEAD_ZONE = 0.1  # in steps: axes round towards zero, which saves more bits than it adds error
_SEEDS = 2**14
_LEAST_DEVIATION = 1e-4  # identical images have none, but their shape is measured in it


@dataclass(frozen=True, eq=False)
class Sketch:
    """What the compact codec takes of every group."""

    mean: Floats  # (d,)
    spread: float
    mean_step: float
    pins: Integers = field(default_factory=lambda: NO_PINS)


@dataclass(frozen=True, eq=False)
class Axes:
    rows: Floats  # (k, d); see fogsieve.numerics.axes
    step: float


@dataclass(frozen=True, eq=False)
class SharedBasis:
    """See fogsieve.coding.shapes. The basis has no more axes than the shapes have rows."""

    builds_on: int  # the tag of the directions that were sent before, or 0 to begin again
    new: Integers  # the codes of further ones
    directions: Directions  # all of them
    basis: Axes  # it lies within all those directions
    shapes: Sequence[Shape]
    images: Sequence[int]


class Decoded(NamedTuple):
    groups: list[Retained]
    directions: Directions | None  # the node's, from now on; None if they stay as they were


def direction_codes(axes: Axes, known: Directions) -> Integers:
    """Axes as the codes of directions that follow the known ones."""
    return _quantised(rotated(axes.rows, known.tag), axes.step, _DEAD_ZONE)


def deviation(spread: float) -> float:
    """The unit of a group's shape: √spread, as it arrives."""
    return max(float(_SCALES[_nearest_scales(np.sqrt([spread]))[0]]), _LEAST_DEVIATION)


def encode_float32(groups: Sequence[Floats]) -> bytes:
    out = Writer()
    out.count(_FLOAT32)
    for vectors in groups:
        out.count(len(vectors))
    for vectors in groups:
        out.floats(vectors)
    return bytes(out.data)


def encode_compact(
    sketches: Sequence[Sketch], axes: Sequence[Axes] | SharedBasis, seed: int
) -> bytes:
    """Rotate, round and entropy-code. A new seed each time keeps errors from lining up."""
    out, seed = Writer(), seed % _SEEDS
    out.count(_DIRECTED_BASIS if isinstance(axes, SharedBasis) else _OWN_AXES)
    for count in vector_counts(axes):
        out.count(count)
    out.count(seed)
    _write_scales(out, np.sqrt([sketch.spread for sketch in sketches]))
    _write_means(out, sketches, seed)
    if isinstance(axes, SharedBasis):
        _write_basis(out, axes)
        write_shapes(out, axes.shapes, axes.images, axes.basis.rows)
    else:
        _write_axes(out, axes, seed)
    if any(len(sketch.pins) for sketch in sketches):
        out.integers(np.array([(0, len(sketch.pins)) for sketch in sketches]))  # see `_with_pins`
        write_pins(out, np.vstack([sketch.pins for sketch in sketches]))
    return bytes(out.data)


def vector_counts(axes: Sequence[Axes] | SharedBasis) -> list[int]:
    """How many vectors each group decodes to."""
    if isinstance(axes, SharedBasis):
        return [len(shape.axes) + len(shape.look_images) + 1 for shape in axes.shapes]
    return [len(own.rows) + 1 for own in axes]


def _write_means(out: Writer, sketches: Sequence[Sketch], seed: int) -> None:
    """The parcel's centre, and each mean from it."""
    means = rotated(np.stack([sketch.mean for sketch in sketches]), seed)
    steps = np.array([sketch.mean_step for sketch in sketches])
    centre = means.mean(axis=0, keepdims=True) * (len(means) > 2)  # with fewer it saves nothing
    centre_step = _write_scales(out, np.array([max((means - centre).std(), steps.min())]))
    centre_codes = _quantised(centre, centre_step[0])
    out.integers(centre_codes)
    steps = _write_scales(out, steps)[:, None]
    out.integers(_quantised(means - centre_codes * centre_step, steps))


def _write_axes(out: Writer, sets: Sequence[Axes], seed: int) -> None:
    rows = rotated(np.vstack([axes.rows for axes in sets]), seed)
    steps = np.repeat([axes.step for axes in sets], [len(axes.rows) for axes in sets])
    codes = _quantised(rows, steps[:, None].astype(np.float32), _DEAD_ZONE)
    # Least squares: an axis that is mostly rounding error comes out short, and counts little.
    _write_scales(out, (rows * codes).sum(axis=1) / np.square(codes, dtype=float).sum(1).clip(1))
    out.integers(codes)


def _write_basis(out: Writer, shared: SharedBasis) -> None:
    for count in (shared.builds_on, len(shared.new), len(shared.basis.rows)):
        out.count(count)
    out.integers(shared.new)
    (step,) = _write_scales(out, np.array([shared.basis.step]))
    out.integers(_quantised(shared.directions.along(shared.basis.rows), step, _DEAD_ZONE))


def decode(
    payload: bytes, images: Sequence[int], dimensions: int, known: Directions | None = None
) -> Decoded:
    """A parcel's groups, given how many images each stands for, and its node's directions."""
    source = Reader(payload, "the parcel")
    source.require(
        images and 0 < min(images) <= max(images) <= limits.GROUP_IMAGES,
        f"a group must stand for 1 to {limits.GROUP_IMAGES} images",
    )
    source.require(sum(images) <= limits.PARCEL_IMAGES, "it stands for too many images")
    source.require(0 < sum(images) * dimensions <= _MOST_VALUES, "its dimensions are out of range")
    codec = source.count(_DIRECTED_BASIS)
    counts = [source.count(most) for most in images]
    source.require(all(counts), "a group is empty")
    if codec == _FLOAT32:
        pairs = zip(counts, images, strict=True)
        decoded = Decoded([Retained(source.floats(n, dimensions), of) for n, of in pairs], None)
    else:
        decoded = _decode_compact(source, codec, np.array(counts) - 1, images, dimensions, known)
    source.finish()
    for group in decoded.groups:
        for values in (group.vectors, group.look_offsets):
            source.require((np.abs(values) <= _LARGEST).all(), "a value is too large")
    return decoded


def _decode_compact(
    source: Reader,
    codec: int,
    rows: Integers,
    images: Sequence[int],
    dimensions: int,
    known: Directions | None,
) -> Decoded:
    seed = source.count(_SEEDS)
    spreads = (_read_scales(source, len(images)) ** 2).tolist()
    centre = _read_scales(source, 1) * source.integers(1, dimensions)
    steps = _read_scales(source, len(images))
    means = (centre + steps[:, None] * source.integers(len(images), dimensions)).astype(np.float32)
    means, noises = unrotated(means, seed), (steps**2 / 12).tolist()

    def axes(count: int) -> Floats:
        scales = _read_scales(source, count)[:, None]
        return unrotated(source.integers(count, dimensions).astype(np.float32) * scales, seed)

    def group(n: int, own_axes: Floats, *looks: NDArray[Any]) -> Retained:
        return Retained(to_vectors(means[n], own_axes), images[n], spreads[n], noises[n], *looks)

    directions, most = None, min(rows.sum(), dimensions, MOST_DIRECTIONS)
    if codec == _OWN_AXES:
        groups = [group(n, own) for n, own in enumerate(_shared_out(axes(rows.sum()), rows))]
    else:
        if codec == _WHOLE_BASIS:
            basis = axes(source.count(most))
        else:
            basis, directions = _read_basis(source, most, dimensions, known)
        groups = []
        for n, shape in enumerate(read_shapes(source, rows, images, basis)):
            unit = deviation(spreads[n])
            groups.append(
                group(n, unit * shape.all_axes, shape.look_images, unit * shape.look_offsets)
            )
    return Decoded(_with_pins(source, groups, dimensions) if source.left else groups, directions)


def _read_basis(
    source: Reader, most: int, dimensions: int, known: Directions | None
) -> tuple[Floats, Directions | None]:
    """A basis of at most `most` axes, and the node's directions if they have changed."""
    if not (tag := source.count(2**32)):
        known = Directions.none(dimensions)
    elif known is None or (known.tag, known.rows.shape[1]) != (tag, dimensions):
        raise UnknownDirectionsError
    new = source.count(known.room)
    count = source.count(most)
    directions = known.extended(source.integers(new, dimensions))
    step = _read_scales(source, 1)
    places = step * source.integers(count, len(directions.rows)).astype(np.float32)
    return places @ directions.rows, directions if new else None


def _with_pins(source: Reader, groups: list[Retained], dimensions: int) -> list[Retained]:
    """Nodes of version 0.2.0 send some test vectors before the pins, which nothing needs."""
    counts = source.integers(len(groups), 2)
    most = np.array([[group.images] for group in groups])
    source.require(((counts >= 0) & (counts <= most)).all(), "a count is out of range")
    test_counts, pin_counts = counts.T
    source.integers(test_counts.sum(), dimensions)
    pins = _shared_out(read_pins(source, pin_counts.sum()), pin_counts)
    return [replace(group, pins=own) for group, own in zip(groups, pins, strict=True)]


def _shared_out(rows: NDArray[Any], counts: Integers) -> list[NDArray[Any]]:
    return np.split(rows, np.cumsum(counts)[:-1])


def _quantised(rows: Floats, step: Floats | float, dead_zone: float = 0.0) -> Integers:
    return np.array(rows / step + np.copysign(np.float32(0.5 - dead_zone), rows), np.int32)


def _nearest_scales(wanted: Floats) -> Integers:
    return np.searchsorted(_SCALES[:-1] * 2 ** (1 / 16), wanted)


def _write_scales(out: Writer, wanted: Floats) -> Floats:
    """The nearest scales that fit in a byte."""
    nearest = _nearest_scales(wanted)
    out.squeezed(nearest.astype(np.uint8).tobytes())
    return _SCALES[nearest]


def _read_scales(source: Reader, count: int) -> Floats:
    return _SCALES[np.frombuffer(source.squeezed(count), np.uint8)]

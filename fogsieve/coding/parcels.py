"""A parcel's vectors as bytes. A payload names its codec and depends on nothing sent before.

A compact payload holds, in order: each group's count of vectors, the rotation's seed, the spreads,
the means, then either each group's own axes or a basis and the groups' shapes, and last, if there
are any, witnesses and pins.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fogsieve import limits
from fogsieve.coding.entropy import Reader, Writer
from fogsieve.coding.groups import NO_VECTORS
from fogsieve.coding.groups import Retained as Retained
from fogsieve.coding.pins import read_pins, write_pins
from fogsieve.coding.shapes import Shape, read_shapes, write_shapes
from fogsieve.numerics.arrays import Floats, Integers
from fogsieve.numerics.axes import to_vectors
from fogsieve.numerics.pins import NO_PINS
from fogsieve.numerics.rotation import rotated, unrotated

_FLOAT32, _OWN_AXES, _SHARED_BASIS = range(3)
_LARGEST = 1e4  # far above any feature, and safe to square, sum and store in 16 bits
_MOST_VALUES = limits.PARCEL_BYTES  # a few bytes of zeros can decode to this many
_SCALES = (2 ** (np.arange(256) / 8 - 28)).astype(np.float32)  # a scale travels as one byte
_DEAD_ZONE = 0.1  # in steps: axes round towards zero, which saves more bits than it adds error
_SEEDS = 2**14
_LEAST_DEVIATION = 1e-4  # identical images have none, but their shape is measured in it
_WITNESS_STEP = 1.0  # in its group's deviations: 2.1 bits a value, and a twelfth more variance
MOST_BASIS = 1024  # axes; it bounds the work of decoding


@dataclass(frozen=True, eq=False)
class Sketch:
    """What the compact codec takes of every group."""

    mean: Floats  # (d,)
    spread: float
    mean_step: float
    witnesses: Floats = field(default_factory=lambda: NO_VECTORS)
    pins: Integers = field(default_factory=lambda: NO_PINS)


@dataclass(frozen=True, eq=False)
class Axes:
    rows: Floats  # (k, d); see fogsieve.numerics.axes
    step: float


@dataclass(frozen=True, eq=False)
class SharedBasis:
    """See fogsieve.coding.shapes. The basis has no more axes than the shapes have rows."""

    basis: Axes
    shapes: Sequence[Shape]
    images: Sequence[int]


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
    out.count(_SHARED_BASIS if isinstance(axes, SharedBasis) else _OWN_AXES)
    for count in vector_counts(axes):
        out.count(count)
    out.count(seed)
    _write_scales(out, np.sqrt([sketch.spread for sketch in sketches]))
    means = _write_means(out, sketches, seed)
    if isinstance(axes, SharedBasis):
        out.count(len(axes.basis.rows))
        _write_axes(out, [axes.basis], seed)
        write_shapes(out, axes.shapes, axes.images, axes.basis.rows)
    else:
        _write_axes(out, axes, seed)
    if any(len(sketch.witnesses) or len(sketch.pins) for sketch in sketches):
        _write_witnesses_and_pins(out, sketches, means, seed)
    return bytes(out.data)


def vector_counts(axes: Sequence[Axes] | SharedBasis) -> list[int]:
    """How many vectors each group decodes to."""
    if isinstance(axes, SharedBasis):
        return [len(shape.axes) + len(shape.look_images) + 1 for shape in axes.shapes]
    return [len(own.rows) + 1 for own in axes]


def _write_means(out: Writer, sketches: Sequence[Sketch], seed: int) -> Floats:
    """The parcel's centre, and each mean from it. Returns the means as they will arrive."""
    means = rotated(np.stack([sketch.mean for sketch in sketches]), seed)
    steps = np.array([sketch.mean_step for sketch in sketches])
    centre = means.mean(axis=0, keepdims=True) * (len(means) > 2)  # with fewer it saves nothing
    centre_step = _write_scales(out, np.array([max((means - centre).std(), steps.min())]))
    centre_codes = _quantised(centre, centre_step[0])
    out.integers(centre_codes)
    steps = _write_scales(out, steps)[:, None]
    codes = _quantised(means - centre_codes * centre_step, steps)
    out.integers(codes)
    return unrotated((centre_codes * centre_step + codes * steps).astype(np.float32), seed)


def _write_axes(out: Writer, sets: Sequence[Axes], seed: int) -> None:
    rows = rotated(np.vstack([axes.rows for axes in sets]), seed)
    steps = np.repeat([axes.step for axes in sets], [len(axes.rows) for axes in sets])
    codes = _quantised(rows, steps[:, None].astype(np.float32), _DEAD_ZONE)
    # Least squares: an axis that is mostly rounding error comes out short, and counts little.
    _write_scales(out, (rows * codes).sum(axis=1) / np.square(codes, dtype=float).sum(1).clip(1))
    out.integers(codes)


def _write_witnesses_and_pins(
    out: Writer, sketches: Sequence[Sketch], means: Floats, seed: int
) -> None:
    out.integers(np.array([(len(sketch.witnesses), len(sketch.pins)) for sketch in sketches]))
    offsets = [
        (sketch.witnesses.reshape(-1, len(mean)) - mean) / deviation(sketch.spread)
        for sketch, mean in zip(sketches, means, strict=True)
    ]
    out.integers(_quantised(rotated(np.vstack(offsets), seed), _WITNESS_STEP))
    write_pins(out, np.vstack([sketch.pins for sketch in sketches]))


def decode(payload: bytes, images: Sequence[int], dimensions: int) -> list[Retained]:
    """The groups of a parcel, given how many images each stands for."""
    source = Reader(payload, "the parcel")
    source.require(
        images and 0 < min(images) <= max(images) <= limits.GROUP_IMAGES,
        f"a group must stand for 1 to {limits.GROUP_IMAGES} images",
    )
    source.require(sum(images) <= limits.PARCEL_IMAGES, "it stands for too many images")
    source.require(0 < sum(images) * dimensions <= _MOST_VALUES, "its dimensions are out of range")
    codec = source.count(_SHARED_BASIS)
    counts = [source.count(most) for most in images]
    source.require(all(counts), "a group is empty")
    if codec == _FLOAT32:
        pairs = zip(counts, images, strict=True)
        groups = [Retained(source.floats(count, dimensions), total) for count, total in pairs]
    else:
        groups = _decode_compact(source, codec, np.array(counts) - 1, images, dimensions)
    source.finish()
    for group in groups:
        for values in (group.vectors, group.look_offsets, group.witnesses):
            source.require((np.abs(values) <= _LARGEST).all(), "a value is too large")
    return groups


def _decode_compact(
    source: Reader, codec: int, rows: Integers, images: Sequence[int], dimensions: int
) -> list[Retained]:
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

    if codec == _OWN_AXES:
        groups = [group(n, own) for n, own in enumerate(_shared_out(axes(rows.sum()), rows))]
    else:
        basis = axes(source.count(min(rows.sum(), dimensions, MOST_BASIS)))
        groups = []
        for n, shape in enumerate(read_shapes(source, rows, images, basis)):
            unit = deviation(spreads[n])
            groups.append(
                group(n, unit * shape.all_axes, shape.look_images, unit * shape.look_offsets)
            )
    return _with_witnesses_and_pins(source, groups, means, seed) if source.left else groups


def _with_witnesses_and_pins(
    source: Reader, groups: list[Retained], means: Floats, seed: int
) -> list[Retained]:
    counts = source.integers(len(groups), 2)
    most = np.array([[group.images] for group in groups])
    source.require(((counts >= 0) & (counts <= most)).all(), "a count is out of range")
    witness_counts, pin_counts = counts.T
    codes = source.integers(witness_counts.sum(), means.shape[1]).astype(np.float32)
    offsets = _shared_out(unrotated(codes * _WITNESS_STEP, seed), witness_counts)
    pins = _shared_out(read_pins(source, pin_counts.sum()), pin_counts)
    return [
        replace(group, witnesses=means[n] + deviation(group.spread) * offsets[n], pins=pins[n])
        for n, group in enumerate(groups)
    ]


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

"""A parcel's vectors as bytes. A payload names its codec and depends on nothing sent before."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fogsieve import limits
from fogsieve.coding.entropy import Reader, Writer
from fogsieve.numerics.arrays import Floats, Integers
from fogsieve.numerics.axes import to_vectors

_FLOAT32, _COMPACT = 0, 1
_LARGEST = 1e4  # far above any feature, and safe to square, sum and store in 16 bits
_MOST_VALUES = limits.PARCEL_BYTES  # a few bytes of zeros can decode to this many
_SCALES = (2 ** (np.arange(256) / 8 - 28)).astype(np.float32)  # a scale travels as one byte
_DEAD_ZONE = 0.1  # in steps: axes round towards zero, which saves more bits than it adds error


@dataclass(frozen=True, eq=False)
class Retained:
    """One group as the server holds it. The variances are means over the dimensions."""

    vectors: Floats  # (n, d) float32
    images: int  # the accepted images that the vectors stand for
    spread: float = 0.0  # those images' variance about their mean, where the codec was lossy
    noise: float = 0.0  # the variance of the error in the vectors' mean; 0 if they are exact

    def to_bytes(self) -> bytes:
        out = Writer()
        width = 2 if self.noise else 4  # 16 bits lose nothing that coding has not lost already
        for count in (width, self.images, *self.vectors.shape):
            out.count(count)
        out.floats(np.array([self.spread, self.noise]))
        return bytes(out.data) + self.vectors.astype(f"<f{width}").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Retained":
        source = Reader(data, "a stored group")
        width, images, count, dimensions = (source.count(2**31) for _ in range(4))
        source.require(width in (2, 4) and count and dimensions, "its header is damaged")
        spread, noise = source.floats(2).tolist()
        vectors = np.frombuffer(source.take(width * count * dimensions), f"<f{width}")
        source.finish()
        return cls(vectors.astype(np.float32).reshape(count, dimensions), images, spread, noise)


@dataclass(frozen=True, eq=False)
class Sketch:
    """One group as the compact codec takes it."""

    mean: Floats  # (d,)
    axes: Floats  # (k, d); see fogsieve.numerics.axes
    spread: float
    mean_step: float
    axis_step: float


def encode_float32(groups: Sequence[Floats]) -> bytes:
    out = Writer()
    out.count(_FLOAT32)
    for vectors in groups:
        out.count(len(vectors))
    for vectors in groups:
        out.floats(vectors)
    return bytes(out.data)


def encode_compact(sketches: Sequence[Sketch], seed: int) -> bytes:
    """Rotate, quantise and entropy-code: the parcel's centre, each mean from it, then the axes."""
    out = Writer()
    out.count(_COMPACT)
    for sketch in sketches:
        out.count(len(sketch.axes) + 1)
    out.count(seed % 2**14)
    signs = _signs(seed % 2**14, len(sketches[0].mean))
    _write_scales(out, np.sqrt([sketch.spread for sketch in sketches]))

    means = _rotated(np.stack([sketch.mean for sketch in sketches]), signs)
    steps = np.array([sketch.mean_step for sketch in sketches])
    centre = means.mean(axis=0, keepdims=True) * (len(means) > 2)  # with fewer it saves nothing
    centre_step = np.array([max((means - centre).std(), steps.min())])
    centre_step = _write_scales(out, centre_step)
    centre_codes = _quantised(centre, centre_step[0])
    out.integers(centre_codes)
    out.integers(_quantised(means - centre_codes * centre_step, _write_scales(out, steps)[:, None]))

    codes, scales = [], []
    for sketch in sketches:
        axes = _rotated(sketch.axes, signs)
        codes.append(_quantised(axes, sketch.axis_step, _DEAD_ZONE))
        # Least squares: an axis that is mostly rounding error comes out short, and counts little.
        scales.append(
            (axes * codes[-1]).sum(axis=1) / np.square(codes[-1], dtype=float).sum(axis=1).clip(1)
        )
    _write_scales(out, np.concatenate(scales))
    out.integers(np.concatenate(codes))
    return bytes(out.data)


def decode(payload: bytes, images: Sequence[int], dimensions: int) -> list[Retained]:
    """The groups of a parcel, given how many images each stands for."""
    source = Reader(payload, "the parcel")
    source.require(
        images and 0 < min(images) <= max(images) <= limits.GROUP_IMAGES,
        f"a group must stand for 1 to {limits.GROUP_IMAGES} images",
    )
    source.require(sum(images) <= limits.PARCEL_IMAGES, "it stands for too many images")
    source.require(0 < sum(images) * dimensions <= _MOST_VALUES, "its dimensions are out of range")
    codec = source.count(_COMPACT)
    counts = [source.count(most) for most in images]
    source.require(all(counts), "a group is empty")
    if codec == _COMPACT:
        groups = _decode_compact(source, counts, images, dimensions)
    else:
        pairs = zip(counts, images, strict=True)
        groups = [Retained(source.floats(count, dimensions), total) for count, total in pairs]
    source.finish()
    source.require(all(np.abs(g.vectors).max() <= _LARGEST for g in groups), "a value is too large")
    return groups


def _decode_compact(
    source: Reader, counts: list[int], images: Sequence[int], dimensions: int
) -> list[Retained]:
    signs = _signs(source.count(2**14), dimensions)
    spreads = _read_scales(source, len(counts)) ** 2
    centre = _read_scales(source, 1) * source.integers(1, dimensions)
    steps = _read_scales(source, len(counts))
    means = (centre + steps[:, None] * source.integers(len(counts), dimensions)).astype(np.float32)
    rows = np.array(counts) - 1
    scales = _read_scales(source, rows.sum())
    axes = source.integers(rows.sum(), dimensions).astype(np.float32) * scales[:, None]
    parts = np.split(axes, np.cumsum(rows)[:-1])
    return [
        Retained(_unrotated(to_vectors(mean, part), signs), total, spread, step**2 / 12)
        for mean, part, total, spread, step in zip(
            means, parts, images, spreads.tolist(), steps.tolist(), strict=True
        )
    ]


def _quantised(rows: Floats, step: Floats | float, dead_zone: float = 0.0) -> Integers:
    return np.array(rows / step + np.copysign(np.float32(0.5 - dead_zone), rows), np.int32)


def _write_scales(out: Writer, wanted: Floats) -> Floats:
    """The nearest scales that fit in a byte."""
    nearest = np.searchsorted(_SCALES[:-1] * 2 ** (1 / 16), wanted)
    out.squeezed(nearest.astype(np.uint8).tobytes())
    return _SCALES[nearest]


def _read_scales(source: Reader, count: int) -> Floats:
    return _SCALES[np.frombuffer(source.squeezed(count), np.uint8)]


# The rotation makes any backbone's features look Gaussian, so that one step suits them all, and a
# new seed for each parcel keeps rounding errors from lining up. The signs come from a hash because
# NumPy's random streams may change between versions.
def _signs(seed: int, dimensions: int) -> Floats:
    stream = hashlib.shake_128(f"fogsieve {seed}".encode()).digest(dimensions)
    return np.where(np.frombuffer(stream, np.uint8) & 1, np.float32(1), np.float32(-1))


def _rotated(rows: Floats, signs: Floats) -> Floats:
    return _hartley(rows * signs)


def _unrotated(rows: Floats, signs: Floats) -> Floats:
    return _hartley(rows) * signs


def _hartley(rows: Floats) -> Floats:
    """An orthogonal transform of any length that is its own inverse."""
    spectrum = np.fft.fft(rows, norm="ortho")
    return spectrum.real - spectrum.imag

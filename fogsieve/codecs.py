"""A parcel's vectors as bytes. A payload names its codec and depends on nothing sent before."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fogsieve import limits
from fogsieve.arrays import Floats
from fogsieve.packing import Reader, Writer

_FLOAT32, _COMPACT = 0, 1
_LARGEST = 1e4  # far above any feature, and safe to square, sum and store in 16 bits


@dataclass(frozen=True, eq=False)
class Retained:
    """One group as the server holds it."""

    vectors: Floats  # (n, d) float32
    images: int  # the accepted images that the vectors stand for
    noise: float = 0.0  # the variance, in each dimension, that coding added to a vector

    def to_bytes(self) -> bytes:
        out = Writer()
        width = 2 if self.noise else 4  # 16 bits lose nothing that coding has not lost already
        for count in (width, self.images, *self.vectors.shape):
            out.count(count)
        out.floats(self.noise)
        return bytes(out.data) + self.vectors.astype(f"<f{width}").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Retained":
        source = Reader(data, "a stored group")
        width, images, count, dimensions = (source.count(2**31) for _ in range(4))
        source.require(width in (2, 4) and count and dimensions, "its header is damaged")
        noise = float(source.floats())
        vectors = np.frombuffer(source.take(width * count * dimensions), f"<f{width}")
        source.finish()
        return cls(vectors.astype(np.float32).reshape(count, dimensions), images, noise)


def encode_float32(groups: Sequence[Floats]) -> bytes:
    out = Writer()
    out.count(_FLOAT32)
    for vectors in groups:
        out.count(len(vectors))
    for vectors in groups:
        out.floats(vectors)
    return bytes(out.data)


def decode(payload: bytes, images: Sequence[int], dimensions: int) -> list[Retained]:
    """The groups of a parcel, given how many images each stands for."""
    source = Reader(payload, "the parcel")
    source.require(
        images and 0 < min(images) <= max(images) <= limits.GROUP_IMAGES,
        f"a group must stand for 1 to {limits.GROUP_IMAGES} images",
    )
    source.require(sum(images) <= limits.PARCEL_IMAGES, "it stands for too many images")
    source.count(_FLOAT32)
    counts = [source.count(most) for most in images]
    source.require(all(counts), "a group is empty")
    groups = [
        Retained(source.floats(count, dimensions), total)
        for count, total in zip(counts, images, strict=True)
    ]
    source.finish()
    source.require(all(np.abs(g.vectors).max() <= _LARGEST for g in groups), "a value is too large")
    return groups

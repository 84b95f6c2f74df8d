"""One group of a parcel, as the server holds and stores it."""

from dataclasses import dataclass, field

import numpy as np

from fogsieve.coding.entropy import Reader, Writer
from fogsieve.numerics.arrays import Floats, Integers
from fogsieve.numerics.pins import NO_PINS

NO_VECTORS = np.zeros((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class Retained:
    """The variances are means over the dimensions. An array with no rows may have any width."""

    vectors: Floats  # (n, d) float32
    images: int  # the accepted images that the vectors stand for
    spread: float = 0.0  # those images' variance about their mean, where the codec was lossy
    noise: float = 0.0  # the variance of the error in the vectors' mean; 0 if they are exact
    # The clusters among the images: their sizes, and their means less the group's (looks, d).
    look_images: Integers = field(default_factory=lambda: np.zeros(0, np.int32))
    look_offsets: Floats = field(default_factory=lambda: NO_VECTORS)
    pins: Integers = field(default_factory=lambda: NO_PINS)  # see fogsieve.numerics.pins

    def to_bytes(self) -> bytes:
        out = Writer()
        width = 2 if self.noise else 4  # 16 bits lose nothing that coding has not lost already
        for count in (width, self.images, *self.vectors.shape):
            out.count(count)
        out.floats(np.array([self.spread, self.noise]))
        out.array(self.vectors, f"<f{width}")
        if any(counts := [len(self.look_images), 0, len(self.pins)]):
            for count in counts:
                out.count(count)
            out.array(self.look_images, "<i4")
            out.array(self.look_offsets, "<f2")
            out.array(self.pins, "<i2")
        return bytes(out.data)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Retained":
        source = Reader(data, "a stored group")
        width, images, count, dimensions = (source.count(2**31) for _ in range(4))
        source.require(width in (2, 4) and count and dimensions, "its header is damaged")
        spread, noise = source.floats(2).tolist()
        vectors = source.array(f"<f{width}", count, dimensions).astype(np.float32)
        if not source.left:
            return cls(vectors, images, spread, noise)
        looks, unused, pins = (source.count(2**31) for _ in range(3))
        look_images = source.array("<i4", looks)
        look_offsets = source.array("<f2", looks, dimensions).astype(np.float32)
        source.array("<f2", unused, dimensions)  # version 0.2.0 stored test vectors here
        own_pins = source.array("<i2", pins, NO_PINS.shape[1]).astype(np.int32)
        source.finish()
        return cls(vectors, images, spread, noise, look_images, look_offsets, own_pins)

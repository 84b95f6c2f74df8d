"""The directions in which a node's pictures vary. Each is sent once, and later parcels reuse it.

A direction costs about 300 bytes, and a coordinate along one costs a bit or two. So a parcel adds
only directions that the server lacks, and tells the shapes of its groups as coordinates. Node and
server each keep the list, and extend it in the same way from the same codes.
"""

import zlib
from dataclasses import dataclass

import numpy as np

from fogsieve.coding.entropy import Reader, Writer
from fogsieve.numerics.arrays import Floats, Integers, unit
from fogsieve.numerics.rotation import unrotated

MOST_DIRECTIONS = 1024  # of one node; it bounds what the server stores, and the work of decoding


class UnknownDirectionsError(Exception):
    """A parcel builds on directions that the reader does not have. It may be sound otherwise."""


@dataclass(frozen=True, eq=False)
class Directions:
    rows: Floats  # (k, d), of length 1 and at right angles, but for rounding
    tag: int = 0  # a checksum of the codes that they came as, which is 0 only if there are none

    @classmethod
    def none(cls, dimensions: int) -> "Directions":
        return cls(np.zeros((0, dimensions), np.float32))

    @property
    def room(self) -> int:
        """How many more there may be."""
        count, dimensions = self.rows.shape
        return int(min(dimensions, MOST_DIRECTIONS) - count)

    def along(self, vectors: Floats) -> Floats:
        """The coordinates (n, k) of vectors (n, d)."""
        return vectors @ self.rows.T

    def beyond(self, vectors: Floats) -> Floats:
        """The part of each vector (n, d) that lies along none of these."""
        return vectors - self.along(vectors) @ self.rows

    def extended(self, codes: Integers) -> "Directions":
        """These, and one more for each row of `codes`: an axis, rotated by `tag` and rounded."""
        if not len(codes):
            return self
        new = self.beyond(unit(unrotated(codes.astype(np.float32), self.tag))).astype(float)
        # Gram-Schmidt. The small ridge makes a repeated direction vanish, alike on every machine.
        new = np.linalg.solve(np.linalg.cholesky(new @ new.T + 1e-4 * np.eye(len(new))), new)
        tag = zlib.crc32(codes.astype("<i4").tobytes(), self.tag) or 1
        return Directions(np.vstack([self.rows, new.astype(np.float16)], dtype=np.float32), tag)

    def to_bytes(self) -> bytes:
        out = Writer()
        for count in (self.tag, *self.rows.shape):
            out.count(count)
        out.array(self.rows, "<f2")
        return bytes(out.data)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Directions":
        source = Reader(data, "a list of directions")
        tag, *shape = (source.count(2**32) for _ in range(3))
        return cls(source.array("<f2", *shape).astype(np.float32), tag)

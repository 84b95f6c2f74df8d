"""Cheap ways to tell whether a picture brings anything new."""

from functools import cache

import numpy as np
from PIL import Image

from fog_service.features import decoding
from fogsieve.numerics.arrays import Floats, unit

SKETCH_VALUES = 128  # which keeps a distance to within about an eighth of itself
# Features move as much with a sensor's noise as with a needle's turn, so only pixels can say that
# two pictures are the same. Noise and recoding move the cells of a still scene by up to about 4.
THUMBNAIL_SIDE, SAMPLES_A_CELL = 16, 8
TWIN_LEVELS = 6  # of 255, in any one cell


def sketch(vector: Floats) -> bytes:
    """A random projection of the vector's direction."""
    projected: Floats = unit(vector[None])[0] @ _projection(len(vector))
    return projected.astype("<f2").tobytes()


def distances(these: list[bytes], those: list[bytes]) -> Floats:
    """(these, those): about 1 − the cosine between the vectors of two sketches."""
    a, b = (
        np.frombuffer(b"".join(some), "<f2").reshape(-1, SKETCH_VALUES).astype(np.float32)
        for some in (these, those)
    )
    halves: Floats = (np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1)) / 2 - a @ b.T
    return halves


def thumbnail(copy: bytes) -> bytes:
    pixels = decoding.decode(copy, THUMBNAIL_SIDE * SAMPLES_A_CELL)
    return Image.fromarray(pixels).reduce(SAMPLES_A_CELL).convert("YCbCr").tobytes()


def are_twins(one: bytes, other: bytes) -> bool:
    """Whether two thumbnails show the same scene, in which nothing has moved."""
    gaps = np.frombuffer(one, np.uint8).astype(np.int16) - np.frombuffer(other, np.uint8)
    return bool(np.abs(gaps).max() <= TWIN_LEVELS)


@cache
def _projection(dimensions: int) -> Floats:
    # Sketches are stored, and NumPy promises to keep the numbers of this generator alone.
    draws = np.random.RandomState(0).standard_normal((dimensions, SKETCH_VALUES))
    return np.asarray(draws / np.sqrt(SKETCH_VALUES), np.float32)

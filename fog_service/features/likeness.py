"""Cheap ways to tell whether a picture brings anything new.

Features move as much with a sensor's noise as with a needle's turn, so only pixels can say that a
scene is unchanged. Thumbnails do that, for cameras and the inbox. Sketches find the pictures that
are worth comparing.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from PIL import Image

from fog_service.features import decoding
from fog_service.pictures import Pixels
from fogsieve.numerics.arrays import Floats, unit

# A thumbnail samples a picture a little more finely than the CNN sees it, and averages the samples
# in cells of 8×8, which leaves an eighth of a sensor's noise.
SAMPLES_A_SIDE, SAMPLES_A_CELL, FEWEST_CELLS_A_SIDE = 256, 8, 4
COPY_SAMPLES_A_SIDE = 128  # fewer for the inbox, which stores its thumbnails
# Of 255, in any one cell. Noise and recoding move a still scene's cells by up to about 4.
CHANGE_LEVELS = 6
SKETCH_VALUES = 128  # which keeps a distance to within about an eighth of itself


def thumbnail(planes: Sequence[Pixels]) -> bytes:
    """`planes` hold a picture's brightness and colour, in any form."""
    return b"".join(map(_cells, planes))


def thumbnail_of_copy(copy: bytes) -> bytes:
    image = Image.fromarray(decoding.decode(copy, COPY_SAMPLES_A_SIDE))
    return thumbnail([np.asarray(image.convert("YCbCr"))])


def difference(one: bytes, other: bytes) -> float:
    """The largest in any cell of two thumbnails; infinite if they cannot be compared."""
    if not one or len(one) != len(other):
        return math.inf
    gaps = np.frombuffer(one, np.uint8).astype(np.int16) - np.frombuffer(other, np.uint8)
    return float(np.abs(gaps).max())


def sketches(vectors: Floats) -> Floats:
    """Random projections of the vectors' directions."""
    return unit(vectors) @ _projection(vectors.shape[1])


def _cells(plane: Pixels) -> bytes:
    down, across = (math.ceil(side / SAMPLES_A_SIDE) for side in plane.shape[:2])
    samples = Image.fromarray(plane[::down, ::across])
    width, height = (max(side // SAMPLES_A_CELL, FEWEST_CELLS_A_SIDE) for side in samples.size)
    return samples.resize((width, height), Image.Resampling.BOX).tobytes()


@cache
def _projection(dimensions: int) -> Floats:
    draws = np.random.default_rng(0).standard_normal((dimensions, SKETCH_VALUES), np.float32)
    return draws / math.sqrt(SKETCH_VALUES)

"""Cheap ways to tell whether a picture brings anything new.

Features move as much with a sensor's noise as with a needle's turn, so only pixels can say that a
scene is unchanged. Thumbnails do that, for cameras and the inbox. Sketches find the pictures that
are worth comparing.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeVar

import numpy as np
from PIL import Image

from fog_service.features import decoding
from fog_service.pictures import Picture, Pixels, vectors_of
from fogsieve.errors import InvalidError
from fogsieve.numerics.arrays import Floats, squared_distances, unit

Key = TypeVar("Key")

# A thumbnail samples a picture a little more finely than the CNN sees it, and averages the samples
# in cells of 8×8, which leaves an eighth of a sensor's noise.
SAMPLES_A_SIDE, SAMPLES_A_CELL, FEWEST_CELLS_A_SIDE = 256, 8, 4
COPY_SAMPLES_A_SIDE = 128  # fewer for the inbox, which stores its thumbnails
# Of 255, in any one cell. Noise and recoding move a still scene's cells by up to about 4.
CHANGE_LEVELS = 6
# The squared distance between vectors of length 1 by which noise alone may move a picture.
NOISE = 0.05
# A frame is blank if nearly all its samples lie within the first levels of each other, or if its
# cells are all darker than the second and lie within the third. A time stamp is among the rest.
UNIFORM_LEVELS, DARK_LEVEL, DARK_RANGE, NEARLY_ALL = 2, 32, 16, (2, 98)
SKETCH_VALUES = 128  # which keeps a distance to within about an eighth of itself


def thumbnail(planes: Sequence[Pixels]) -> bytes:
    """`planes` hold a picture's brightness and colour, in any form."""
    return b"".join(map(_cells, planes))


def thumbnail_of_copy(copy: bytes) -> bytes:
    """Empty if the copy is damaged."""
    with suppress(InvalidError):
        image = Image.fromarray(decoding.decode(copy, COPY_SAMPLES_A_SIDE))
        return thumbnail([np.asarray(image.convert("YCbCr"))])
    return b""


def difference(one: bytes, other: bytes) -> float:
    """The largest in any cell of two thumbnails; infinite if they cannot be compared."""
    if not one or len(one) != len(other):
        return math.inf
    gaps = np.frombuffer(one, np.uint8).astype(np.int16) - np.frombuffer(other, np.uint8)
    return float(np.abs(gaps).max())


def twin_among(one: bytes, others: Mapping[Key, bytes]) -> Key | None:
    """The first of the thumbnails that shows the same scene as `one`."""
    keys = [key for key, other in others.items() if one and len(other) == len(one)]
    cells = np.frombuffer(b"".join(others[key] for key in keys), np.uint8).astype(np.int16)
    gaps = np.abs(cells.reshape(len(keys), len(one)) - np.frombuffer(one, np.uint8))
    twins = np.flatnonzero((gaps <= CHANGE_LEVELS).all(axis=1))
    return keys[twins[0]] if len(twins) else None


def is_blank(frame: Pixels) -> bool:
    """A plain surface is not: it is lit, and has some shading or grain."""
    samples = frame[:: math.ceil(frame.shape[0] / 96), :: math.ceil(frame.shape[1] / 96)]
    low, high = np.percentile(samples.reshape(-1, 3), NEARLY_ALL, axis=0)
    darkest, lightest = np.percentile(np.frombuffer(_cells(samples), np.uint8), NEARLY_ALL)
    is_dark = lightest < DARK_LEVEL and lightest - darkest < DARK_RANGE
    return bool(is_dark or (high - low).max() <= UNIFORM_LEVELS)


def is_noise(one: Picture, other: Picture) -> bool:
    """Whether their features differ by no more than noise makes them."""
    if one.space != other.space or one.vector is None or other.vector is None:
        return False
    first, second = unit(vectors_of([one, other]))
    return bool(np.square(first - second).sum() < NOISE)


def without_overruled(lessons: Sequence[Picture]) -> list[Picture]:
    """Of two lessons that give the very same scene different labels, the later is a correction."""
    vectors, names = unit(vectors_of(lessons)), np.array([lesson.label for lesson in lessons])
    rivals = np.triu((squared_distances(vectors, vectors) < NOISE) & (names[:, None] != names))
    shown = cache(lambda n: thumbnail_of_copy(copy) if (copy := lessons[n].copy) else b"")
    overruled = {
        earlier
        for earlier, later in np.argwhere(rivals).tolist()
        if difference(shown(earlier), shown(later)) <= CHANGE_LEVELS
    }
    return [lesson for n, lesson in enumerate(lessons) if n not in overruled]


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

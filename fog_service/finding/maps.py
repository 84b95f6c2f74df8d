"""What the finder reads: two maps of a picture, from the middle of the default CNN."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from fog_service.pictures import Pixels
from fogsieve.numerics.arrays import Floats

CELL = 8  # the pixels along one side of a cell of the fine map
FINE_CHANNELS, COARSE_CHANNELS = 64, 112
NEIGHBOURS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]


class Maps(NamedTuple):
    fine: Floats  # (rows, columns, FINE_CHANNELS)
    coarse: Floats  # half as many rows and columns, of COARSE_CHANNELS


Stages = Callable[[Pixels], Maps]  # of a picture whose sides are multiples of two cells


def resized(image: Image.Image, pixels: float) -> Pixels:
    """At about that many pixels, with sides that the stages take."""
    scale, step = math.sqrt(pixels / (image.width * image.height)), 2 * CELL
    width, height = (step * max(2, round(side * scale / step)) for side in image.size)
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))


def padded(cells: Floats, by: int = 1) -> Floats:
    return np.pad(cells, ((by, by), (by, by), (0, 0)), "edge")


def doubled(cells: Floats) -> Floats:
    """A coarse map at the fine one's size. Each new row and column is the mean of two old ones."""
    for _ in range(2):
        both = np.repeat(cells, 2, axis=0)
        both[1:-1:2] = (cells[:-1] + cells[1:]) / 2
        cells = both.swapaxes(0, 1)
    return cells


def convolved(cells: Floats, weights: Floats) -> Floats:
    """Each cell's 3×3 neighbourhood times `weights`, which are (9, channels, outputs)."""
    rows, columns, channels = cells.shape
    # With the rows laid end to end, each neighbour is one slice, and nothing is copied.
    line, width = padded(cells).reshape(-1, channels), columns + 2
    total, length = np.zeros((rows * width, weights.shape[2]), np.float32), rows * width - 2
    for (down, right), own in zip(NEIGHBOURS, weights, strict=True):
        start = (down + 1) * width + right + 1
        total[:length] += line[start : start + length] @ own
    return total.reshape(rows, width, -1)[:, :columns]

"""From marked frames to what a finder learns from: every cell of them, with its right outputs."""

import io
import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fog_service.finding import maps
from fog_service.finding.finder import CHANCE, OUTPUTS
from fog_service.finding.maps import CELL, FINE_CHANNELS, NEIGHBOURS, Stages
from fog_service.pictures import Box, Pixels
from fogsieve.numerics.arrays import TINY, Floats

THING_CELLS = 6  # along one side of a usual thing; this decides the size at which a region is read
# A small region may be enlarged to the first size, and a large one is shrunk to the second.
ENLARGED_PIXELS, LARGEST_PIXELS = 640 * 480, 1_300_000
LEAST_SHARE = 0.3  # of its size, which a thing in a crowd is taken to have to itself
BUMP, NARROWEST_BUMP = 0.2, 0.6  # the spread of a thing's chances: of its sides, and in cells

# Frames are used again, mirrored and changed a little, until there are so many views or pixels.
ENOUGH_VIEWS, ENOUGH_PIXELS = 24, 8_000_000
MOST_PIXELS = 16_000_000  # past these, the oldest frames are left out
ZOOM, LIGHT = 0.3, 0.25  # the most by which a view differs from its frame, as logarithms
THREADS = 2  # that run the CNN on them

Places = NDArray[np.int64]


class MarkedFrame(NamedTuple):
    file: bytes  # a picture of the region
    place: Box  # of the region, in the frame
    boxes: Sequence[Box]  # of all the things in it, in the frame too

    def image(self) -> Image.Image:
        """It is decoded only when its pixels are used."""
        return Image.open(io.BytesIO(self.file))


class View(NamedTuple):
    pixels: Pixels
    boxes: Floats  # (things, 4), in fractions of the view


def frame_pixels(frames: Sequence[MarkedFrame]) -> float:
    """The size to read whole frames at, so that a usual thing spans THING_CELLS."""
    sizes = []  # of the things, in square roots of their share of the frame
    for frame in frames:
        size = frame.image().size
        corners, scale = _boxes(frame) * (2 * size), np.sqrt(frame.place.area / math.prod(size))
        sizes += (scale * _sizes(corners) * _shares(corners)).tolist()
    own_pixels, share = math.prod(frames[0].image().size), frames[0].place.area
    most = np.clip(own_pixels, ENLARGED_PIXELS, LARGEST_PIXELS) / share
    return float(min((THING_CELLS * CELL / np.median(sizes)) ** 2, most))


def views(frames: Sequence[MarkedFrame], size: float, rng: np.random.Generator) -> Iterator[View]:
    """`frames` come newest first, and `size` is their `frame_pixels`."""
    total = 0.0
    for n, frame in enumerate(itertools.cycle(frames)):
        turn = n // len(frames)
        has_enough = total >= ENOUGH_PIXELS or (n >= ENOUGH_VIEWS and turn > 1)
        if total >= MOST_PIXELS or (turn and has_enough):
            return
        image, boxes = frame.image(), _boxes(frame)
        pixels = min(frame.place.area * size, LARGEST_PIXELS)  # the region may have been larger
        total += pixels
        if turn % 2:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]]
        if turn:
            pixels *= np.exp(2 * rng.uniform(-ZOOM, ZOOM))
        scaled = maps.resized(image, pixels)
        yield View(_relit(scaled, rng) if turn else scaled, boxes)


class Examples:
    """The cells of some views. `targets` has their right outputs, with chances for logits."""

    def __init__(self, stages: Stages, seen: Iterator[View]) -> None:
        fine, coarse, targets, places, widths, start = [], [], [], [], [], 0
        views = list(seen)
        with ThreadPoolExecutor(THREADS) as pool:
            all_maps = list(pool.map(stages, (view.pixels for view in views)))
        for view, both in zip(views, all_maps, strict=True):
            rows, columns = both.fine.shape[:2]
            fine.append(_in_a_line(maps.padded(both.fine, 2)))
            coarse.append(_in_a_line(maps.doubled(maps.padded(both.coarse))))
            targets.append(_in_a_line(_targets(view.boxes * (2 * (columns, rows)), rows, columns)))
            numbers = start + np.arange(len(fine[-1])).reshape(rows + 4, columns + 4)
            places.append(numbers[2:-2, 2:-2].ravel())
            widths.append(np.full(rows * columns, columns + 4))
            start += len(fine[-1])
        self.targets: Floats = np.concatenate(targets)
        self._places, self._widths = np.concatenate(places), np.concatenate(widths)
        self._maps = [np.concatenate(fine), np.concatenate(coarse)]
        sample = np.hstack([each[::7] for each in self._maps])
        self.mean: Floats = sample.mean(axis=0)
        self.spread: Floats = sample.std(axis=0) + 0.01
        for cells, own in zip(
            self._maps, (np.s_[:FINE_CHANNELS], np.s_[FINE_CHANNELS:]), strict=True
        ):
            cells -= self.mean[own]
            cells /= self.spread[own]

    def inputs(self, cells: Places) -> Floats:
        """(cells, 9, channels): their neighbourhoods, standardised. The coarse ones are wider."""
        down, right = np.transpose(NEIGHBOURS)
        centres, steps = self._places[cells, None], self._widths[cells, None] * down + right
        fine, coarse = self._maps
        return np.concatenate([fine[centres + steps], coarse[centres + 2 * steps]], axis=2)


def _boxes(frame: MarkedFrame) -> Floats:
    return np.array([box.within(frame.place) for box in frame.boxes], np.float32).reshape(-1, 4)


def _in_a_line(cells: Floats) -> Floats:
    return cells.reshape(-1, cells.shape[2])


def _centres(corners: Floats) -> Floats:
    return (corners[:, :2] + corners[:, 2:]) / 2


def _sizes(corners: Floats) -> Floats:
    sizes: Floats = np.sqrt((corners[:, 2:] - corners[:, :2]).prod(axis=1))
    return sizes


def _shares(corners: Floats) -> Floats:
    """How much of its size each thing has to itself. In a crowd, boxes overlap."""
    distances = np.linalg.norm(_centres(corners)[:, None] - _centres(corners), axis=2)
    np.fill_diagonal(distances, np.inf)
    nearest = distances.min(axis=1, initial=np.inf)
    shares: Floats = np.clip(2 * nearest / _sizes(corners), LEAST_SHARE, 1)
    return shares


def _targets(corners: Floats, rows: int, columns: int) -> Floats:
    """A bump of chances on each thing. `corners` are in cells."""
    targets = np.zeros((rows, columns, OUTPUTS), np.float32)
    across, down = np.arange(columns) + 0.5, np.arange(rows) + 0.5
    all_sides = corners[:, 2:] - corners[:, :2]
    for (x, y), sides, share in zip(_centres(corners), all_sides, _shares(corners), strict=True):
        wide, high = np.maximum(BUMP * share * sides, NARROWEST_BUMP)
        bump = np.outer(
            np.exp(-(((down - y) / high) ** 2) / 2), np.exp(-(((across - x) / wide) ** 2) / 2)
        )
        bump /= bump.max() + TINY
        row, column = np.nonzero(bump > np.maximum(targets[..., CHANCE], 0.01))
        own = bump[row, column], x - across[column], y - down[row], *np.log([*sides, share])
        targets[row, column] = np.transpose(np.broadcast_arrays(*own))
    return targets


def _relit(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    gain, gamma = rng.uniform(-LIGHT, LIGHT, 2)
    gains = np.exp(gain + rng.uniform(-LIGHT, LIGHT, (3, 1)) / 3)
    levels = np.clip(255 * gains * np.linspace(0, 1, 256) ** np.exp(gamma), 0, 255)
    return np.asarray(Image.fromarray(pixels).point(levels.round().ravel().tolist()))

"""A camera's picture: crops for the CNN, and thumbnails that show whether it is needed."""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fog_service.features.decoding import decode_whole
from fog_service.pictures import Pixels

Thumbnail = NDArray[np.int16]

# A thumbnail samples a region a little more finely than the CNN sees it, and averages the samples
# in cells of 8×8, which leaves an eighth of a sensor's noise.
SAMPLES_A_SIDE = 256
SAMPLES_A_CELL = 8
FEWEST_CELLS_A_SIDE = 4
# Of 255, in any one cell. Noise and recoding move a still scene's cells by up to about 4.
CHANGE_LEVELS = 6


class Box(NamedTuple):
    """In fractions of the frame, so that it holds at any resolution."""

    left: float
    top: float
    right: float
    bottom: float

    def cut(self, pixels: Pixels) -> Pixels:
        """A view of at least one pixel."""
        height, width = pixels.shape[:2]
        top, left = (
            min(round(self.top * height), height - 1),
            min(round(self.left * width), width - 1),
        )
        bottom, right = round(self.bottom * height), round(self.right * width)
        return pixels[top : max(bottom, top + 1), left : max(right, left + 1)]


WHOLE = Box(0, 0, 1, 1)


class Frame:
    """Its methods take milliseconds, so call them in a thread."""

    def __init__(self, time: float, regular: bool) -> None:
        self.time = time  # seconds, on a clock of the feed's own
        self.regular = regular  # for every region, not only for those that seem to be changing

    def pixels(self) -> Pixels:
        """RGB, at full resolution."""
        raise NotImplementedError

    def planes(self) -> Sequence[Pixels]:
        """Brightness and colour, in whichever form costs least."""
        return [self.pixels()]

    def release(self) -> None:
        """Free what can be made again."""

    def crops(self, boxes: Sequence[Box]) -> list[Pixels]:
        pixels = self.pixels()
        return [np.ascontiguousarray(box.cut(pixels)) for box in boxes]

    def thumbnails(self, boxes: Sequence[Box]) -> list[Thumbnail]:
        planes = self.planes()
        return [np.concatenate([_cells(box.cut(plane)) for plane in planes]) for box in boxes]

    def jpeg(self, box: Box, quality: int, longest_side: int | None = None) -> bytes:
        image, file = Image.fromarray(box.cut(self.pixels())), io.BytesIO()
        self.release()
        image.thumbnail((longest_side or max(image.size),) * 2)
        image.save(file, "JPEG", quality=quality, subsampling="4:4:4")
        return file.getvalue()


class Still(Frame):
    """An image file. Its methods raise InvalidError if it cannot be read."""

    def __init__(self, data: bytes, time: float, regular: bool = True) -> None:
        super().__init__(time, regular)
        self._data = data
        self._decoded: Pixels | None = None

    def pixels(self) -> Pixels:
        if (pixels := self._decoded) is None:
            pixels = self._decoded = decode_whole(self._data)
        return pixels

    def release(self) -> None:
        self._decoded = None


def difference(one: Thumbnail, other: Thumbnail) -> float:
    """The largest in any cell, in levels of 255."""
    return float(np.abs(one - other).max()) if one.shape == other.shape else math.inf


def _cells(part: Pixels) -> Thumbnail:
    down, across = (math.ceil(side / SAMPLES_A_SIDE) for side in part.shape[:2])
    samples = Image.fromarray(part[::down, ::across])
    width, height = (max(side // SAMPLES_A_CELL, FEWEST_CELLS_A_SIDE) for side in samples.size)
    return np.asarray(samples.resize((width, height), Image.Resampling.BOX), np.int16).ravel()

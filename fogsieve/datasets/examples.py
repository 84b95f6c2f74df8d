"""One thing to teach: a picture, or a box in it, with its label."""

import io
import math
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from fogsieve.errors import InvalidError

if TYPE_CHECKING:
    from PIL.Image import Image

FRACTIONS = (1.0, 1.0)  # as a box's frame


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    # The picture's width and height in the box's own units, since it may have been resized later.
    frame: tuple[float, float] | None = None


class Example(NamedTuple):
    path: str
    label: str | None = None
    box: Box | None = None
    error: str | None = None  # why it cannot be taught

    @property
    def name(self) -> str:
        if self.box is None:
            return self.path
        return f"{self.path} [{', '.join(f'{edge:g}' for edge in self.box[:4])}]"


class Cropper:
    """Gives examples as image files. A picture is decoded once for all of its boxes in a row."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._read = read
        self._picture = lru_cache(maxsize=1)(lambda path: _decode(read(path)))

    def content(self, example: Example) -> bytes:
        if example.box is None:
            return self._read(example.path)
        picture, file = self._picture(example.path), io.BytesIO()
        picture.crop(_in_pixels(example.box, *picture.size)).save(file, "PNG", compress_level=1)
        return file.getvalue()


def _decode(data: bytes) -> "Image":
    from fogsieve.imaging import reading  # NumPy and Pillow are slow to import

    picture = reading.whole(data)
    picture.info.clear()  # or its orientation would be applied again to each crop
    return picture


def _in_pixels(box: Box, width: int, height: int) -> tuple[int, int, int, int]:
    if not all(map(math.isfinite, box[:4])):
        raise InvalidError("the box is not four numbers")
    across, down = box.frame or (width, height)
    if width != height and (across, down) == (height, width):
        raise InvalidError(
            f"its boxes were drawn on {across:g}×{down:g} pixels, but upright it has "
            f"{width}×{height}; export the pictures again with their orientation applied"
        )
    left, right = (round(min(max(0, x / across), 1) * width) for x in (box.left, box.right))
    top, bottom = (round(min(max(0, y / down), 1) * height) for y in (box.top, box.bottom))
    if left >= right or top >= bottom:
        raise InvalidError("the box is empty, or lies outside its picture")
    return left, top, right, bottom

"""One thing to teach: a picture, or a box in it, with its label."""

import io
import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, Self

from fogsieve.errors import InvalidError

if TYPE_CHECKING:
    from PIL.Image import Image

FRACTIONS = (1.0, 1.0)  # as a box's frame
LARGEST_FRACTION = 2  # numbers below this are fractions, since no box in pixels is so small
SHAPE_TOLERANCE = 0.03  # resizing rounds a picture's sides


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    # The picture's width and height in the box's own units, since it may have been resized later.
    frame: tuple[float, float] | None = None

    @classmethod
    def from_centre(cls, x: float, y: float, width: float, height: float) -> Self:
        return cls(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @classmethod
    def from_corner(cls, x: float, y: float, width: float, height: float) -> Self:
        return cls(x, y, x + width, y + height)

    @classmethod
    def around(cls, outline: Sequence[float]) -> Self:
        """The upright box that holds the points x, y, x, y, ..."""
        xs, ys = outline[::2], outline[1::2]
        return cls(min(xs), min(ys), max(xs), max(ys))

    def in_pixels(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Its edges in an upright picture of that size, or an InvalidError if it does not fit."""
        across, down = self.frame or (width, height)
        if not all(map(math.isfinite, (*self[:4], across, down))):
            raise InvalidError("the box is not four numbers, or its picture's size is not two")
        is_alike = math.isclose(across * height, down * width, rel_tol=SHAPE_TOLERANCE)
        is_turned = width != height and (across, down) == (height, width)
        if self.frame != FRACTIONS and (is_turned or not is_alike):
            raise InvalidError(
                f"its boxes were drawn on {across:g}×{down:g} pixels, but upright it has "
                f"{width}×{height}, so it was turned, cut, padded or stretched; export the "
                "pictures again with their labels, and with their orientation applied"
            )
        left, right = (round(min(max(0, x / across), 1) * width) for x in (self.left, self.right))
        top, bottom = (round(min(max(0, y / down), 1) * height) for y in (self.top, self.bottom))
        if left >= right or top >= bottom:
            raise InvalidError("the box is empty, or lies outside its picture")
        return left, top, right, bottom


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
        picture.crop(example.box.in_pixels(*picture.size)).save(file, "PNG", compress_level=1)
        return file.getvalue()


def _decode(data: bytes) -> "Image":
    from fogsieve.imaging import reading  # NumPy and Pillow are slow to import

    picture = reading.whole(data)
    picture.info.clear()  # or its orientation would be applied again to each crop
    return picture

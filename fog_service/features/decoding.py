"""From an image file to the pixels that a backbone sees: the whole frame, upright, 8-bit RGB."""

import io
import platform
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
import pic_scale
from PIL import Image, ImageFile, JpegImagePlugin

from fog_service.pictures import Content, Pixels
from fogsieve.errors import InvalidError
from fogsieve.imaging import jpeg, reading

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")

_BICUBIC = pic_scale.Resampling.BICUBIC
# pic-scale asks Pillow for a frame's bytes, which it makes in blocks of this size and then joins.
# In one piece they are copied once less under the interpreter's lock.
ImageFile.MAXBLOCK = 2**20


def is_image(data: bytes) -> bool:
    """Whether the file begins like an image that can be read."""
    return reading.describe(data) is not None


def is_plain(data: bytes, most_pixels: int) -> bool:
    """Whether this is a whole, upright, baseline YCbCr JPEG, which any decoder reads alike."""
    try:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    except Exception:
        return False
    return (
        [layer[0] for layer in image.layer] == [1, 2, 3]
        and image.info.get("adobe_transform", 1) == 1
        and "progressive" not in image.info
        and image.width * image.height <= most_pixels
        and reading.turn_of(image) is None
        and not jpeg.complaint(data)
    )


def decode_all(files: Sequence[Content], side: int) -> list[Pixels | InvalidError]:
    frames: list[Pixels | InvalidError] = []
    for data in files:
        try:
            frames.append(decode(data, side))
        except InvalidError as error:
            frames.append(error.with_traceback(None))  # which would hold on to the files
    return frames


def decode(data: Content, side: int) -> Pixels:
    """The first frame as (side, side, 3), or an InvalidError with the reason."""
    if isinstance(data, bytes):
        return reading.read(data, side, partial(_square, side))
    return _square(side, reading.reduced(Image.fromarray(data), side), None)


def decode_whole(data: bytes) -> Pixels:
    """The first frame at its full size, or an InvalidError with the reason."""
    return reading.read(data, None, _upright)


def _square(side: int, image: Image.Image, turn: reading.Turn) -> Pixels:
    if IS_X86:
        return _upright(_plan(image.size, image.mode, side).resize(image), turn)
    # From ARMv8.1 on, pic-scale's 8-bit arithmetic shifts a flat frame by whole grey levels. These
    # are the same two passes in floats, so that the nodes of a mixed fleet see the same pixels.
    planes = list(image.split()[:3])
    for size in ((image.width, side), (side, side)):
        floats = (pic_scale.resize(plane.convert("F"), size, _BICUBIC) for plane in planes)
        planes = [plane.point(lambda level: level + 0.5).convert("L") for plane in floats]
    return _upright(Image.merge("RGB", planes), turn)


@lru_cache(maxsize=32)
def _plan(size: tuple[int, int], mode: str, side: int) -> pic_scale.Plan:
    """A camera's pictures share a size, and working out the filter takes a fifth of a resize."""
    return pic_scale.Plan(size, (side, side), _BICUBIC, mode, premultiply_alpha=False)


def _upright(image: Image.Image, turn: reading.Turn) -> Pixels:
    if turn is not None:
        image = image.transpose(turn)
    return np.frombuffer(image.tobytes("raw", "RGB"), np.uint8).reshape(image.height, -1, 3)

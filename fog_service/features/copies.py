"""Small copies of pictures: what people look at, and what another backbone can start from.

A copy is an image file. A small file is its own copy. Of any other, the square frame that the
backbone saw is saved as a JPEG, whose comment has the picture's shape.
"""

import io
import struct
from contextlib import suppress

import numpy as np
import simplejpeg
from PIL import Image

from fog_service.features import decoding
from fog_service.pictures import Content, Pixels
from fogsieve.imaging import reading

SMALL_FILE_BYTES = 32 * 1024  # a copy would save little on these
QUALITY = 85  # another backbone learns as well from these as from the frames themselves
SHOWN_SIDE = 256

_SHAPE = struct.Struct(">HH")
_START = b"\xff\xd8\xff\xfe\x00\x0efogsieve"  # a JPEG's first marker, and a comment of 14 bytes
_SIDEWAYS = {
    Image.Transpose.ROTATE_90,
    Image.Transpose.ROTATE_270,
    Image.Transpose.TRANSPOSE,
    Image.Transpose.TRANSVERSE,
}


def small_copy(data: Content, frame: Pixels) -> bytes:
    """`frame` is the picture as the backbone saw it. A copy of a copy is that copy."""
    if isinstance(data, bytes) and (len(data) <= SMALL_FILE_BYTES or data.startswith(_START)):
        return data
    jpeg: bytes = simplejpeg.encode_jpeg(
        np.ascontiguousarray(frame), QUALITY, colorsubsampling="420"
    )
    return _START + _SHAPE.pack(*_shape(data)) + jpeg[2:]


def viewable(copy: bytes) -> bytes:
    """A JPEG in the picture's own proportions, with no metadata."""
    width, height = (
        _SHAPE.unpack_from(copy, len(_START)) if copy.startswith(_START) else _shape(copy)
    )
    scale = SHOWN_SIDE / max(width, height, 1)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    file = io.BytesIO()
    image = Image.fromarray(decoding.decode(copy, SHOWN_SIDE))
    image.resize(size).save(file, "JPEG", quality=QUALITY)
    return file.getvalue()


def _shape(data: Content) -> tuple[int, int]:
    """The upright picture's width and height; a square where only our own decoder reads it."""
    if not isinstance(data, bytes):
        return data.shape[1], data.shape[0]
    with suppress(Exception):  # Pillow's plugins raise every type there is
        image = Image.open(io.BytesIO(data), formats=reading.FORMATS)
        # Asking a PNG for EXIF that it does not have would decode it all over again.
        sideways = "exif" in image.info and reading.turn_of(image) in _SIDEWAYS
        return image.size[::-1] if sideways else image.size
    return 1, 1

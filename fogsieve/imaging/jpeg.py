"""Decoding JPEG files, and telling whole ones from those that were cut short.

The end marker does not tell. Some cameras leave it off a whole picture, and some programs add it
to a part of one, which a decoder then fills up with grey. Only the compressed data itself tells.
"""

import io
import re
from collections.abc import Iterator
from contextlib import suppress

import simplejpeg
from PIL import Image

from fogsieve.errors import InvalidError

START, END = b"\xff\xd8", b"\xff\xd9"

_SCAN, _PROGRESSIVE_FRAME = 0xDA, 0xC2
_METADATA = {*range(0xE0, 0xF0), 0xFE}
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # but for restart markers, which lie in a scan
_COEFFICIENTS = 64  # of a block
_DATA_RAN_OUT = re.compile("premature end|instead of RST", re.I)  # in libjpeg's warnings
_GENUINE_ZEROS = 16  # at the end of a scan; any more stand where data was never written
_COLOURS = {"RGB": "RGBA", "L": "GRAY"}  # simplejpeg's names; Pillow takes RGBA without a copy


def load(image: Image.Image, data: bytes) -> Image.Image:
    """The pixels of the JPEG `data`, which Pillow has opened as `image`, at that image's scale."""
    if "progressive" in image.info:
        _require_all_scans(data)
    if quick := _strictly(image, data):
        return quick
    _require_all_blocks(data)
    ended = data + END
    if quick := _strictly(image, ended):
        return quick
    image.fp = io.BytesIO(ended)  # type: ignore[attr-defined]  # Pillow has yet to read the pixels
    return image


def complaint(data: bytes) -> str:
    """libjpeg's first warning about the file, or nothing if it is flawless."""
    try:
        is_cmyk = simplejpeg.decode_jpeg_header(data)[2] in ("CMYK", "YCCK")
        simplejpeg.decode_jpeg(data, "CMYK" if is_cmyk else "GRAY", min_width=1, min_height=1)
    except ValueError as warning:
        return str(warning)
    return ""


def _strictly(image: Image.Image, data: bytes) -> Image.Image | None:
    """Pillow's pixels in a seventh less time, if the file has no flaw at all."""
    if colours := _COLOURS.get(image.mode):
        with suppress(ValueError):
            pixels = simplejpeg.decode_jpeg(
                data, colours, min_width=image.width, min_height=image.height
            )
            return Image.fromarray(pixels[..., 0] if colours == "GRAY" else pixels)
    return None


def _require_all_blocks(data: bytes) -> None:
    # Only the first warning is told, so the harmless causes of one are taken out beforehand.
    bare = START + b"".join(part for kind, part in _segments(data) if kind not in _METADATA)
    warning = complaint(bare + END)
    if "extraneous bytes" in warning and bare.endswith(bytes(_GENUINE_ZEROS)):
        warning = complaint(bare.rstrip(b"\0") + bytes(_GENUINE_ZEROS) + END)
    if _DATA_RAN_OUT.search(warning):
        raise InvalidError("the image is truncated: a part of the JPEG's picture is missing")


def _require_all_scans(data: bytes) -> None:
    """A progressive file that ends between two scans draws no warning, only a blurred picture."""
    missing: set[tuple[int, int]] = set()  # (component, coefficient), until its last bit has come
    for kind, part in _segments(data):
        if kind == _PROGRESSIVE_FRAME:
            missing = {(each, n) for each in part[10::3] for n in range(_COEFFICIENTS)}
        elif kind == _SCAN:
            components = part[5 : 5 + 2 * part[4] : 2]
            first, last, bits = part[5 + 2 * part[4] :][:3]
            if bits & 0x0F == 0:
                missing -= {(each, n) for each in components for n in range(first, last + 1)}
    if missing:
        raise InvalidError("the image is truncated: the JPEG's last scans are missing")


def _segments(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The first picture's segments by kind, each scan with its data, less any stray bytes."""
    end = len(START)
    while (marker := _MARKER.search(data, end)) and marker[0] != END:
        kind, start = marker[0][1], marker.end()
        end = start + int.from_bytes(data[start : start + 2])
        if kind == _SCAN:
            following = _MARKER.search(data, end)
            end = following.start() if following else len(data)
        yield kind, data[marker.start() : end]

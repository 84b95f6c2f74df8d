"""The samples of files that hold more than 8 bits of each, as scientific cameras write them."""

import io
import logging
import math
import operator
import re
from importlib.util import find_spec
from typing import Any

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from fogsieve import limits
from fogsieve.errors import InvalidError
from fogsieve.imaging import grey_levels

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# In tifffile's names. The node's image holds the codecs for these alone (deploy/Dockerfile).
COMPRESSIONS = ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "LZMA", "ZSTD", "JPEG")

_PHOTOMETRICS = ("MINISBLACK", "MINISWHITE", "RGB", "CFA", "LINEAR_RAW")
_PILLOWS_OWN = ("CMYK", "LAB")  # modes of printers and editors, whose samples fill their range
_PILLOWS_GREYS = {("I;16", b"II"), ("I;16B", b"MM"), ("F", b"II")}  # by mode and byte order
_BLACK_IS_ZERO = 1  # as a photometric interpretation
_SAMPLE_BYTES = 8 * limits.IMAGE_PIXELS  # the largest picture, as 16-bit RGBA
_UNSIGNED = 1  # as a TIFF sample format
_PREMULTIPLIED_ALPHA, _ALPHA = 1, 2  # as kinds of extra sample
_THUMBNAIL = 1  # as a bit of a page's type
_OPAQUE = 250
_PNG_DEPTH = 24  # where the header gives it
_DEEP_PPM = re.compile(rb"P6(?:(?:\s|#.*\n)++\d+){2}(?:\s|#.*\n)++65535\s")

# These log each flaw of a file's metadata.
for library in ("imagecodecs", "tifffile", "PIL.TiffImagePlugin"):
    logging.getLogger(library).setLevel(logging.CRITICAL)


def is_beyond_pillow(image: Image.Image) -> bool:
    """Whether Pillow, which has opened this TIFF file, would misread its samples."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile) or image.mode in _PILLOWS_OWN:
        return False
    if image.is_animated and image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _THUMBNAIL:
        return True
    is_plain_grey = image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == _BLACK_IS_ZERO
    if is_plain_grey and (image.mode, image.tag_v2.prefix) in _PILLOWS_GREYS:
        return False
    bits = image.tag_v2.get(ExifTags.Base.BitsPerSample, [1])
    formats = image.tag_v2.get(ExifTags.Base.SampleFormat, [_UNSIGNED])
    return bool(max(bits) > 8 or set(formats) != {_UNSIGNED})


def shown(image: Image.Image, data: bytes) -> Image.Image:
    """An image that Pillow has opened, in 8 bits a sample."""
    if image.mode[0] in "IF":  # deep grey
        samples = np.asarray(image)
        grey = grey_levels.eight_bits(samples[..., None], is_grey=True)[..., 0]
        if "transparency" in image.info:
            grey[samples == image.info["transparency"]] = 255
        return Image.fromarray(grey)
    if image.format == "PNG" and data[_PNG_DEPTH] == 16:  # of which Pillow keeps the high bytes
        samples = _deep_samples(data, "png")
        has_alpha = samples.shape[2] in (2, 4)
        return _image(samples[..., :-1], samples[..., -1]) if has_alpha else _image(samples)
    if image.format == "PPM" and _DEEP_PPM.match(data):
        samples = _deep_samples(data, "ppm")
        return _image(samples) if samples.max() < 2**14 else image
    if image.mode == "RGBA" and image.getbbox() is None:  # a sensor may leave alpha empty
        colours = image.convert("RGB")
        return image if colours.getcolors(1) else colours
    return _without_band(image) if image.format == "TIFF" else image


class Tiff:
    """The first full-size page of a TIFF file, whose samples are not read until it is `shown`."""

    format = "TIFF"

    def __init__(self, data: bytes) -> None:
        import tifffile

        pages: Any = tifffile.TiffFile(io.BytesIO(data)).pages
        self._page = next((page for page in pages if not page.is_reduced), pages.first)
        self.size: tuple[int, int] = self._page.imagewidth, self._page.imagelength
        self.orientation: int = self._page.tags.valueof("Orientation", 1)
        self._colours = _name(self._page.tags.valueof("PhotometricInterpretation", "MINISBLACK"))
        samples = max(math.prod(self._page.shaped), math.prod(self._page.chunks))
        self.sample_bytes: int = samples * self._page.dtype.itemsize if self._page.dtype else 0

    def shown(self) -> Image.Image:
        """In 8 bits a sample: three or more bands as RGB, and else the first as grey."""
        page = self._page
        self._require_readable()
        ends = map(operator.add, page.dataoffsets, page.databytecounts)
        if not page.is_contiguous and max(ends) > page.parent.filehandle.size:
            raise EOFError("the file ends before its last samples")  # which tifffile makes zeros
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # the first slice of a volume
        bands = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
        alpha, kind = None, page.extrasamples[0] if page.extrasamples else None
        if kind in (_ALPHA, _PREMULTIPLIED_ALPHA) and len(page.extrasamples) == 1:
            bands, alpha = bands[..., :-1], bands[..., -1]
        image = _image(bands[..., : 3 if bands.shape[2] >= 3 else 1], alpha)
        if "A" in image.mode and kind == _PREMULTIPLIED_ALPHA:
            premultiplied = image.mode.replace("A", "a")
            return Image.frombytes(premultiplied, image.size, image.tobytes()).convert(image.mode)
        if self._colours == "MINISWHITE":
            return Image.eval(image.getchannel(0), lambda level: 255 - level)
        return _without_band(image)

    def _require_readable(self) -> None:
        page = self._page
        compression, colours = _name(page.compression), self._colours
        if page.dtype is None or page.dtype.kind not in "uif":
            fault = f"{page.bitspersample}-bit samples of the type {_name(page.sampleformat)}"
            fault = "complex samples" if page.dtype and page.dtype.kind == "c" else fault
            remedy = "whole or floating-point numbers"
        elif compression not in COMPRESSIONS:
            fault, remedy = f"the compression {compression}", "LZW, deflate or no compression"
        elif colours not in _PHOTOMETRICS and (colours, compression) != ("YCBCR", "JPEG"):
            fault, remedy = f"{page.bitspersample}-bit {colours} colours", "grey or RGB colours"
        elif self.sample_bytes > _SAMPLE_BYTES:
            fault, remedy = f"over {_SAMPLE_BYTES // 10**6} MB of samples", "fewer bands or pixels"
        elif (compression != "NONE" or page.bitspersample % 8) and not find_spec("imagecodecs"):
            raise InvalidError(
                "this compressed TIFF image needs a library that the small install leaves out; "
                "run `pip install imagecodecs` there, or save the image with no compression"
            )
        else:
            return
        raise InvalidError(f"a TIFF image with {fault} cannot be read; save it with {remedy}")


def _deep_samples(data: bytes, codec: str) -> grey_levels.Samples:
    import av  # slow to import

    decoder: Any = av.CodecContext.create(codec, "r")
    try:
        frame = (decoder.decode(av.Packet(data)) or decoder.decode(None))[0]  # None flushes
    except av.FFmpegError:
        raise InvalidError("the image is truncated or damaged") from None
    channels = len(frame.format.components)
    kind = ">u2" if frame.format.is_big_endian else "<u2"
    rows = np.frombuffer(memoryview(frame.planes[0]), kind).reshape(frame.height, -1)
    return rows[:, : frame.width * channels].reshape(frame.height, -1, channels).astype(np.uint16)


def _image(bands: grey_levels.Samples, alpha: grey_levels.Samples | None = None) -> Image.Image:
    levels = grey_levels.eight_bits(bands, is_grey=bands.shape[2] == 1 and alpha is None)
    image = Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
    opacity = None if alpha is None else grey_levels.by_depth(alpha[..., None])[..., 0]
    if opacity is not None and opacity.max() >= _OPAQUE:  # else a sensor's spare or infrared band
        image.putalpha(Image.fromarray(opacity))
    return image


def _without_band(image: Image.Image) -> Image.Image:
    """Writers tag any fourth band as alpha. True alpha is mostly clear or opaque, or all alike."""
    if image.mode != "RGBA":
        return image
    counts = image.getchannel("A").histogram()
    partly_clear = sum(counts[255 - _OPAQUE : _OPAQUE])
    is_band = partly_clear > sum(counts) / 2 and max(counts) < sum(counts) / 2
    return image.convert("RGB") if is_band else image


def _name(code: object) -> str:
    """tifffile gives a number where it knows no name."""
    return str(getattr(code, "name", code))

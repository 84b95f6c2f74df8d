"""Reading the first frame of an image file as opaque 8-bit RGB, in bounded memory."""

import io
import math
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from fogsieve import limits
from fogsieve.errors import InvalidError
from fogsieve.imaging import jpeg, sensor_files

T = TypeVar("T")
Turn = Image.Transpose | None  # what makes a picture upright
Finish = Callable[[Image.Image, Turn], T]

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF")
BACKGROUND = 255  # the grey under transparency

_LONGEST_SIDE = 65_535
_OVERSAMPLING = 4  # averaging blocks down to this many times the side leaves bicubic's result
_BAND_ROWS = 16

# Larger images all go to one thread. A lock would not do: each thread keeps the memory it frees.
_LARGE_PIXELS = 16_000_000
_large = ThreadPoolExecutor(1, "large image")

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
# Pillow warns of broken metadata, which does no harm, and of sizes that have our own limit.
warnings.filterwarnings("ignore", module=r"PIL\.")


def describe(data: bytes) -> tuple[str, tuple[int, int]] | None:
    """The format and the size, if the file begins like an image."""
    try:
        image = _open(data)
    except Exception:  # Pillow's plugins raise every type there is
        return None
    return str(image.format), image.size


def whole(data: bytes) -> Image.Image:
    """The upright picture at its full size, or an InvalidError with the reason."""

    def upright(image: Image.Image, turn: Turn) -> Image.Image:
        copy = image.convert("RGB")
        return copy if turn is None else copy.transpose(turn)

    return read(data, None, upright)


def read(data: bytes, side: int | None, finish: Finish[T]) -> T:
    """What `finish` makes of the picture, or an InvalidError with the reason.

    With a `side`, the picture may have been shrunk, though never below that. It is RGB or opaque
    RGBA, and is freed when `finish` returns.
    """
    if not data:
        raise InvalidError("the file is empty")
    try:
        return _read(data, side, finish)
    except InvalidError as refusal:
        reason = str(refusal)
    except UnidentifiedImageError:
        reason = f"not an image, or one cut short; the formats are {', '.join(FORMATS)}"
    except Image.DecompressionBombError:
        reason = (
            f"an image may have at most {limits.IMAGE_PIXELS:,} pixels, {_LONGEST_SIDE:,} a side"
        )
    except Exception as error:
        reason = f"the image is damaged or truncated ({str(error).strip() or repr(error)})"
    raise InvalidError(reason)


def turn_of(image: Image.Image) -> Turn:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # broken EXIF spoils no pixel
        return None


def reduced(image: Image.Image, side: int | None) -> Image.Image:
    """RGB of a modest size, made in bands so that a large image is never copied whole."""
    image.load()
    across, down = (max(1, n // (_OVERSAMPLING * side)) if side else 1 for n in image.size)
    if across == down == 1:
        return _rgb(image)
    small = Image.new("RGB", (math.ceil(image.width / across), math.ceil(image.height / down)))
    for top in range(0, image.height, _BAND_ROWS * down):
        band = image.crop((0, top, image.width, min(top + _BAND_ROWS * down, image.height)))
        small.paste(_rgb(band).reduce((across, down)), (0, top // down))
    return small


def _open(data: bytes) -> Image.Image | sensor_files.Tiff:
    """The file's header. Pillow misreads or refuses many of the TIFF files that sensors write."""
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        if not data.startswith(sensor_files.TIFF_SIGNATURES):
            raise
        return sensor_files.Tiff(data)
    return sensor_files.Tiff(data) if sensor_files.is_beyond_pillow(image) else image


def _read(data: bytes, side: int | None, finish: Finish[T]) -> T:
    image = _open(data)
    held = math.prod(image.size)  # in pixels of four bytes
    if held > limits.IMAGE_PIXELS or max(image.size) > _LONGEST_SIDE:
        raise Image.DecompressionBombError
    if isinstance(image, sensor_files.Tiff):
        held += image.sample_bytes // 4
    elif side:
        image.draft("RGB", (side, side))  # JPEG at a reduced scale, HEIC from its thumbnail
        if "progressive" not in image.info:  # which is held at full size whatever the scale
            held = math.prod(image.size)
    if held > _LARGE_PIXELS:
        return _large.submit(_load, image, data, side, finish).result()
    return _load(image, data, side, finish)


def _load(
    image: Image.Image | sensor_files.Tiff, data: bytes, side: int | None, finish: Finish[T]
) -> T:
    if isinstance(image, sensor_files.Tiff):
        return finish(reduced(image.shown(), side), _UPRIGHT.get(image.orientation))
    with closing(image):  # frees the pixels before the next large image is begun
        if image.format in ("JPEG", "MPO"):
            loaded = jpeg.load(image, data)
            pixels = loaded if loaded.mode == "RGBA" else reduced(loaded, side)
        else:
            pixels = reduced(sensor_files.shown(image, data), side)
        return finish(pixels, turn_of(image))  # asked last: loading a TIFF turns it already


def _rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, (BACKGROUND,) * 3)
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")

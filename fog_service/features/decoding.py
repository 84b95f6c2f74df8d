"""From an image file to the pixels that a backbone sees: the whole frame, upright, 8-bit RGB."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pic_scale
import pillow_heif
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image, JpegImagePlugin, UnidentifiedImageError

from fog_service.pictures import Content, Pixels
from fogsieve import limits
from fogsieve.errors import InvalidError

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF")
BACKGROUND = 255  # the grey under transparency

_BICUBIC = pic_scale.Resampling.BICUBIC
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


def is_image(data: bytes) -> bool:
    """Whether the file begins like an image that can be read."""
    try:
        Image.open(io.BytesIO(data), formats=FORMATS)
    except Exception:
        return False
    return True


def is_plain(data: bytes, most_pixels: int) -> bool:
    """Whether this is a whole, upright, baseline YCbCr JPEG, which any decoder reads alike."""
    try:
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
    except Exception:
        return False
    return (
        [layer[0] for layer in image.layer] == [1, 2, 3]
        and all(layer[3] in image.quantization for layer in image.layer)
        and image.info.get("adobe_transform", 1) == 1
        and "progressive" not in image.info
        and image.width * image.height <= most_pixels
        and b"\xff\xd9" in data[-32:]
        and _turn(image) is None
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
    if not isinstance(data, bytes):
        return _square(_reduced(Image.fromarray(data), side), side, None)
    if not data:
        raise InvalidError("the file is empty")
    try:
        return _decode(data, side)
    except UnidentifiedImageError:
        reason = f"not an image, or one cut short; the formats are {', '.join(FORMATS)}"
    except Image.DecompressionBombError:
        reason = (
            f"an image may have at most {limits.IMAGE_PIXELS:,} pixels, {_LONGEST_SIDE:,} a side"
        )
    except Exception as error:  # Pillow's plugins raise every type there is
        reason = f"the image is damaged or truncated ({str(error).strip() or repr(error)})"
    raise InvalidError(reason)


def _decode(data: bytes, side: int) -> Pixels:
    image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
    pixels = image.width * image.height
    if pixels > limits.IMAGE_PIXELS or max(image.size) > _LONGEST_SIDE:
        raise Image.DecompressionBombError
    image.draft("RGB", (side, side))  # JPEG at a reduced scale, HEIC from its thumbnail
    # A progressive JPEG is held at full size whatever the scale.
    held = pixels if "progressive" in image.info else image.width * image.height
    if held > _LARGE_PIXELS:
        return _large.submit(_frame, image, data, side).result()
    return _frame(image, data, side)


def _frame(image: Image.Image, data: bytes, side: int) -> Pixels:
    with closing(image):  # frees the pixels before the next large image is begun
        whole = _quick_jpeg(image, data) or _reduced(image, side)
        return _square(whole, side, _turn(image))  # asked last: loading a TIFF turns it already


def _square(whole: Image.Image, side: int, turn: Image.Transpose | None) -> Pixels:
    frame = pic_scale.resize(whole, (side, side), _BICUBIC, premultiply_alpha=False)
    if turn is not None:
        frame = frame.transpose(turn)
    return np.frombuffer(frame.tobytes("raw", "RGB"), np.uint8).reshape(side, side, 3)


def _quick_jpeg(image: Image.Image, data: bytes) -> Image.Image | None:
    """Pillow's pixels in a seventh less time, as opaque RGBA. Flawed files are left to Pillow."""
    if image.format not in ("JPEG", "MPO") or image.mode != "RGB":
        return None
    try:
        pixels = simplejpeg.decode_jpeg(
            data, "RGBA", min_width=image.width, min_height=image.height
        )
    except ValueError:
        return None
    return Image.fromarray(pixels)


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # broken EXIF spoils no pixel
        return None


def _reduced(image: Image.Image, side: int) -> Image.Image:
    """RGB of a modest size, made in bands so that a large image is never copied whole."""
    image.load()
    white = _white(image) if image.mode[0] in "IF" else None
    across, down = (max(1, length // (_OVERSAMPLING * side)) for length in image.size)
    if across == down == 1:
        return _rgb(image, white)
    small = Image.new("RGB", (math.ceil(image.width / across), math.ceil(image.height / down)))
    for index, band in enumerate(_bands(image, _BAND_ROWS * down)):
        small.paste(_rgb(band, white).reduce((across, down)), (0, index * _BAND_ROWS))
    return small


def _bands(image: Image.Image, rows: int) -> Iterator[Image.Image]:
    for top in range(0, image.height, rows):
        yield image.crop((0, top, image.width, min(top + rows, image.height)))


def _rgb(image: Image.Image, white: float | None) -> Image.Image:
    if white:
        values = _values(image)
        grey = (values * (255 / white) + 0.5).astype(np.uint8)
        grey[values == image.info.get("transparency", -1)] = BACKGROUND
        image = Image.fromarray(grey)
    elif image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, (BACKGROUND,) * 3)
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def _white(image: Image.Image) -> float:
    """Full scale for deep grey: the least usual depth that holds the brightest pixel."""
    peak = max(float(_values(band).max()) for band in _bands(image, 256))
    depths = (1, 8, 10, 12, 14, 16) if image.mode == "F" else (8, 10, 12, 14, 16)
    return next((2.0**bits - 1 for bits in depths if peak <= 2**bits - 1), peak)


def _values(image: Image.Image) -> NDArray[np.float32]:
    return np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)

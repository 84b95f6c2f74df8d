"""From an image file to the pixels that a backbone sees: the whole frame, upright, 8-bit RGB."""

import io
import threading
import warnings
from contextlib import nullcontext

import numpy as np
import pic_scale
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from fogsieve import limits
from fogsieve.errors import InvalidError

Pixels = NDArray[np.uint8]

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF")
BACKGROUND = (255, 255, 255)  # under transparency

# Larger images are decoded one at a time, so that memory does not grow with the cores.
_LARGE_PIXELS = 16_000_000
_large = threading.Lock()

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


def decode(data: bytes, side: int) -> Pixels:
    """The first frame as (side, side, 3), or an InvalidError with the reason."""
    if not data:
        raise InvalidError("the file is empty")
    try:
        return _decode(data, side)
    except UnidentifiedImageError:
        reason = f"not an image in a known format ({', '.join(FORMATS)})"
    except Image.DecompressionBombError:
        reason = f"the image has more than {limits.IMAGE_PIXELS:,} pixels"
    except Exception as error:  # Pillow's plugins raise every type there is
        reason = f"the image is damaged or truncated ({str(error).strip() or repr(error)})"
    raise InvalidError(reason)


def _decode(data: bytes, side: int) -> Pixels:
    image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
    pixels = image.width * image.height
    if pixels > limits.IMAGE_PIXELS:
        raise Image.DecompressionBombError
    with _large if pixels > _LARGE_PIXELS else nullcontext():
        image.draft("RGB", (side, side))
        image.load()
        turn = _turn(image)
        image = pic_scale.resize(_rgb(image), (side, side), pic_scale.Resampling.BICUBIC)
    return np.asarray(image if turn is None else image.transpose(turn))


def _turn(image: Image.Image) -> Image.Transpose | None:
    try:
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # broken EXIF spoils no pixel
        return None


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":
        image = _eight_bits(image)
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, BACKGROUND)
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def _eight_bits(image: Image.Image) -> Image.Image:
    """Deep grey, scaled by the least usual depth that holds its brightest pixel."""
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0).clip(0)
    depths = (1, 8, 10, 12, 14, 16) if image.mode == "F" else (8, 10, 12, 14, 16)
    peak = float(values.max())
    white = next((2**bits - 1 for bits in depths if peak <= 2**bits - 1), peak)
    return Image.fromarray((values * (255 / white) + 0.5).astype(np.uint8))

"""PIL images and arrays as lossless files, so that the node treats them like any other."""

import io
from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps

from fogsieve.errors import InvalidError

PNG_MODES = {"1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B"}
TIFF_MODES = {"CMYK", "LAB", "I", "F", "I;16L"}


def encode(frame: object) -> bytes:
    if not (hasattr(type(frame), "__array_interface__") or hasattr(frame, "__array__")):
        raise InvalidError(
            "an image is a path, bytes, an open file, a PIL image or an array, "
            f"not {type(frame).__name__}; labels go in the next argument"
        )
    image = frame if isinstance(frame, Image.Image) else _from_array(np.asarray(frame))
    try:
        image.load()
    except OSError as error:
        raise InvalidError(f"the image cannot be read: {error}") from error
    except (AssertionError, ValueError) as error:  # Pillow's two ways to say so
        raise InvalidError("the image is closed; send it inside its `with` block") from error
    with suppress(Exception):  # broken EXIF fails in many ways, and the pixels are still good
        image = ImageOps.exif_transpose(image)
    file = io.BytesIO()
    if image.mode in TIFF_MODES:
        image.save(file, "TIFF")
    else:
        image = image if image.mode in PNG_MODES else image.convert("RGBA")
        image.save(file, "PNG", compress_level=1)
    return file.getvalue()


def _from_array(pixels: np.ndarray) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if not pixels.size or not (pixels.ndim == 2 or pixels.shape[2:] in ((3,), (4,))):
        raise InvalidError(
            "an image array has the shape (height, width) or (height, width, 1, 3 or 4 channels), "
            f"not {pixels.shape}"
        )
    if pixels.dtype.kind in "fb" and pixels.min() >= 0 and pixels.max() <= 1:
        pixels = np.rint(pixels.astype(np.float32) * 255).astype(np.uint8)
    if not (pixels.dtype == np.uint8 or (pixels.dtype == np.uint16 and pixels.ndim == 2)):
        raise InvalidError(
            "an image array holds uint8, floats from 0 to 1, or uint16 if it is grey; "
            f"convert this {pixels.dtype} array with .astype('uint8') if it runs from 0 to 255"
        )
    return Image.fromarray(pixels)

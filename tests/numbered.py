"""Pictures that are numbers, with stand-ins for the CNN and for training that know them as such."""

import zlib
from dataclasses import replace

import numpy as np
from PIL import Image

from fog_service import pictures
from fog_service.features.decoding import decode_whole
from fogsieve.head import Head
from tests.pictures import encode

FINGERPRINT, DIMENSIONS = "0" * 16, 32
BITS, SIDE = 8, 32  # a picture shows its number's bits as black and white stripes


def hash_of(number):
    return pictures.hash_of(b"%d" % number)


def with_id(id):
    """The number of the picture that has this id, or else the id."""
    return _BY_ID.get(id, id)


_BY_ID = {hash_of(number).hex(): number for number in range(2**BITS)}


def frame(numbers):
    """An image file that shows them side by side, above ground that stays where it is."""
    stripes = 255 * np.unpackbits(np.array(list(numbers), np.uint8)).repeat(SIDE // BITS)
    ground = np.random.default_rng(0).integers(0, 256, (SIDE, len(stripes)), np.uint8)
    return encode(Image.fromarray(np.vstack([np.tile(stripes, (SIDE // 2, 1)), ground])))


def seen(picture, number):
    """Its vector begins with its number, and is far from every other's."""
    vector = 1_000 * np.random.default_rng(number).standard_normal(DIMENSIONS, np.float32)
    vector[0] = number
    return replace(picture, data=b"", hash=hash_of(number), space=FINGERPRINT, vector=vector)


class Extractor:
    async def see(self, items, *, with_copies=False, urgent=False):
        return [self._see(item, with_copies) for item in items]

    def _see(self, picture, with_copy):
        pixels = decode_whole(picture.data) if isinstance(picture.data, bytes) else picture.data
        (number,) = np.packbits(pixels[0, :: SIDE // BITS, 0] > 127).tolist()
        return seen(replace(picture, copy=frame([number]) if with_copy else picture.copy), number)


def head(space, classes):
    """It answers each picture with some class, which their names decide. None if there are none."""
    if not classes:
        return None
    draws = (np.random.default_rng(zlib.crc32(each.name.encode())) for each in classes)
    weight = np.array([each.standard_normal(DIMENSIONS, np.float32) for each in draws]) / 10_000
    zeros = np.zeros(len(classes), np.float32)
    tensors = {"weight": weight, "bias": zeros, "prototypes": weight, "reach": zeros}
    return Head(1, space, classes, tensors)

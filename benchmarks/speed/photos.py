"""Camera-sized files with the detail of real photos, tiled from the grocery81 set."""

import os
from functools import cache
from itertools import product
from pathlib import Path
from random import Random

from PIL import Image

from benchmarks.report import datasets
from fog_service.features import decoding  # noqa: F401 (registers HEIF)
from tests.pictures import encode

# name: size, a tile's side, how many differ, format, options
KINDS = {
    "512 px JPEG": ((512, 384), 256, 32, "JPEG", {"quality": 80}),
    "1080p JPEG": ((1920, 1080), 540, 16, "JPEG", {"quality": 65}),
    "12 MP JPEG": ((4032, 3024), 504, 2, "JPEG", {"quality": 90}),
    "512 px PNG": ((512, 384), 256, 8, "PNG", {}),
    "512 px WebP": ((512, 384), 256, 8, "WEBP", {"quality": 80}),
    "12 MP HEIC with a thumbnail, as phones save": (
        (4032, 3024),
        504,
        1,
        "HEIF",
        {"thumbnails": [320], "enc_params": {"preset": "ultrafast"}},
    ),
    "1080p HEIC without one": ((1920, 1080), 540, 1, "HEIF", {"enc_params": {"preset": "fast"}}),
    "32 px PNG": ((32, 32), 32, 32, "PNG", {}),
}


def class_folders(name: str, split: str) -> list[Path]:
    return sorted((datasets() / name / split).glob("*/*"))


@cache
def photos(kind: str) -> list[bytes]:
    size, side, count, format, options = KINDS[kind]
    sources, random = class_folders("grocery81", "train"), Random(0)
    files = []
    for _ in range(count):
        photo = Image.new("RGB", size)
        for corner in product(range(0, size[0], side), range(0, size[1], side)):
            photo.paste(Image.open(random.choice(sources)).resize((side, side)), corner)
        files.append(encode(photo, format, **options))
    return files


def fresh(kind: str, count: int) -> list[bytes]:
    """JPEG or PNG files that no node has seen: decoders ignore the tail, and hashes do not."""
    files = photos(kind)
    return [files[index % len(files)] + os.urandom(8) for index in range(count)]

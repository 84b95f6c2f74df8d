"""Seeded pictures that any backbone tells apart, and archives of them."""

import io
import tarfile
import zipfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image


def _generator(*words) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(str(word).encode()) for word in words])


def drawing(kind, seed=0, size=(64, 64)) -> Image.Image:
    """A texture that `kind` (any label) decides, under noise that `seed` decides."""
    style = _generator(kind)
    x, y = np.meshgrid(*(np.linspace(-1, 1, side) for side in size))
    waves = 0
    for _ in range(2):
        angle, (across, down) = style.uniform(0, np.pi), style.uniform(-1, 1, 2)
        stripes, rings = x * np.cos(angle) + y * np.sin(angle), np.hypot(x - across, y - down)
        field = (stripes, stripes, rings, np.arctan2(y - down, x - across))[style.integers(4)]
        waves = 2 * waves + (np.sin(field * style.uniform(3, 30)) > style.uniform(-0.7, 0.7))
    texture = style.choice([25, 128, 230], size=(4, 3))[waves]
    noise = _generator(kind, seed).integers(-8, 9, texture.shape)
    return Image.fromarray((texture + noise).astype(np.uint8))


def encode(image: Image.Image, format="PNG", **options) -> bytes:
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def picture(kind, seed=0, size=(64, 64), format="JPEG") -> bytes:
    """One image file of the class `kind`. Each seed gives other bytes."""
    return encode(drawing(kind, seed, size), format)


def pictures(kind, count, start=0) -> list[bytes]:
    return [picture(kind, seed) for seed in range(start, start + count)]


def class_files(kinds, count, start=0) -> dict[str, bytes]:
    """`count` pictures of each kind, by their paths KIND/SEED.jpg."""
    seeds = range(start, start + count)
    return {f"{kind}/{seed}.jpg": picture(kind, seed) for kind in kinds for seed in seeds}


def write_folder(root: Path, files: dict[str, bytes]) -> Path:
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def zipped(files: dict[str, bytes], compression=zipfile.ZIP_DEFLATED) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def tarred(files: dict[str, bytes], compression="") -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=f"w:{compression}") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()

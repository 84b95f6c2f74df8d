"""Fixed-camera sets in which only a position differs, drawn afresh from a seed."""

import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

SIDE, TRAIN, TEST = 224, 40, 40


def needle(position: int, rng: np.random.Generator) -> Image.Image:
    """A dial whose needle lies anywhere in one of eight sectors."""
    image = Image.new("RGB", (SIDE, SIDE), (90, 90, 95))
    draw = ImageDraw.Draw(image)
    draw.ellipse((16, 16, 208, 208), fill=(235, 235, 225), outline=(20, 20, 20), width=5)

    def spoke(angle: float, start: int, end: int, width: int) -> None:
        points = [(112 + r * math.cos(angle), 112 + r * math.sin(angle)) for r in (start, end)]
        draw.line(points, fill=(30, 20, 20), width=width)

    for tick in range(24):
        spoke(tick * math.pi / 12, 78, 88, 2)
    spoke((position + rng.uniform(0.1, 0.9)) * math.pi / 4, 0, 72, 4)
    return image


def lever(position: int, rng: np.random.Generator) -> Image.Image:
    """A slider in one of four notches, behind whatever passes the camera."""
    image = Image.new("RGB", (SIDE, SIDE), (150, 140, 120))
    draw = ImageDraw.Draw(image)
    draw.rectangle((30, 90, 194, 134), fill=(70, 70, 75))
    middle = 52 + 40 * position + rng.uniform(-8, 8)
    draw.rectangle((middle - 8, 80, middle + 8, 144), fill=(200, 40, 30))
    for x, y, size in rng.uniform((0, 0, 10), (SIDE, SIDE, 50), (3, 3)):
        draw.ellipse((x, y, x + size, y + size), fill=tuple(rng.integers(256, size=3).tolist()))
    return image


SETS = {"needle": (needle, 8), "lever": (lever, 4)}


def filmed(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """With a shaking camera, uneven and tinted light, and sensor noise."""
    shake = tuple(rng.uniform(-4, 4, 2))
    shaken = image.rotate(rng.normal(), Image.Resampling.BILINEAR, translate=shake)
    across, down = np.outer(rng.uniform(-0.2, 0.2, 2), np.linspace(-1, 1, SIDE))
    light = (1 + across + down[:, None])[..., None] * rng.uniform(0.6, 1.15)
    pixels = shaken * light * rng.uniform(0.92, 1.08, 3) + rng.normal(0, 4, (SIDE, SIDE, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write(name: str, folder: Path) -> Path:
    """The set as `folder`/{train,test}/CLASS/FILE."""
    (scene, classes), rng = SETS[name], np.random.default_rng(0)
    for position in range(classes):
        for n in range(TRAIN + TEST):
            file = folder / ("train" if n < TRAIN else "test") / str(position) / f"{n}.jpg"
            file.parent.mkdir(parents=True, exist_ok=True)
            filmed(scene(position, rng), rng).save(file, quality=88)
    return folder

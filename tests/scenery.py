"""A drawn landscape, larger than the frame, so that a camera can be knocked."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from tests.pictures import drawing

WIDTH, HEIGHT = 640, 360
DOOR = [0.42, 0.36, 0.58, 0.64]  # where `shows` is, before any knock


@cache
def _landscape(seed, shows):
    rng, image = np.random.default_rng(seed), Image.new("RGB", (2 * WIDTH, 2 * HEIGHT), "grey")
    for _ in range(900):
        corner, colour = rng.integers(0, image.size), tuple(rng.integers(30, 256, 3).tolist())
        ImageDraw.Draw(image).ellipse([*corner, *corner + rng.integers(6, 70, 2)], colour)
    if shows:
        left, top, right, bottom = np.round(np.add(DOOR, 0.5) * (2 * [WIDTH, HEIGHT])).astype(int)
        image.paste(drawing(shows).resize((right - left, bottom - top)), (left, top))
    return np.asarray(image)


def framed(seed, right=0.0, down=0.0, shows=None):
    """The picture, shifted by these shares of the frame."""
    top, left = round((0.5 - down) * HEIGHT), round((0.5 - right) * WIDTH)
    return _landscape(seed, shows)[top : top + HEIGHT, left : left + WIDTH]


def dusk(frame):
    noise = np.random.default_rng(0).normal(0, 3, frame.shape)
    return np.clip(frame * [0.25, 0.25, 0.35] + noise, 0, 255).astype(np.uint8)


def snow(frame):
    flakes = np.random.default_rng(0).random((HEIGHT // 4, WIDTH // 4)) < 0.2
    return np.where(flakes.repeat(4, 0).repeat(4, 1)[..., None], 255, frame // 2 + 120).astype("u1")

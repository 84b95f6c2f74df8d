"""A made-up camera that watches sheep and cows, for the demo. Far ones are smaller."""

import numpy as np
from PIL import Image, ImageDraw

from fogsieve.replies import Mark
from fogsieve_cli.drawn_camera import photograph

SIZE, HORIZON = (640, 400), 70
LENGTHS = {"sheep": 44, "cow": 62}  # in pixels, at the frame's lower edge
COATS = {"sheep": ("#f1efe6", "#2b2623"), "cow": ("#7a4425", "#e9e0d2")}  # body, head


def pasture_frame(seed: int, **numbers: int) -> tuple[bytes, list[Mark]]:
    """A JPEG with so many of each animal, and their marks. The seed decides where they stand."""
    rng, image = np.random.default_rng(seed), _field()
    draw, marks = ImageDraw.Draw(image), list[Mark]()
    kinds = [kind for kind, number in numbers.items() for _ in range(number)]
    # Each has a cell of a grid to itself.
    cells = np.sort(rng.choice(8 * 5, len(kinds), replace=False))
    for kind, cell in zip(rng.permutation(kinds).tolist(), cells.tolist(), strict=True):
        x, y = (50, 110) + np.array([cell % 8, cell // 8]) * (77, 62) + rng.uniform(-11, 11, 2)
        length = LENGTHS[kind] * (0.5 + 0.5 * y / SIZE[1])
        _animal(draw, kind, x, y, length * rng.choice([-1, 1]))
        corners = np.array([x, y, x, y]) + length * np.array([-0.55, -0.35, 0.55, 0.45])
        marks.append({"label": kind, "box": (corners / (2 * SIZE)).round(4).tolist()})
    return photograph(image, rng), marks


def _field() -> Image.Image:
    rng, image = np.random.default_rng(0), Image.new("RGB", SIZE, "#6f9a4e")
    draw = ImageDraw.Draw(image)
    for x, y, width in rng.uniform((0, HORIZON, 10), (*SIZE, 70), (90, 3)):
        draw.ellipse(
            (x, y, x + width, y + width / 4), rng.choice(["#648f45", "#7ca558", "#8d9460"])
        )
    draw.rectangle((0, 0, SIZE[0], HORIZON), "#a9cdea")
    for x in range(0, SIZE[0], 32):
        draw.line((x, HORIZON - 14, x, HORIZON + 6), "#664830", 3)
    draw.line((0, HORIZON - 8, SIZE[0], HORIZON - 8), "#7a5a3c", 2)
    return image


def _animal(draw: ImageDraw.ImageDraw, kind: str, x: float, y: float, length: float) -> None:
    """It faces left if its length is below zero."""
    (body, head), size = COATS[kind], abs(length)
    for along in (-0.32, -0.2, 0.12, 0.24):
        leg = x + along * length
        draw.line((leg, y, leg, y + 0.42 * size), "#33291f", max(2, round(size / 16)))
    for along, up, wide, high, coat in (
        (-0.06, 0, 0.42, 0.24, body),
        (0.4, 0.18, 0.13, 0.12, head),
    ):
        across, down = x + along * length, y - up * size
        corners = across - wide * size, down - high * size, across + wide * size, down + high * size
        draw.ellipse(corners, coat)

"""A made-up camera that watches a farm gate, for the demo."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIZE = (960, 540)
GATE_BOX = [0.3, 0.42, 0.7, 0.84]
NOISE_LEVELS = 3  # of 255, as from a sensor by day


def gate_frame(is_open: bool, seed: int) -> bytes:
    """A JPEG. The seed decides the clouds, the light and the noise."""
    rng = np.random.default_rng(seed)
    image = Image.new("RGB", SIZE, "#a9cdea")
    draw = ImageDraw.Draw(image)
    for x, y in rng.uniform((0, 10), (860, 90), (4, 2)):
        draw.ellipse((x, y, x + 150, y + 34), "#eef3f7")
    draw.ellipse((-260, 150, 520, 420), "#86a877")
    draw.ellipse((380, 130, 1240, 440), "#759c6a")
    draw.rectangle((0, 250, 960, 540), "#6f9a4e")
    draw.polygon([(455, 250), (505, 250), (740, 540), (220, 540)], "#b9a887")
    for x, y, radius in ((110, 190, 62), (215, 215, 42), (850, 185, 70)):
        draw.rectangle((x - 7, y, x + 7, y + radius + 40), "#5a4330")
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), "#3f6b3a")
    for start, end in ((0, 320), (640, 960)):  # the fence on either side
        for y in (320, 360, 400):
            draw.line((start, y, end, y), "#7a5a3c", 9)
        for x in range(start, end + 1, 80):
            draw.line((x, 295, x, 435), "#664830", 14)
    far_end, shortening = (385, 0.55) if is_open else (628, 1)
    bars = [(y, 250 + (y - 250) * shortening) for y in range(300, 425, 30)]
    for near, far in [*bars, (bars[-1][0], bars[0][1])]:
        draw.line((332, near, far_end, far), "#e8ecef", 8)
    draw.line((332, bars[0][0], 332, bars[-1][0]), "#e8ecef", 9)
    draw.line((far_end, bars[0][1], far_end, bars[-1][1]), "#e8ecef", 9)
    return photograph(image, rng)


def photograph(image: Image.Image, rng: np.random.Generator) -> bytes:
    """A drawing as a camera would give it: blurred, in some light, with noise, as a JPEG."""
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(0.8))) * rng.uniform(0.85, 1.05)
    pixels += rng.normal(0, NOISE_LEVELS, pixels.shape)
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=88)
    return file.getvalue()

"""A counting region's pictures. Their copies are large, since things are found in them."""

import io
import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
import simplejpeg
from PIL import Image, ImageDraw

from fog_service.features import copies, likeness
from fog_service.features.decoding import decode_whole
from fog_service.finding.maps import CELL
from fog_service.pictures import Box, Picture, Pixels, Scene, hash_of
from fogsieve.errors import InvalidError

MOST_PIXELS, QUALITY = 1920 * 1080, 92
SHOWN_SIDE = 960
NAMED_COLOUR, UNNAMED_COLOUR = "#00e676", "#ff9100"


def of(picture: Picture, place: Box) -> Picture:
    """From the region's pixels. All later work is on the copy, so it can be done again alike."""
    pixels = np.asarray(picture.data)
    if (scale := math.sqrt(MOST_PIXELS / pixels[..., 0].size)) < 1:
        size = [max(1, int(side * scale)) for side in pixels.shape[1::-1]]
        pixels = np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR))
    copy = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), QUALITY, colorsubsampling="420")
    hash = hash_of(f"{picture.name}{place}".encode() + copy)
    return replace(picture, data=b"", copy=copy, hash=hash, scene=Scene(place))


def show_the_same(one: Picture, other: Picture) -> bool:
    """Whether only noise parts them, even in squares as small as the finder's cells."""
    if not (one.copy and other.copy and one.scene and other.scene):
        return False
    with suppress(InvalidError):  # a damaged copy
        images = (Image.fromarray(decode_whole(copy)) for copy in (one.copy, other.copy))
        change = likeness.difference(*(image.reduce(CELL).tobytes() for image in images))
        return one.scene.place == other.scene.place and change <= likeness.CHANGE_LEVELS
    return False


def cut(pixels: Pixels, place: Box, thing: Box) -> Pixels:
    """What a region's picture shows of a thing."""
    return Box(*np.clip(thing.within(place), 0, 1)).cut(pixels)


def viewable(picture: Picture) -> bytes:
    """Any picture's copy as a JPEG for people. A counting region's has boxes round its things."""
    assert picture.copy
    if not (scene := picture.scene):
        return copies.viewable(picture.copy)
    image, file = Image.fromarray(decode_whole(picture.copy)), io.BytesIO()
    scale = SHOWN_SIDE / max(image.size)
    image = image.resize((math.ceil(image.width * scale), math.ceil(image.height * scale)))
    draw = ImageDraw.Draw(image)
    for thing in scene.things:
        corners = np.multiply(thing.box.within(scene.place), 2 * image.size).tolist()
        draw.rectangle(corners, outline=NAMED_COLOUR if thing.label else UNNAMED_COLOUR, width=3)
    image.save(file, "JPEG", quality=85)
    return file.getvalue()

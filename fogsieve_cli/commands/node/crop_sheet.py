"""`fogsieve learn --dry-run --sheet`: one picture of what would be taught, a row for each class."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from PIL import Image, ImageDraw, ImageFont

from fogsieve.client.inputs import Source
from fogsieve.errors import InvalidError
from fogsieve.imaging import reading

MOST_CLASSES = 100
COLUMNS = 12
TILE = 96  # pixels, as are the next two
GAP = 6
CAPTION = 26
PAPER = (235, 235, 235)

T = TypeVar("T")


def save(classes: Mapping[str, Sequence[Source]], file: Path) -> None:
    """Rows have their numbers in the list of classes, and names only where the font has them."""
    shown = _spread(list(enumerate(sorted(classes), 1)), MOST_CLASSES)
    row_height = CAPTION + TILE + GAP
    sheet = Image.new("RGB", (GAP + COLUMNS * (TILE + GAP), len(shown) * row_height), PAPER)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for row, (number, name) in enumerate(shown):
        pictures, top = _spread(classes[name], COLUMNS), row * row_height
        title = f"{number}. {name}" if name.isascii() else f"Class {number} in the list"
        caption = f"{title} ({len(pictures)} of {len(classes[name]):,})"
        draw.text((GAP, top + GAP), caption, "black", font)
        for column, picture in enumerate(pictures):
            tile = reading.read(picture.read(), TILE, _tile)
            sheet.paste(tile, (GAP + column * (TILE + GAP), top + CAPTION))
    try:
        sheet.save(file)
    except (OSError, ValueError, KeyError) as error:
        raise InvalidError(f"cannot save {file} ({error}); name a .jpg or .png file") from None


def _spread(items: Sequence[T], most: int) -> list[T]:
    """At most so many, evenly from all of them."""
    wanted = min(most, len(items))
    return [items[n * len(items) // wanted] for n in range(wanted)]


def _tile(image: Image.Image, turn: reading.Turn) -> Image.Image:
    upright = image if turn is None else image.transpose(turn)
    scale = TILE / max(upright.size)
    width, height = (max(1, round(side * scale)) for side in upright.size)
    return upright.convert("RGB").resize((width, height))

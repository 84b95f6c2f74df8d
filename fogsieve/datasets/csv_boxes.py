"""The boxes in a table: in the columns that the user names, or under well-known headings."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from fogsieve.datasets.examples import FRACTIONS, LARGEST_FRACTION, Box, Example
from fogsieve.datasets.hints import (
    BOXES,
    CENTRE_AND_SIZE,
    CORNER_AND_SIZE,
    CORNERS,
    PICTURE_SIZE,
)
from fogsieve.datasets.tables import Row, Table, flag
from fogsieve.errors import InvalidError

SAMPLE_ROWS = 200  # from which a column's meaning is judged

# The headings that are read, the first that fit. Beside `w` and `h`, `width` is the picture's.
_CORNERS = ("xmin ymin xmax ymax", "x1 y1 x2 y2", "left top right bottom")
_TOP_LEFTS = ("x y", "left top", "xmin ymin", "bboxx bboxy")
_CENTRES = ("xcenter ycenter", "xcentre ycentre", "centerx centery", "centrex centrey", "cx cy")
_SIZES = ("bboxwidth bboxheight", "w h", "width height")
_HEADINGS = {
    **dict.fromkeys(_CORNERS, CORNERS),
    **{f"{corner} {size}": CORNER_AND_SIZE for corner in _TOP_LEFTS for size in _SIZES},
    **{f"{centre} {size}": CENTRE_AND_SIZE for centre in _CENTRES for size in _SIZES},
}
_PICTURE_SIZES = [
    f"{word}{width} {word}{height}"
    for word in ("image", "img", "picture", "")
    for width, height in (("width", "height"), ("w", "h"))
]
_MAKERS: dict[tuple[str, ...], Callable[..., Box]] = {
    CORNERS: Box,
    CORNER_AND_SIZE: Box.from_corner,
    CENTRE_AND_SIZE: Box.from_centre,
}
_ANGLE = re.compile(r"(?:b?box)?(?:angle|rotation|rot|theta)(?:deg|degrees|rad|radians)?")
_THOUSANDS = re.compile(r"[1-9][.,]\d{3}")


@dataclass
class Boxes:
    """Which columns hold a table's boxes. Without `edges`, its rows are about whole pictures."""

    kind: tuple[str, ...] = ()  # what each of the edges is
    edges: list[int] = field(default_factory=list)
    picture_size: list[int] = field(default_factory=list)
    angles: list[int] = field(default_factory=list)
    is_named: bool = False  # by the user

    @property
    def columns(self) -> list[int]:
        return [*self.edges, *self.picture_size, *self.angles]

    def example(self, row: Row, name: str, label: str | None) -> Example:
        try:
            return Example(name, label, self._box(row))
        except InvalidError as error:
            return Example(name, error=str(error))

    def _box(self, row: Row) -> Box | None:
        if not (numbers := _numbers(row, self.edges, "box")):
            return None
        if any(_numbers(row, self.angles, "angle")):
            raise InvalidError("it has a rotated box, and only upright ones are read")
        box = _MAKERS[self.kind](*numbers)
        width, height = _numbers(row, self.picture_size, "size") or (0, 0)
        has_size = min(width, height) >= LARGEST_FRACTION
        if max(numbers) < LARGEST_FRACTION:
            if not has_size:
                return box._replace(frame=FRACTIONS)
            box = Box(box.left * width, box.top * height, box.right * width, box.bottom * height)
        elif has_size and (box.left + box.right > 2 * width or box.top + box.bottom > 2 * height):
            raise InvalidError(f"its box lies outside the {width:g}×{height:g} pixels of its row")
        return box._replace(frame=(width, height) if has_size else None)


def find(table: Table, roles: Mapping[str, str]) -> Boxes:
    """The columns that the user named in `roles`, or else those with well-known headings."""

    def headed(keys: str, taken: list[int]) -> list[int]:
        found = [table.keys.index(key) for key in keys.split() if key in table.keys]
        # One-hot classes may be called `left` and `top` too.
        is_whole = len(found) == len(keys.split()) and set(found).isdisjoint(taken)
        return found if is_whole and not hold_flags(table, found) else []

    if "box" in roles:
        return Boxes(is_named=True)
    if named := [kind for kind in BOXES if set(kind) <= roles.keys()]:
        boxes = Boxes(named[0], [table.find(roles[role]) for role in named[0]], is_named=True)
    else:
        known = (Boxes(kind, headed(keys, [])) for keys, kind in _HEADINGS.items())
        boxes = next((each for each in known if each.edges), Boxes())
    if not boxes.edges:
        return boxes
    boxes.angles = [n for n, key in enumerate(table.keys) if _ANGLE.fullmatch(key)]
    sizes = (headed(keys, boxes.edges) for keys in _PICTURE_SIZES)
    pictures_sizes = (size for size in sizes if size and not is_boxes_size(table, boxes, size))
    boxes.picture_size = [table.find(roles[role]) for role in PICTURE_SIZE if role in roles]
    boxes.picture_size = boxes.picture_size or next(pictures_sizes, [])
    return boxes


def is_boxes_size(table: Table, boxes: Boxes, size: list[int]) -> bool:
    """Whether `width` and `height` only repeat the distance between the corners."""
    rows = sample(table, boxes.edges + size) if boxes.kind == CORNERS else []
    return bool(rows) and all(
        abs(right - left - width) <= 1 and abs(bottom - top - height) <= 1
        for left, top, right, bottom, width, height in rows
    )


def hold_flags(table: Table, columns: Collection[int]) -> bool:
    return all(flag(row[n]) is not None for row in table.rows for n in columns)


def sample(table: Table, columns: list[int]) -> list[list[float]]:
    """Those columns of the first rows that have numbers in them all."""
    found = []
    for row in islice(table.rows, SAMPLE_ROWS):
        with suppress(InvalidError):
            found.append(_numbers(row, columns, "box"))
    return list(filter(None, found))


def _numbers(row: Row, columns: list[int], what: str) -> list[float]:
    """Nothing, if the cells are empty."""
    cells = [row[n] for n in columns]
    # In `1.200`, the point is a decimal one only if another number shows that it is.
    has_decimals = any("." in cell and not _THOUSANDS.fullmatch(cell) for cell in cells)
    has_commas = any("," in cell for cell in cells)
    if any(map(_THOUSANDS.fullmatch, cells)) and (has_commas or not has_decimals):
        raise InvalidError(
            f"its {what} ({'; '.join(cells)}) may mark thousands; write 1200, or 1.2"
        )
    try:
        return [float(cell.replace(",", ".")) for cell in cells] if any(cells) else []
    except ValueError:
        raise InvalidError(f"its {what} ({', '.join(cells)}) is not in numbers") from None

"""The boxes in a table: in the columns that the user names, or under a known format's headings."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from fogsieve.datasets.examples import FRACTIONS, LARGEST_FRACTION, Box, Example
from fogsieve.datasets.files import UnclearBoxesError
from fogsieve.datasets.hints import BOXES, CENTRE, CORNERS, NAME_THE_COLUMNS, PICTURE_SIZE, TOP_LEFT
from fogsieve.datasets.tables import Row, Table, flag, is_json
from fogsieve.errors import InvalidError

ROTATED = "it has a rotated box, and only upright ones are read"

_FORMATS = {
    "xmin ymin xmax ymax": CORNERS,
    "x1 y1 x2 y2": CORNERS,
    "left top right bottom": CORNERS,
    "x y w h": TOP_LEFT,
    "x y width height": TOP_LEFT,
    "xmin ymin width height": TOP_LEFT,
    "left top width height": TOP_LEFT,
    "bboxx bboxy bboxwidth bboxheight": TOP_LEFT,
    "xcenter ycenter width height": CENTRE,
    "cx cy w h": CENTRE,
}
_PICTURE_SIZES = ("imagewidth imageheight", "width height")
_ANGLES = ("angle", "rotation", "theta")
# How many unknown numbers a row may have. Three may be a circle, two beside corners a point or a
# size, and one beside a size an angle.
_SPARE_NUMBERS = {(): 2, CORNERS: 1, TOP_LEFT: 0, CENTRE: 0}
_POINTS = ({"u", "v"}, {"row", "col"}, {"row", "column"})  # beside pairs such as `px` and `py`
_NUMBER = re.compile(r"-?\.?\d++(?:[.,]\d*+)?(?:e-?\d+| ?px| ?%)?")
# A place in one cell: four numbers in a row, two in brackets, or a number in JSON or after `x=`.
_SHAPE = re.compile(
    r"(?<![\d.])[\d.]++(?:[\s,;|()\[\]]++-?[\d.]++){3}|[(\[][\d.]++[\s,]++[\d.]++[)\]]"
    r"""|["']\s*+:\s*+["']?\d|\bx\w*+\s*+[:=]\s*+\d"""
)
_THOUSANDS = re.compile(r"[1-9][.,]\d{3}")


class Boxes(NamedTuple):
    """Which columns hold a table's boxes. Without `edges`, its rows are about whole pictures."""

    kind: tuple[str, ...] = ()  # what each of the edges is
    edges: Sequence[int] = ()
    picture_size: Sequence[int] = ()
    angles: Sequence[int] = ()

    def example(self, row: Row, name: str, label: str | None) -> Example:
        try:
            return Example(name, label, self._box(row))
        except InvalidError as error:
            return Example(name, error=str(error))

    def _box(self, row: Row) -> Box | None:
        if not (numbers := _numbers(row, self.edges)):
            return None
        if any(_numbers(row, self.angles)):
            raise InvalidError(ROTATED)
        box = BOXES[self.kind](*numbers)
        width, height = _numbers(row, self.picture_size) or (0, 0)
        has_size = min(abs(width), abs(height)) >= LARGEST_FRACTION
        if max(numbers) < LARGEST_FRACTION:
            if not has_size:
                return box._replace(frame=FRACTIONS)
            box = Box(box.left * width, box.top * height, box.right * width, box.bottom * height)
        elif has_size and (box.left + box.right > 2 * width or box.top + box.bottom > 2 * height):
            raise InvalidError(f"its box lies outside the {width:g}×{height:g} pixels of its row")
        return box._replace(frame=(width, height) if has_size else None)


def find(table: Table, roles: Mapping[str, str]) -> Boxes:
    """The columns that the user named in `roles`, or else those of the first format that fits."""
    named = [(kind, table.named(roles, kind)) for kind in BOXES if set(kind) <= roles.keys()]
    known = [(kind, table.headed(keys)) for keys, kind in _FORMATS.items() if "box" not in roles]
    for kind, edges in named or known:
        if edges:
            sizes = (size for size in map(table.headed, _PICTURE_SIZES) if size)
            sizes = (size for size in sizes if not _is_size_of_boxes(table, size, edges))
            angles = [n for n, key in enumerate(table.keys) if key in _ANGLES]
            return Boxes(kind, edges, table.named(roles, PICTURE_SIZE) or next(sizes, []), angles)
    return Boxes()


def require_no_others(table: Table, boxes: Boxes, unknown: Collection[int], label: int) -> None:
    """Refuse a table whose `unknown` columns may hold boxes, or change what its boxes mean."""
    # A label may bring its box, as in `cat 10 20 30 40`. Label Studio's is in JSON, and is read.
    shapes = [n for n in unknown if any(map(_SHAPE.search, table.column(n)))]
    if any(_SHAPE.search(cell) for cell in table.column(label) if not is_json(cell)):
        shapes.append(label)
    numbers = [n for n in unknown if any(map(_is_quantity, table.column(n)))]
    has_a_point = _coordinates(table.keys) & {table.keys[n] for n in numbers}
    if shapes or has_a_point or len(numbers) > _SPARE_NUMBERS[boxes.kind]:
        raise _unclear(f"the numbers in {table.listing(shapes or numbers)} may mark places", boxes)
    rows = _rows_of_numbers(table, boxes.edges)
    if any(max(row) < LARGEST_FRACTION for row in rows) and table.keys[boxes.edges[0]] == "x":
        raise _unclear("x and y in fractions may be a box's corner or its centre", boxes)


def _coordinates(keys: list[str]) -> set[str]:
    """The headings that come in pairs, as `px` and `py` do."""
    twins = Counter(key.replace("y", "x") for key in set(keys))
    pairs = (pair for pair in _POINTS if pair.issubset(keys))
    return {key for key in keys if twins[key.replace("y", "x")] > 1}.union(*pairs)


def _is_quantity(cell: str) -> bool:
    return flag(cell) is None and bool(_NUMBER.fullmatch(cell))


def _unclear(cause: str, boxes: Boxes) -> UnclearBoxesError:
    roles = zip(boxes.kind or TOP_LEFT, boxes.edges or range(2, 6), strict=True)
    example = ",".join(f"{role}={n + 1}" for role, n in roles)
    return UnclearBoxesError(
        f"{cause}; {NAME_THE_COLUMNS}: an upright box's four columns, as in {example} (the roles "
        f"are {'; '.join(map(' '.join, BOXES))}), or box=none to teach whole pictures"
    )


def _is_size_of_boxes(table: Table, size: list[int], edges: list[int]) -> bool:
    """Whether a width and a height are the boxes' own, and not the pictures'."""
    fits = {
        abs(right - left - width) <= 1 and abs(bottom - top - height) <= 1
        for left, top, right, bottom, width, height in _rows_of_numbers(table, edges + size)
    }
    return size[0] in edges or fits == {True}


def _rows_of_numbers(table: Table, columns: Sequence[int]) -> list[list[float]]:
    found = []
    for row in table.rows:
        with suppress(InvalidError):
            found.append(_numbers(row, columns))
    return list(filter(None, found))


def _numbers(row: Row, columns: Sequence[int]) -> list[float]:
    """Nothing, if the cells are empty."""
    cells = [row[n] for n in columns]
    # In `1.200`, the point is a decimal one only if another number shows that it is.
    has_decimals = any("." in cell and not _THOUSANDS.fullmatch(cell) for cell in cells)
    has_commas = any("," in cell for cell in cells)
    if any(map(_THOUSANDS.fullmatch, cells)) and (has_commas or not has_decimals):
        raise InvalidError(f"its row ({'; '.join(cells)}) may mark thousands; write 1200, or 1.2")
    with suppress(ValueError):
        numbers = [float(cell.replace(",", ".")) for cell in cells] if any(cells) else []
        if all(map(math.isfinite, numbers)):
            return numbers
    raise InvalidError(f"its row has ({', '.join(cells)}) in place of numbers")

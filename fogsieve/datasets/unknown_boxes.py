"""Signs that a table marks places in a way that is not read. They only ever refuse it."""

import re
from collections.abc import Collection
from itertools import chain, islice

from fogsieve.datasets.csv_boxes import SAMPLE_ROWS, Boxes, hold_flags, is_boxes_size, sample
from fogsieve.datasets.examples import OVERHANG, Box
from fogsieve.datasets.files import UnclearBoxesError
from fogsieve.datasets.hints import CORNERS, NAME_THE_COLUMNS
from fogsieve.datasets.tables import Table

LONGEST_HEADING = 80  # no more of one is looked at; likewise of a cell
LONGEST_CELL = 200

_NUMBER = r"-?\d++(?:\.\d*+)?"
# Four numbers in one cell, or JSON with a coordinate.
_SHAPE = re.compile(
    rf"{_NUMBER}(?:[\s,;|()\[\]]++{_NUMBER}){{3}}"
    r"""|\b(?:c?x|x1|x_?min|left|\w*points\w*|b?box)["']?\s*[:=]\s*["'\[\d]"""
)
_PLACES = {"left", "top", "right", "bottom", "box", "bbox", "bb", "roi", "rect", "coord", "corner"}


def refuse_any(table: Table, boxes: Boxes, understood: Collection[int]) -> None:
    """Refuse the table if it may mark a place outside `boxes` and the `understood` columns."""
    if boxes.is_named:
        return
    taken = {table.pictures, *boxes.columns, *understood}
    others = [n for n in range(len(table.keys)) if n not in taken]
    doubtful = _beside_a_box(table, boxes, others) if boxes.edges else _without_one(table, others)
    if doubtful:
        raise UnclearBoxesError(
            f"it may hold boxes of a kind that is not read ({table.listing(sorted(doubtful))}); "
            f"{NAME_THE_COLUMNS}: a box's four columns, as in left=3,top=4,right=5,bottom=6 "
            "or centre_x=3,centre_y=4,width=5,height=6, or box=none to teach whole pictures"
        )


def _beside_a_box(table: Table, boxes: Boxes, others: list[int]) -> set[int]:
    """The columns that cast doubt on well-known headings: another size, or further corners."""
    sizes = _pairs(table, others, "width", "height") + _pairs(table, others, "w", "h")
    sizes = [pair for pair in sizes if not is_boxes_size(table, boxes, pair)]
    points = _pairs(table, others, "x", "y")
    if boxes.kind == CORNERS:  # key points may stand beside them
        points = [pair for pair in points if re.fullmatch(r"x\d", table.keys[pair[0]])]
    return set(chain(*sizes, *points, boxes.edges if _may_be_centres(table, boxes) else []))


def _without_one(table: Table, others: list[int]) -> set[int]:
    def holding(pattern: str | re.Pattern[str]) -> list[int]:
        rows = list(islice(table.rows, SAMPLE_ROWS))
        return [n for n in others if any(re.search(pattern, r[n][:LONGEST_CELL]) for r in rows)]

    def names_a_place(column: int) -> bool:
        words = re.findall("[A-Z]?[a-z]+|[A-Z]+", table.headings[column])
        return not _PLACES.isdisjoint(map(str.lower, words))

    numeric = dict.fromkeys(holding(r"^[-(\[]?\.?\d"))
    places = list(filter(names_a_place, numeric))
    fours = ([*range(n, n + 4)] for n in numeric if all(n + k in numeric for k in (1, 2, 3)))
    groups = [
        holding(_SHAPE),
        *_pairs(table, numeric, "x", "y"),
        places if len(places) > 1 else [],
        *(four for four in fours if _may_be_edges(table, four)),
    ]
    return {n for group in groups if not hold_flags(table, group) for n in group}


def _pairs(table: Table, columns: Collection[int], one: str, other: str) -> list[list[int]]:
    """The columns whose headings differ only so, as `roi_x` and `roi_y` do."""
    by_key = {table.keys[n][:LONGEST_HEADING]: n for n in columns}
    partners = (
        (n, key[: found.start()] + other + key[found.end() :])
        for key, n in by_key.items()
        for found in re.finditer(one, key)
    )
    return [[n, by_key[partner]] for n, partner in partners if partner in by_key]


def _may_be_edges(table: Table, four: list[int]) -> bool:
    """Whether four columns of numbers lack real headings, differ within one picture, or are
    whole numbers in the order of two corners."""
    has_short_headings = all(len(table.keys[n]) <= 2 for n in four)
    are_numbered = len({table.keys[n].rstrip("0123456789") for n in four}) == 1
    rows = list(islice(table.rows, SAMPLE_ROWS))
    marks = {(row[table.pictures], *(row[n] for n in four)) for row in rows}
    has_several = len(marks) > len({row[table.pictures] for row in rows})
    numbers = sample(table, four)
    are_corners = "width" not in table.keys[four[0]] and all(
        0 <= left < right and 0 <= top < bottom and (left + top + right + bottom).is_integer()
        for left, top, right, bottom in numbers
    )
    return bool(numbers) and (has_short_headings or are_numbered or has_several or are_corners)


def _may_be_centres(table: Table, boxes: Boxes) -> bool:
    """Whether `x` and `y`, in fractions, keep the boxes inside the picture only as centres."""

    def are_inside(found: list[Box]) -> bool:
        return all(-OVERHANG <= edge <= 1 + OVERHANG for box in found for edge in box[:4])

    rows = sample(table, boxes.edges) if table.keys[boxes.edges[0]] == "x" else []
    as_corners = [Box.from_corner(*row) for row in rows]
    return are_inside([Box.from_centre(*row) for row in rows]) and not are_inside(as_corners)

"""Labels from a table, as spreadsheets, Label Studio and Roboflow save it.

The pictures' column is the one that names pictures. The label is in a column that is headed like
one, in one-hot columns, or in the only other column.
"""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from fogsieve.datasets.examples import FRACTIONS, Box, Example
from fogsieve.datasets.matching import Pictures
from fogsieve.errors import InvalidError

DELIMITERS = "\t;,|"
SAMPLE_ROWS = 50  # from which the delimiter is judged

# Headings are compared in lower case, without spaces and signs.
_LABEL = re.compile(
    r"(?:image|true)?(?:labels?|class(?:es)?|category|choices?|tags?|target|species|breed"
    r"|klasse|kategorie|classe|catégorie|étiquette|clase|etiqueta|categor[ií]a)(?:name|id)?"
)
_BOXES = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("left", "top", "right", "bottom"),
)
_FILE = re.compile(r"(?:file|image|img|picture|photo|path|url)(?:name|path|id|url)?|id|name")
# A one-hot cell, where it is not a number.
_FLAG_WORDS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "yes", "x"), True),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "no", "-", ""), False),
}
_NO_LABEL = ("#N/A", "N/A", "NULL", "NaN", "nan")  # what programs write in an empty cell
_PICTURE_NAME = re.compile(r"\.(jpe?g|png|webp|bmp|gif|tiff?|p[gp]m|avif|hei[cf])$", re.I)
_THOUSANDS = re.compile(r"[1-9][.,]\d{3}")
_WHOLE_NUMBER = re.compile(r"^(\d+)[.,]0$")  # as a column of numbers with a gap in it is saved

Row = list[str]


@dataclass
class _Table:
    headings: Row  # empty strings where the file has none
    rows: list[Row]  # each as long as the headings, or longer
    pictures: int  # the column that names them

    def column(self, index: int) -> set[str]:
        return {row[index] for row in self.rows}

    def keys(self) -> list[str]:
        return [_key(heading) for heading in self.headings]


def read(text: str, pictures: Pictures, *, guess: bool) -> list[Example]:
    """Nothing, if the table names none of the pictures.

    Only with `guess` is a column that is not headed like a label taken for one.
    """
    try:
        table = _table(_rows(text), pictures)
    except csv.Error as error:
        raise InvalidError(f"it is not a CSV file ({error})") from None
    if table is None:
        return []
    others = [n for n in range(len(table.headings)) if n != table.pictures]
    named = [n for n in others if _LABEL.fullmatch(_key(table.headings[n]))]
    if classes := _one_hot_columns(table, others, named):
        return list(_one_hot(table, classes))
    others = [n for n in others if any(table.column(n))]
    others = [n for n in others if table.headings[n]] or others  # a row number has no heading
    if named or (guess and len(others) == 1):
        return list(_by_column(table, _label_column(table, named or others)))
    if not guess:
        return []
    found = ", ".join(repr(heading) for heading in table.headings[:12] if heading)
    raise InvalidError(
        "no column is headed 'label'" + (f" (there are {found})" if found else "") + "; rename it"
    )


def _rows(text: str) -> list[Row]:
    def split(delimiter: str) -> Iterator[Row]:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        return filter(any, ([cell.strip().strip("\x1a") for cell in row] for row in rows))

    def rows_split_by(delimiter: str) -> int:
        return sum(len(row) > 1 for row in islice(split(delimiter), SAMPLE_ROWS))

    return list(split(max(DELIMITERS, key=rows_split_by)))


def _table(rows: list[Row], pictures: Pictures) -> _Table | None:
    """The rows below the headings, wherever those are: a spreadsheet may have a title above."""
    columns: dict[int, set[str]] = {}
    for row in rows:
        for index, cell in enumerate(row):
            columns.setdefault(index, set()).add(cell)

    def pictures_named(index: int) -> tuple[int, int, bool, bool]:
        # Row numbers and labels may match too, where pictures are called `1.jpg`.
        found = [cell for cell in columns[index] if pictures.has_file_named(cell)]
        whole = sum(pictures.has_file_named(cell, whole=True) for cell in found)
        is_label = any(_LABEL.fullmatch(_key(cell)) for cell in columns[index])
        return whole, len(found), not is_label, "" not in columns[index]

    scores = {index: pictures_named(index) for index in columns}
    column = max(scores, key=scores.__getitem__, default=None)
    if column is None or not scores[column][1]:
        return None
    rows = [row for row in rows if row[column:]]
    # The others are titles, headings, units and totals.
    body = [
        place
        for place, row in enumerate(rows)
        if _PICTURE_NAME.search(row[column]) or pictures.has_file_named(row[column])
    ]

    def like_headings(row: Row) -> tuple[bool, bool, int]:
        has_label = any(_LABEL.fullmatch(_key(cell)) for cell in row)
        return bool(_FILE.fullmatch(_key(row[column]))), has_label, len(set(row) - {""})

    above = [row for row in reversed(rows[: body[0]]) if sum(map(bool, row)) > 1]
    headings = max(above, key=like_headings, default=[""] * len(rows[body[0]]))
    padded = [rows[place] + [""] * (len(headings) - len(rows[place])) for place in body]
    return _Table(headings, padded, column)


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _flag(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _FLAG_WORDS.get(cell.lower())


def _one_hot_columns(table: _Table, others: list[int], named: list[int]) -> list[int]:
    """The columns that each stand for a class, if the table is of that kind."""
    headed = [n for n in others if table.headings[n]]
    flags = {n: [_flag(row[n]) for row in table.rows] for n in headed}
    flags = {n: said for n, said in flags.items() if said.count(None) < len(said) / 2}
    if named or len(flags) < 2:
        # A class may be called `target`, or be the only one; but then nothing else explains it.
        is_exact = all(row.count(True) == 1 for row in zip(*flags.values(), strict=True))
        could_be_classes = all(len(flags) > 1 and any(flags.get(n, ())) for n in named)
        return headed if is_exact and could_be_classes and list(flags) == headed else []
    return list(flags)


def _one_hot(table: _Table, columns: list[int]) -> Iterator[Example]:
    # Roboflow adds a column for the pictures that nobody has labelled.
    classes = [n for n in columns if _key(table.headings[n]) != "unlabeled"]
    for row in table.rows:
        name = row[table.pictures]
        yield Example(name)
        for n in classes:
            if (flag := _flag(row[n])) is None:
                yield Example(name, error=f"its {table.headings[n]!r} is {row[n]!r}, not 0 or 1")
            elif flag:
                yield Example(name, table.headings[n])


def _label_column(table: _Table, candidates: list[int]) -> int:
    """Of a class's name and its number, the name."""
    worded = [n for n in candidates if not all(c.isdigit() for c in table.column(n) - {""})]
    first, *rest = worded or candidates
    if any(row[other] != row[first] for other in rest for row in table.rows):
        headings = " and ".join(repr(table.headings[n]) for n in (first, *rest))
        raise InvalidError(f"{headings} may each be the label; rename or remove all but one")
    return first


def _by_column(table: _Table, column: int) -> Iterator[Example]:
    keys = table.keys()
    edges = next(([keys.index(key) for key in box] for box in _BOXES if set(box) <= set(keys)), [])
    if not edges and any(len(set(box) & set(keys)) == 3 for box in _BOXES):
        raise InvalidError("a box needs four columns, such as xmin, ymin, xmax and ymax")
    for row in table.rows:
        name, cell = row[table.pictures], row[column]
        try:
            if any(row[len(keys) :]):
                raise InvalidError("its row has more cells than headings; put its label in quotes")
            if cell.startswith(('{"', '[{"')):
                yield from _from_label_studio(name, cell)
            else:
                label = None if cell in _NO_LABEL else _WHOLE_NUMBER.sub(r"\1", cell)
                yield Example(name, label, _box([row[n] for n in edges]))
        except InvalidError as error:
            yield Example(name, error=str(error))


def _box(cells: Row) -> Box | None:
    """Edges in pixels, or in fractions of the picture if none is above 1."""
    if not any(cells):
        return None
    if any("," in cell for cell in cells) and any(map(_THOUSANDS.fullmatch, cells)):
        raise InvalidError(f"its box ({'; '.join(cells)}) may mark thousands; write 1200, or 1.2")
    try:
        left, top, right, bottom = (float(cell.replace(",", ".")) for cell in cells)
    except ValueError:
        raise InvalidError(f"its box ({', '.join(cells)}) is not four numbers") from None
    return Box(left, top, right, bottom, FRACTIONS if max(right, bottom) <= 1 else None)


def _from_label_studio(name: str, cell: str) -> list[Example]:
    """Several choices, or rectangles in percent of the picture, as JSON in one cell."""
    try:
        value = json.loads(cell)
        if isinstance(value, dict):
            return [Example(name, str(choice)) for choice in value["choices"]]
        examples = []
        for each in value:
            x, y, width, height = (float(each[key]) / 100 for key in ("x", "y", "width", "height"))
            if each.get("rotation"):
                raise InvalidError("it has a rotated box, and only upright ones are read")
            box = Box(x, y, x + width, y + height, FRACTIONS)
            examples += [Example(name, str(label), box) for label in each["rectanglelabels"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InvalidError("its annotation is neither a choice nor a rectangle") from None
    return examples

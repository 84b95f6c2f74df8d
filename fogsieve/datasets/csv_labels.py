"""Labels from a table, as spreadsheets, Label Studio and Roboflow save it.

The pictures' column is the one that names pictures. The label is in a column that is headed like
one, in one-hot columns, or in the only other column.
"""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from fogsieve import limits
from fogsieve.datasets.class_folders import split_of
from fogsieve.datasets.examples import FRACTIONS, Box, Example
from fogsieve.datasets.files import PastLimitError
from fogsieve.datasets.matching import Pictures
from fogsieve.errors import InvalidError

DELIMITERS = "\t;,|"
SAMPLE_ROWS = 50  # from which the delimiter is judged
ENOUGH_ROWS = 20  # for a pattern in them to be no accident
MOST_MARKS = 5  # read from a one-hot row, which is rejected if it has more than one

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
_CORNERS_AND_SIZES = (
    ("x", "y", "width", "height"),
    ("x", "y", "w", "h"),
    ("left", "top", "width", "height"),
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"),
)
_FILE = re.compile(r"(?:file|image|img|picture|photo|path|url)(?:name|path|id|url)?")
_NAME = re.compile(rf"{_FILE.pattern}|id|name")
_BOOKKEEPING = re.compile(
    r"k?fold|split|(?:sub|data)?set|usage|is(?:train|valid|test)|.*(?:timestamp|datetime)|date|time"
)
# Label Studio's own columns. The label's is named after the project's form, so may be anything.
_LABEL_STUDIO = {"annotationid", "annotator", "createdat", "id", "leadtime", "updatedat"}
# A one-hot cell, where it is not a number.
_FLAG_WORDS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "yes", "x"), True),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "no", "-", ""), False),
}
# What programs write in an empty cell, and spreadsheets, in several languages, for an error.
_NO_LABEL = re.compile(r"N/A|n/a|NULL|NaN|nan|#N/?[ABDV]|#[^a-z]+[!?]|Err:\d+")
_PICTURE_NAME = re.compile(r"\.(jpe?g|png|webp|bmp|gif|tiff?|p[gp]m|avif|hei[cf])$", re.I)
_TEXT_FILE = re.compile(r"\.(txt|xml|json)$", re.I)
_THOUSANDS = re.compile(r"[1-9][.,]\d{3}")
_WHOLE_NUMBER = re.compile(r"^(\d+)[.,]0$")  # as a column of numbers with a gap in it is saved

Row = list[str]


class NoLabelsError(InvalidError):
    """The table is about the pictures, but not about their classes."""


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
        table = _table(_rows(text), pictures, max(limits.TABLE_CELLS, len(text)))
    except csv.Error as error:
        raise InvalidError(f"it is not a CSV file ({error})") from None
    if table is None:
        return []
    others = [n for n in range(len(table.headings)) if n != table.pictures]
    named = [n for n in others if _LABEL.fullmatch(_key(table.headings[n]))]
    is_headed = bool(named)
    if not is_headed and _LABEL_STUDIO.issubset(keys := table.keys()):
        named = [n for n in others if keys[n] not in _LABEL_STUDIO and any(table.column(n))]
    if classes := _one_hot_columns(table, others, named):
        return list(_one_hot(table, classes))
    others = [n for n in others if any(table.column(n))]
    others = [n for n in others if table.headings[n]] or others  # a row number has no heading
    if named or (guess and len(others) == 1):
        column = _label_column(table, named or others)
        if held := _other_than_labels(table, column, is_headed, len(pictures)):
            raise NoLabelsError(f"it holds {held}, not the pictures' labels")
        return list(_by_column(table, column))
    if not guess:
        return []
    found = ", ".join(repr(heading) for heading in table.headings[:12] if heading)
    raise InvalidError(
        "no column is headed 'label'"
        + (f" (there are {found})" if found else "")
        + "; give one that heading"
    )


def _rows(text: str) -> list[Row]:
    def split(delimiter: str) -> Iterator[Row]:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        return filter(any, ([cell.strip().strip("\x1a") for cell in row] for row in rows))

    def rows_split_by(delimiter: str) -> int:
        return sum(len(row) > 1 for row in islice(split(delimiter), SAMPLE_ROWS))

    return list(split(max(DELIMITERS, key=rows_split_by)))


def _table(rows: list[Row], pictures: Pictures, most_cells: int) -> _Table | None:
    """The rows below the headings, wherever those are: a spreadsheet may have a title above."""
    if any(len(row) > limits.TABLE_COLUMNS for row in rows):
        raise PastLimitError(f"a table may have at most {limits.TABLE_COLUMNS:,} columns")
    columns: dict[int, set[str]] = {}
    for row in rows:
        for index, cell in enumerate(row):
            columns.setdefault(index, set()).add(cell)

    def pictures_named(index: int) -> tuple[int, int, bool, bool, bool]:
        # Row numbers and labels may match too, where pictures are called `1.jpg`.
        found = [cell for cell in columns[index] if pictures.has_file_named(cell)]
        whole = sum(pictures.has_file_named(cell, whole=True) for cell in found)
        is_label = any(_LABEL.fullmatch(_key(cell)) for cell in columns[index])
        is_file = any(_FILE.fullmatch(_key(cell)) for cell in columns[index])
        return whole, len(found), not is_label, is_file, "" not in columns[index]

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
        return bool(_NAME.fullmatch(_key(row[column]))), has_label, len(set(row) - {""})

    above = [row for row in reversed(rows[: body[0]]) if sum(map(bool, row)) > 1]
    headings = max(above, key=like_headings, default=[""] * len(rows[body[0]]))
    if len(headings) * len(body) > most_cells:  # only short rows give more cells than characters
        raise PastLimitError(
            f"it has {len(headings):,} headings over {len(body):,} much shorter rows;"
            " remove the columns that are not used"
        )
    padded = [rows[place] + [""] * (len(headings) - len(rows[place])) for place in body]
    return _Table(headings, padded, column)


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


@lru_cache(maxsize=64)  # a one-hot table has millions of cells, and few different ones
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

    def one_a_row(columns: Collection[int]) -> bool:
        return all(
            row.count(True) == 1 for row in zip(*map(flags.__getitem__, columns), strict=True)
        )

    if named or len(flags) < 2:
        # A class may be called `target`, or be the only one; but then nothing else explains it.
        could_be_classes = all(len(flags) > 1 and any(flags.get(n, ())) for n in named)
        return headed if one_a_row(flags) and could_be_classes and list(flags) == headed else []

    kept = [n for n in headed if not _BOOKKEEPING.fullmatch(_key(table.headings[n]))]
    classes = [n for n in kept if n in flags]
    if len(classes) < 2 or not one_a_row(classes):  # `fold` may be a flaw in cloth
        classes = list(flags)
    rivals = [n for n in kept if n not in flags and _repeats_words(table, n)]
    if rivals and not (one_a_row(classes) and len(table.rows) >= ENOUGH_ROWS):
        raise InvalidError(
            f"the classes may be in {table.headings[rivals[0]]!r} or in the columns of 0 and 1;"
            " head that column 'label', or remove it"
        )
    return classes


def _repeats_words(table: _Table, column: int) -> bool:
    words = [row[column] for row in table.rows if any(map(str.isalpha, row[column]))]
    return 1 < len(set(words)) < len(words)


def _other_than_labels(table: _Table, column: int, is_named: bool, pictures: int) -> str | None:
    """What the likeliest column holds, if that is plainly something else."""
    cells, rows = table.column(column) - {""}, len(table.rows)
    if cells and all(_PICTURE_NAME.search(cell) or _TEXT_FILE.search(cell) for cell in cells):
        return "names of files"
    is_numbered = all(name.isdigit() for name in table.column(table.pictures))
    if is_numbered and 1 < len(cells) == rows < pictures:  # its numbers only look like `1.jpg`
        return "a list of classes"
    if is_named:
        return None
    splits = set(map(split_of, cells))
    if "train" in splits and len(splits) > 1 and None not in splits:
        return "the parts of a data set"
    is_unique = len(cells) == rows >= ENOUGH_ROWS and not any(map(_is_json, cells))
    if _BOOKKEEPING.fullmatch(_key(table.headings[column])) or is_unique:
        return "notes (if not, head their column 'label')"
    return None


def _one_hot(table: _Table, columns: list[int]) -> Iterator[Example]:
    # Roboflow adds a column for the pictures that nobody has labelled.
    classes = [n for n in columns if _key(table.headings[n]) != "unlabeled"]
    for row in table.rows:
        name = row[table.pictures]
        yield Example(name)
        marked = (n for n in classes if _flag(row[n]) is not False)
        for n in islice(marked, MOST_MARKS):
            if _flag(row[n]):
                yield Example(name, table.headings[n])
            else:
                fault = f"its {table.headings[n][:80]!r} is {row[n][:80]!r}, not 0 or 1"
                yield Example(name, error=fault)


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
    edges = _columns_of(keys, _BOXES)
    if not edges and any(len(set(box) & set(keys)) == 3 for box in _BOXES):
        raise InvalidError("a box needs four columns, such as xmin, ymin, xmax and ymax")
    sizes = [] if edges else _columns_of(keys, _CORNERS_AND_SIZES)
    for row in table.rows:
        name, cell = row[table.pictures], row[column]
        try:
            if any(row[len(keys) :]):
                raise InvalidError("its row has more cells than headings; put its label in quotes")
            if _is_json(cell):
                yield from _from_label_studio(name, cell)
            else:
                label = None if _NO_LABEL.fullmatch(cell) else _WHOLE_NUMBER.sub(r"\1", cell)
                yield Example(name, label, _box([row[n] for n in edges or sizes], bool(sizes)))
        except InvalidError as error:
            yield Example(name, error=str(error))


def _is_json(cell: str) -> bool:
    return cell.startswith(('{"', '[{"'))


def _columns_of(keys: Row, kinds: Iterable[tuple[str, ...]]) -> list[int]:
    return next(([keys.index(key) for key in kind] for kind in kinds if set(kind) <= set(keys)), [])


def _box(cells: Row, ends_in_sizes: bool) -> Box | None:
    """In pixels, or in fractions of the picture if no number is above 1."""
    if not any(cells):
        return None
    if any("," in cell for cell in cells) and any(map(_THOUSANDS.fullmatch, cells)):
        raise InvalidError(f"its box ({'; '.join(cells)}) may mark thousands; write 1200, or 1.2")
    try:
        left, top, right, bottom = (float(cell.replace(",", ".")) for cell in cells)
    except ValueError:
        raise InvalidError(f"its box ({', '.join(cells)}) is not four numbers") from None
    frame = FRACTIONS if max(left, top, right, bottom) <= 1 else None
    if ends_in_sizes:
        right, bottom = left + right, top + bottom
    return Box(left, top, right, bottom, frame)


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

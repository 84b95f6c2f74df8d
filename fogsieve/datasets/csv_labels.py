"""Labels from a table, as spreadsheets, Label Studio and Roboflow save it.

The label is in the column that the user names, in one that is headed like a label, in one-hot
columns, or in the only other column.
"""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice

from fogsieve.datasets import csv_boxes, tables
from fogsieve.datasets.class_folders import split_of
from fogsieve.datasets.examples import FRACTIONS, Box, Example
from fogsieve.datasets.files import NoLabelsError, UnclearBoxesError
from fogsieve.datasets.hints import NAME_THE_COLUMNS
from fogsieve.datasets.matching import Pictures
from fogsieve.datasets.tables import LABEL, PICTURE_NAME, Table, flag, is_json
from fogsieve.errors import InvalidError

ENOUGH_ROWS = 20  # for a pattern in them to be no accident
MOST_MARKS = 5  # read from a one-hot row, which is rejected if it has more than one

_BOOKKEEPING = re.compile(
    r"k?fold|split|(?:sub|data)?set|usage|is(?:train|valid|test)|.*(?:timestamp|datetime)|date|time"
)
# Label Studio's own columns. The label's is named after the project's form, so may be anything.
_LABEL_STUDIO = {"annotationid", "annotator", "createdat", "id", "leadtime", "updatedat"}
# Other headings whose numbers mark no place, Open Images' among them.
_NO_PLACE = re.compile(
    r"(?:image|track)?id|index|frame|area|score|confidence"
    r"|is(?:occluded|truncated|groupof|depiction|inside)|xclick\d[xy]"
)
# What programs write in an empty cell, and spreadsheets, in several languages, for an error.
_NO_LABEL = re.compile(r"N/A|n/a|NULL|NaN|nan|#N/?[ABDV]|#[^a-z]+[!?]|Err:\d+")
_TEXT_FILE = re.compile(r"\.(txt|xml|json)$", re.I)
_ZERO = re.compile(r"0(?:[.,]0+)?")
_WHOLE_NUMBER = re.compile(r"^(\d+)[.,]0$")  # as a column of numbers with a gap in it is saved


def read(text: str, pictures: Pictures, roles: Mapping[str, str], *, guess: bool) -> list[Example]:
    """Nothing, if the table names none of the pictures. `roles` are the columns that a user named.

    Only with `guess` is a column that is not headed like a label taken for one.
    """
    table = tables.read(text, pictures, roles.get("picture"))
    if table is None:
        return []
    if "regionshapeattributes" in table.keys:
        raise UnclearBoxesError("VIA's CSV is not read; export COCO from VIA")
    boxes = csv_boxes.find(table, roles)
    taken = {table.pictures, *boxes.edges, *boxes.picture_size, *boxes.angles}
    others = [n for n in range(len(table.keys)) if n not in taken]
    if _LABEL_STUDIO.issubset(table.keys):
        others, guess = [n for n in others if table.keys[n] not in _LABEL_STUDIO], True
    classes = [] if "label" in roles else _one_hot_columns(table, others)
    labels = table.named(roles, ["label"]) or classes
    labels = labels or _label_column(table, others, guess, len(pictures))
    if not labels:
        if not guess and not boxes.edges:
            return []
        raise (UnclearBoxesError if boxes.edges else InvalidError)(
            f"no column is headed 'label' (there are {table.listing(range(len(table.keys)))}); "
            f"{NAME_THE_COLUMNS}, as in label=2"
        )
    if roles.keys().isdisjoint({"box", "left", "centre_x"}):
        unknown = [n for n in sorted({*others} - {*labels}) if not _marks_no_place(table, n)]
        csv_boxes.require_no_others(table, boxes, unknown, labels[0])
    return list(_one_hot(table, classes, boxes) if classes else _by_column(table, labels[0], boxes))


def _marks_no_place(table: Table, column: int) -> bool:
    key = table.keys[column]
    is_row_number = column == 0 and not key
    return is_row_number or any(each.fullmatch(key) for each in (LABEL, _BOOKKEEPING, _NO_PLACE))


def _label_column(table: Table, others: list[int], guess: bool, pictures: int) -> list[int]:
    """The column that is headed like a label, or with `guess` the only one. Or else none."""
    named = [n for n in others if LABEL.fullmatch(table.keys[n])]
    filled = [n for n in others if any(table.column(n))]
    filled = [n for n in filled if table.headings[n]] or filled  # a row number has no heading
    if not named and not (guess and len(filled) == 1):
        return []
    # Of a class's name and its number, the name.
    worded = [n for n in named if not all(cell.isdigit() for cell in table.column(n) - {""})]
    first, *rest = worded or named or filled
    if any(row[other] != row[first] for other in rest for row in table.rows):
        headings = " and ".join(repr(table.headings[n]) for n in (first, *rest))
        raise InvalidError(
            f"{headings} may each be the label; {NAME_THE_COLUMNS}, as in label={first + 1}"
        )
    if held := _other_than_labels(table, first, bool(named), pictures):
        raise NoLabelsError(f"it holds {held}, not the pictures' labels")
    return [first]


def _one_hot_columns(table: Table, others: list[int]) -> list[int]:
    """The columns that each stand for a class, if the table is of that kind."""

    def one_a_row(columns: list[int]) -> bool:
        return all([flag(row[n]) for n in columns].count(True) == 1 for row in table.rows)

    headed = [n for n in others if table.headings[n]]
    named = [n for n in headed if LABEL.fullmatch(table.keys[n])]
    flags = [n for n in headed if _is_mostly_flags(table, n)]
    if named or len(flags) < 2:
        # A class may be called `target`, or be the only one; but then nothing else explains it.
        could_be_classes = all(len(flags) > 1 and any(map(flag, table.column(n))) for n in named)
        return headed if flags == headed and could_be_classes and one_a_row(flags) else []

    classes = [n for n in flags if not _BOOKKEEPING.fullmatch(table.keys[n])]
    if len(classes) < 2 or not one_a_row(classes):  # `fold` may be a flaw in cloth
        classes = flags
    rivals = [n for n in sorted({*headed} - {*flags}) if _repeats_words(table, n)]
    rivals = [n for n in rivals if not _BOOKKEEPING.fullmatch(table.keys[n])]
    if rivals and not (one_a_row(classes) and table.rows.total() >= ENOUGH_ROWS):
        raise InvalidError(
            f"the classes may be in {table.headings[rivals[0]]!r} or in the columns of 0 and 1;"
            f" {NAME_THE_COLUMNS}, as in label={rivals[0] + 1}"
        )
    return classes


def _is_mostly_flags(table: Table, column: int) -> bool:
    others = sum(times for row, times in table.rows.items() if flag(row[column]) is None)
    return others < table.rows.total() / 2


def _repeats_words(table: Table, column: int) -> bool:
    words = [row[column] for row in table.rows if any(map(str.isalpha, row[column]))]
    return 1 < len(set(words)) < len(words)


def _other_than_labels(table: Table, column: int, is_named: bool, pictures: int) -> str | None:
    """What the likeliest column holds, if that is plainly something else."""
    cells, rows = table.column(column) - {""}, table.rows.total()
    if cells and all(PICTURE_NAME.search(cell) or _TEXT_FILE.search(cell) for cell in cells):
        return "names of files"
    is_numbered = all(name.isdigit() for name in table.column(table.pictures))
    if is_numbered and 1 < len(cells) == rows < pictures:  # its numbers only look like `1.jpg`
        return "a list of classes"
    if is_named:
        return None
    splits = set(map(split_of, cells))
    if "train" in splits and len(splits) > 1 and None not in splits:
        return "the parts of a data set"
    is_unique = len(cells) == rows >= ENOUGH_ROWS and not any(map(is_json, cells))
    if _BOOKKEEPING.fullmatch(table.keys[column]) or is_unique:
        return f"notes (if not, give --columns label={column + 1})"
    return None


def _one_hot(table: Table, columns: list[int], boxes: csv_boxes.Boxes) -> Iterator[Example]:
    # Roboflow adds a column for the pictures that nobody has labelled.
    classes = [n for n in columns if table.keys[n] != "unlabeled"]
    for row in table.rows:
        name = row[table.pictures]
        yield Example(name)
        marked = (n for n in classes if flag(row[n]) is not False)
        for n in islice(marked, MOST_MARKS):
            if flag(row[n]):
                yield boxes.example(row, name, table.headings[n])
            else:
                fault = f"its {table.headings[n][:80]!r} is {row[n][:80]!r}, not 0 or 1"
                yield Example(name, error=fault)


def _by_column(table: Table, column: int, boxes: csv_boxes.Boxes) -> Iterator[Example]:
    # Open Images also lists what a picture does not show, with a confidence of 0.
    confidences = [n for n, key in enumerate(table.keys) if key == "confidence" and n != column]
    for row in table.rows:
        name, cell = row[table.pictures], row[column]
        if any(row[len(table.keys) :]):
            yield Example(
                name, error="its row has more cells than headings; put its label in quotes"
            )
        elif is_json(cell):
            yield from _from_label_studio(name, cell)
        elif _NO_LABEL.fullmatch(cell) or any(_ZERO.fullmatch(row[n]) for n in confidences):
            yield Example(name)
        else:
            yield boxes.example(row, name, _WHOLE_NUMBER.sub(r"\1", cell))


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
                return [Example(name, error=csv_boxes.ROTATED)]
            box = Box(x, y, x + width, y + height, FRACTIONS)
            examples += [Example(name, str(label), box) for label in each["rectanglelabels"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        return [Example(name, error="its annotation is neither a choice nor a rectangle")]
    return examples

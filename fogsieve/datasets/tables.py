"""A table's headings and its rows about pictures, however a spreadsheet has saved them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice

from fogsieve import limits
from fogsieve.datasets.files import PastLimitError
from fogsieve.datasets.matching import Pictures
from fogsieve.errors import InvalidError

DELIMITERS = "\t;,|"
SAMPLE_ROWS = 50  # from which the delimiter is judged, and in which headings are looked for

# Headings are compared in lower case, without spaces and signs.
LABEL = re.compile(
    r"(?:image|true)?(?:labels?|class(?:es)?|category|choices?|tags?|target|species|breed"
    r"|klasse|kategorie|classe|catégorie|étiquette|clase|etiqueta|categor[ií]a)(?:name|id)?"
)
_FILE = re.compile(r"(?:file|image|img|picture|photo|path|url)(?:name|path|id|url)?")
_NAME = re.compile(rf"{_FILE.pattern}|id|name")
PICTURE_NAME = re.compile(r"\.(jpe?g|png|webp|bmp|gif|tiff?|p[gp]m|avif|hei[cf])$", re.I)
# A one-hot cell, where it is not a number.
_FLAG_WORDS = {
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "yes", "x"), True),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "no", "-", ""), False),
}

Row = tuple[str, ...]


@dataclass
class Table:
    headings: Row  # empty strings where the file has none
    rows: Counter[Row]  # each as long as the headings or longer, with how often it comes
    pictures: int  # the column that names them

    @cached_property
    def keys(self) -> list[str]:
        return [_key(heading) for heading in self.headings]

    def column(self, index: int) -> set[str]:
        return {row[index] for row in self.rows}

    def find(self, name: str) -> int:
        """The column that a user means by a heading, or by a number from 1."""
        numbers = [str(n + 1) for n in range(len(self.headings))]
        for wanted, among in ((name, self.headings), (_key(name), self.keys), (name, numbers)):
            if wanted and wanted in among:
                return among.index(wanted)
        raise InvalidError(f"it has no column {name!r}, only {self.listing(range(len(numbers)))}")

    def named(self, roles: Mapping[str, str], wanted: Iterable[str]) -> list[int]:
        return [self.find(roles[role]) for role in wanted if role in roles]

    def headed(self, keys: str) -> list[int]:
        """The columns with these keys, if all are there. Those of one-hot classes do not count."""
        if not set(keys.split()).issubset(self.keys):
            return []
        found = list(map(self.keys.index, keys.split()))
        return found if any(flag(row[n]) is None for row in self.rows for n in found) else []

    def listing(self, columns: Iterable[int]) -> str:
        names = (repr(self.headings[n][:80]) if self.headings[n] else str(n + 1) for n in columns)
        return ", ".join(islice(names, 12))


def read(text: str, pictures: Pictures, picture_column: str | None) -> Table | None:
    """None, if it names none of the pictures."""
    try:
        rows = _rows(text)
    except csv.Error as error:
        raise InvalidError(f"it is not a CSV file ({error})") from None
    if any(len(row) > limits.TABLE_COLUMNS for row in rows):
        raise PastLimitError(f"a table may have at most {limits.TABLE_COLUMNS:,} columns")
    column = _picture_column(rows, pictures)
    if column is None:
        return None
    most_cells = max(limits.TABLE_CELLS, len(text))
    table = _below_headings(rows, column, pictures, most_cells)
    return replace(table, pictures=table.find(picture_column)) if picture_column else table


@lru_cache(maxsize=64)  # a one-hot table has millions of cells, and few different ones
def flag(cell: str) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _FLAG_WORDS.get(cell.lower())


def is_json(cell: str) -> bool:
    return cell.startswith(('{"', '[{"'))


def _rows(text: str) -> Counter[Row]:
    """The rows that are not empty, in order, each with how often it comes."""

    def split(delimiter: str) -> Iterator[Row]:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        return map(tuple, filter(any, rows))

    def rows_split_by(delimiter: str) -> int:
        return sum(len(row) > 1 for row in islice(split(delimiter), SAMPLE_ROWS))

    rows: Counter[Row] = Counter()
    for row, times in Counter(split(max(DELIMITERS, key=rows_split_by))).items():
        rows[tuple(cell.strip().strip("\x1a") for cell in row)] += times
    return rows


def _picture_column(rows: Iterable[Row], pictures: Pictures) -> int | None:
    columns: dict[int, dict[str, None]] = {}  # each one's different cells, in order
    for row in rows:
        for index, cell in enumerate(row):
            columns.setdefault(index, {})[cell] = None

    def pictures_named(index: int) -> tuple[int, ...]:
        # Row numbers and labels may match too, where pictures are called `1.jpg`.
        found = [cell for cell in columns[index] if pictures.has_file_named(cell)]
        if not found:
            return ()
        whole = sum(pictures.has_file_named(cell, whole=True) for cell in found)
        keys = [_key(cell) for cell in islice(columns[index], SAMPLE_ROWS)]
        is_label, is_file = any(map(LABEL.fullmatch, keys)), any(map(_FILE.fullmatch, keys))
        return whole, len(found), not is_label, is_file, "" not in columns[index]

    scores = {index: score for index in columns if (score := pictures_named(index))}
    return max(scores, key=scores.__getitem__, default=None)


def _below_headings(rows: Counter[Row], column: int, pictures: Pictures, most_cells: int) -> Table:
    """The rows that name a picture. The others are titles, headings, units and totals."""

    def like_headings(row: Row) -> tuple[bool, bool, int]:
        has_label = any(LABEL.fullmatch(_key(cell)) for cell in row)
        return bool(_NAME.fullmatch(_key(row[column]))), has_label, len(set(row) - {""})

    full = [row for row in rows if row[column:]]
    body = [r for r in full if PICTURE_NAME.search(r[column]) or pictures.has_file_named(r[column])]
    above = [row for row in reversed(full[: full.index(body[0])]) if sum(map(bool, row)) > 1]
    headings = max(above, key=like_headings, default=("",) * len(body[0]))
    length = sum(rows[row] for row in body)
    if len(headings) * length > most_cells:  # only short rows give more cells than characters
        raise PastLimitError(
            f"it has {len(headings):,} headings over {length:,} much shorter rows;"
            " remove the columns that are not used"
        )
    padded: Counter[Row] = Counter()
    for row in body:
        padded[row + ("",) * (len(headings) - len(row))] += rows[row]
    return Table(headings, padded, column)


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())

"""Finding a data set's labels files, and reading one of any kind."""

import posixpath
import re

from fogsieve.datasets import csv_labels, json_labels, text, yolo
from fogsieve.datasets.examples import Example
from fogsieve.datasets.files import Files, NoLabelsError, PastLimitError, UnclearBoxesError
from fogsieve.datasets.hints import Hints
from fogsieve.datasets.matching import Pictures
from fogsieve.errors import InvalidError

MOST_CANDIDATES = 64  # past this, the files are notes on single pictures

_CANDIDATE = re.compile(r"\.(csv|tsv|json)$|(?<![^/\\])(info|bounding_boxes)\.labels$", re.I)
_DUMMY_LABELS = re.compile(r"submission[^/\\]*$", re.I)  # a competition's blank answer sheet
_NAMED_LIKE_LABELS = re.compile(r"label|class|annot|coco|instances", re.I)
_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NAME_LISTS = (".yaml", ".yml", ".names", ".labels", ".txt")


def read(files: Files, file: str, data: bytes, hints: Hints) -> list[Example]:
    """The pictures with their labels from `data`, the content of the absolute path `file`."""
    examples = _read(files, Pictures(files), file, data, hints, guess=True)
    if not examples:
        raise InvalidError(f"it names none of the pictures in {files.root or 'these paths'}")
    return examples


def discover(
    files: Files, hints: Hints, *, classes: int
) -> dict[str, list[Example] | InvalidError]:
    """What each of the data set's own labels files says, or why it cannot be read.

    `classes` is the number of class folders. Beside any, a file must clearly be about labels.
    """
    candidates = [path for path in files.paths if _CANDIDATE.search(path)]
    candidates = [path for path in candidates if not _DUMMY_LABELS.search(path)]
    if len(candidates) > MOST_CANDIDATES:
        candidates = [path for path in candidates if _is_named_like_labels(files.absolute(path))]
    if not candidates:
        return {}
    pictures = Pictures(files)
    found: dict[str, list[Example] | InvalidError] = {}
    for path in candidates[:MOST_CANDIDATES]:
        file = files.absolute(path)
        is_table = not file.endswith(".json")
        is_likely = _is_named_like_labels(file) or (is_table and not classes)
        try:
            if examples := _read(files, pictures, file, files.load(file), hints, is_likely):
                found[path] = examples
        except NoLabelsError:
            continue
        except InvalidError as error:
            # A lone folder may be no class, so a file that might say so cannot be passed over.
            matters = is_likely and classes < 2
            if isinstance(error, text.EncodingError):
                matters = is_likely or (is_table and classes == 1)
            if matters or isinstance(error, UnclearBoxesError):
                found[path] = error
    return found


def yolo_export(files: Files, hints: Hints) -> list[Example]:
    """Nothing, if the export does not name its classes."""
    refusal = None
    for file in yolo.name_files(files):
        try:
            return read(files, file, files.load(file), hints)
        except (PastLimitError, UnclearBoxesError, text.EncodingError) as error:
            name = posixpath.basename(file)
            refusal = refusal or InvalidError(f"cannot take labels from {name}: {error}")
        except InvalidError:
            continue
    if refusal:
        raise refusal
    return []


def _is_named_like_labels(file: str) -> bool:
    return bool(_NAMED_LIKE_LABELS.search(posixpath.basename(file)))


def _read(
    files: Files, pictures: Pictures, file: str, data: bytes, hints: Hints, guess: bool
) -> list[Example]:
    if data.startswith(_SPREADSHEETS):
        raise InvalidError("it is a spreadsheet's own format; save it as CSV")
    content = text.decode(
        data, text.beside_names_in(hints.encoding) if files.archive else hints.encoding
    )
    is_json = re.match(r"\s*(\{|\[\s*[{\]])", content)
    is_yolo = (
        not is_json and file.lower().endswith(_NAME_LISTS) and yolo.is_export(files, beside=True)
    )
    if hints.columns and (is_json or is_yolo):
        raise InvalidError("columns were named, but it is not a table")
    if is_json:
        rows = json_labels.read(content, files.pictures)
    elif is_yolo:
        rows = list(yolo.read(files, file, content))
    else:
        rows = csv_labels.read(content, pictures, hints.columns, guess=guess)
    if not any(map(pictures.has_file_named, {row.path for row in rows})):
        return []
    return pictures.label(rows, file)

"""Finding a data set's labels files, and reading one of any kind."""

import posixpath
import re

from fogsieve.datasets import csv_labels, json_labels, text, yolo
from fogsieve.datasets.examples import Example
from fogsieve.datasets.files import Files, PastLimitError
from fogsieve.datasets.matching import Pictures
from fogsieve.datasets.text import Text
from fogsieve.errors import InvalidError

MOST_CANDIDATES = 64  # past this, the files are notes on single pictures

_CANDIDATE = re.compile(r"\.(csv|tsv|json)$|(?<![^/\\])(info|bounding_boxes)\.labels$", re.I)
_DUMMY_LABELS = re.compile(r"submission[^/\\]*$", re.I)  # a competition's blank answer sheet
_NAMED_LIKE_LABELS = re.compile(r"label|class|annot|coco|instances", re.I)
_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NAME_LISTS = (".yaml", ".yml", ".names", ".labels", ".txt")


def read(files: Files, file: str, data: bytes, encoding: str | None) -> list[Example]:
    """The pictures with their labels from `data`, the content of the absolute path `file`."""
    examples = _read(files, Pictures(files), file, data, encoding, guess=True)
    if not examples:
        raise InvalidError(f"it names none of the pictures in {files.root or 'these paths'}")
    return examples


def discover(
    files: Files, encoding: str | None, *, has_classes: bool
) -> dict[str, list[Example] | InvalidError]:
    """What each of the data set's own labels files says, or why it cannot be read.

    Beside class folders, only a file that is clearly about labels counts as one.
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
        is_likely = _is_named_like_labels(file) or not (has_classes or file.endswith(".json"))
        try:
            if examples := _read(files, pictures, file, files.load(file), encoding, is_likely):
                found[path] = examples
        except csv_labels.NoLabelsError:
            continue
        except InvalidError as error:
            if is_likely:
                found[path] = error
    return found


def yolo_export(files: Files, encoding: str | None) -> list[Example]:
    """Nothing, if the export does not name its classes."""
    refusal = None
    for file in yolo.name_files(files):
        try:
            return read(files, file, files.load(file), encoding)
        except PastLimitError as error:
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
    files: Files, pictures: Pictures, file: str, data: bytes, encoding: str | None, guess: bool
) -> list[Example]:
    if data.startswith(_SPREADSHEETS):
        raise InvalidError("it is a spreadsheet's own format; save it as CSV")
    content = Text(data, text.beside_names_in(encoding) if files.archive else encoding)
    if re.match(r"\s*(\{|\[\s*[{\]])", content.text):
        rows = json_labels.read(content.text, files.pictures)
    elif file.lower().endswith(_NAME_LISTS) and yolo.is_export(files, beside=True):
        rows = list(yolo.read(files, yolo.names(content.text, file)))
    else:
        rows = csv_labels.read(content.text, pictures, guess=guess)
    if not any(map(pictures.has_file_named, {row.path for row in rows})):
        if guess:
            content.require_legible(content.text)  # the names may be what is garbled
        return []
    for label in {row.label for row in rows if row.label}:
        content.require_legible(label)
    return pictures.label(rows, file)

"""Labels from a YOLO export: a text file of numbered boxes for each picture, and the names."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fogsieve import limits
from fogsieve.datasets import text
from fogsieve.datasets.examples import FRACTIONS, LARGEST_FRACTION, Box, Example
from fogsieve.datasets.files import Files, PastLimitError, UnclearBoxesError, is_note
from fogsieve.errors import InvalidError

NAME_FILES = (
    "data.yaml",
    "dataset.yaml",
    "data.yml",
    "classes.txt",
    "obj.names",
    "_darknet.labels",
)
SHORTEST_OUTLINE = 6  # numbers, after the class
SAMPLE_PICTURES = 20  # looked at to tell an export by; pictures of nothing have no text file
MOST_NAME_FILES = 16  # tried inside one export
LEVELS_UP = 2  # from `train/images` or `images/train` to the export's own folder

_LABELS_BESIDE = {"images": "labels", "Images": "Labels", "IMAGES": "LABELS"}
_IN_IMAGES = re.compile(rf"(.*)/({'|'.join(_LABELS_BESIDE)})/(.*)", re.S)


def is_export(files: Files, *, beside: bool) -> bool:
    """Whether the pictures have boxes in a `labels` folder, or, if `beside`, next to them too."""
    for _, text_file in _text_files(files, beside)[:SAMPLE_PICTURES]:
        with suppress(InvalidError, ValueError):
            if _lines(files.load(text_file)):
                return True
    return False


def name_files(files: Files) -> list[str]:
    """Where the class names may be, as absolute paths, the likeliest first."""
    notes = [files.absolute(path) for path in files.paths if is_note(path)]
    near = [files.absolute("../" * up) for up in range(1, LEVELS_UP + 1)]
    named = [path for name in NAME_FILES for path in notes if posixpath.basename(path) == name]
    inside = dict.fromkeys([*named, *(path for path in notes if path.endswith((".yaml", ".yml")))])
    return [
        *list(inside)[:MOST_NAME_FILES],
        *(posixpath.join(folder, name) for folder in near for name in NAME_FILES),
    ]


def read(files: Files, names_file: str, content: str) -> Iterator[Example]:
    """The boxes of all pictures, which are named by their absolute paths."""
    classes, settings = _names_and_settings(names_file, content)
    lines = []
    for picture, text_file in _text_files(files, beside=True):
        try:
            lines += [(picture, *line) for line in _lines(files.load(text_file))]
        except PastLimitError:
            raise
        except (text.EncodingError, ValueError):
            yield Example(picture, error="a line of its text file is no class number and box")
        except InvalidError:  # a picture of nothing has no text file
            continue
    task = "pose" if "kpt_shape" in settings else settings.get("task")
    if task != "pose":
        _require_clear([numbers for _, _, numbers in lines], task in ("segment", "obb"))
    for picture, number, numbers in lines:
        # Key points may follow a box, and a confidence may end any line.
        is_box = task == "pose" or len(numbers) < SHORTEST_OUTLINE
        place = numbers[:4] if is_box else numbers[: len(numbers) // 2 * 2]
        if number not in classes:
            yield Example(picture, error=f"its class {number} has no name")
        elif all(abs(each) < LARGEST_FRACTION for each in place):
            box = Box.from_centre(*place) if is_box else Box.around(place)
            yield Example(picture, classes[number], box._replace(frame=FRACTIONS))
        else:
            yield Example(picture, error="its text file's numbers are not fractions of the picture")


def _require_clear(lines: list[list[float]], has_outlines: bool) -> None:
    """Refuse lines that may be something else than boxes and outlines."""
    for line in (line for line in lines if len(line) > 4):
        is_confidence = len(line) % 2 == 1
        if not (0 <= line[-1] <= 1 if is_confidence else line[-1] < LARGEST_FRACTION):
            raise UnclearBoxesError(
                f"a line ends in {line[-1]:g}, which is no fraction and no confidence; export it "
                "without angles, pixels or tracks' numbers, or, if it has key points, add "
                "`task: pose` to data.yaml"
            )
    # Outlines differ in length, but every thing has the same key points.
    if (
        not has_outlines
        and len({len(each) for each in lines if len(each) >= SHORTEST_OUTLINE}) == 1
    ):
        raise UnclearBoxesError(
            "its lines may be outlines, rotated boxes or boxes with key points; say which beside "
            "the `names` in data.yaml, with `task: segment`, `task: obb` or `task: pose`"
        )


def _names_and_settings(file: str, content: str) -> tuple[dict[str, str], dict[str, Any]]:
    """The class names by number, from a file of lines or a YAML file, and all that YAML says."""
    if not file.lower().endswith((".yaml", ".yml")):
        if len(lines := content.splitlines()) > limits.NAMES_FILE_ITEMS:
            raise PastLimitError(f"it may have at most {limits.NAMES_FILE_ITEMS:,} lines")
        return {str(number): line for number, line in enumerate(lines) if line.strip()}, {}
    import yaml  # slow to import

    try:
        _require_modest_yaml(content)
        settings = yaml.load(content, yaml.CBaseLoader)  # as text: a class `no` is not False
        listed = settings["names"]
        pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
        return {str(number): name for number, name in pairs if isinstance(name, str)}, settings
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        raise InvalidError("it has no list of class `names`") from None


def _require_modest_yaml(content: str) -> None:
    """Check a file before it is loaded. Aliases are safe: the loader shares what they stand for."""
    import yaml

    if "%TAG" in content:  # whose text is copied at each use
        raise PastLimitError("it may have no %TAG line")
    depth = 0
    for count, event in enumerate(yaml.parse(content, yaml.CBaseLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if count > limits.NAMES_FILE_ITEMS or depth > limits.NESTING:
            raise PastLimitError(
                f"it may have at most {limits.NAMES_FILE_ITEMS:,} words and signs, nested at most "
                f"{limits.NESTING} deep; keep only its `names`"
            )


def _text_files(files: Files, beside: bool) -> list[tuple[str, str]]:
    """Each picture with where its boxes may be, in the order that is quickest to read."""
    order = {files.absolute(path): place for place, path in enumerate(files.paths)}
    found = []
    for picture in map(files.absolute, files.pictures):
        next_to_it = posixpath.splitext(picture)[0] + ".txt"
        if beside and next_to_it in order:
            found.append((picture, next_to_it))
        elif inside := _IN_IMAGES.fullmatch(next_to_it):
            above, images, below = inside.groups()
            found.append((picture, f"{above}/{_LABELS_BESIDE[images]}/{below}"))
    return sorted(found, key=lambda pair: order.get(pair[1], len(order)))


def _lines(data: bytes) -> list[tuple[str, list[float]]]:
    """Each line's class and its other numbers, or a ValueError."""
    lines = []
    for number, *words in filter(None, map(str.split, text.decode(data, None).splitlines())):
        if len(words) < 4:
            raise ValueError("too few numbers")
        lines.append((str(int(number)), [float(word) for word in words]))
    return lines

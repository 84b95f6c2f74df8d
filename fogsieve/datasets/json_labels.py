"""Labels from a COCO file, or from one of Edge Impulse's."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from fogsieve.datasets.examples import Box, Example
from fogsieve.datasets.files import parts_of
from fogsieve.errors import InvalidError


def read(text: str, pictures: Sequence[str]) -> list[Example]:
    try:
        document = json.loads(text)
        if "annotations" in document and "images" in document:
            return list(_coco(document))
        if "boundingBoxes" in document:
            named = document["boundingBoxes"].items()
            return [each for name, boxes in named for each in _impulse_boxes(name, boxes)]
        if "files" in document and "version" in document:
            return list(_impulse(document["files"]) if document["files"] else _by_name(pictures))
    except (ValueError, RecursionError, OverflowError) as error:
        raise InvalidError(f"it is damaged ({error})") from None
    except (LookupError, TypeError, AttributeError) as error:
        raise InvalidError(f"a field is missing or of the wrong type ({error})") from None
    raise InvalidError("it is neither COCO nor Edge Impulse's JSON; export COCO or CSV")


def _coco(document: dict[str, Any]) -> Iterator[Example]:
    classes = {str(each["id"]): _text(each["name"]) for each in document["categories"]}
    images = {str(each["id"]): each for each in document["images"]}

    @cache  # once a picture, however many boxes it has
    def name_and_size(image_id: str) -> tuple[str, tuple[float, float]]:
        image = images[image_id]
        size = float(image.get("width") or 0), float(image.get("height") or 0)
        return str(image["file_name"]), size

    for annotation in document["annotations"]:
        image_id = str(annotation["image_id"])
        if image_id not in images or annotation.get("iscrowd"):  # a crowd is many things in one box
            continue
        (name, size), category = name_and_size(image_id), str(annotation["category_id"])
        if category not in classes:
            yield Example(name, error=f"its category {category} is not among the categories")
            continue
        edges = annotation.get("bbox")
        box = _box(edges, size if min(size) > 0 else None) if edges else None
        yield Example(name, classes[category], box)


def _text(label: object) -> str | None:
    return None if label is None else str(label)


def _box(numbers: Sequence[Any], frame: tuple[float, float] | None = None) -> Box:
    x, y, width, height = map(float, numbers)
    return Box(x, y, x + width, y + height, frame)


def _impulse(files: list[dict[str, Any]]) -> Iterator[Example]:
    for file in files:
        name = str(file["path"])
        if "boundingBoxes" in file and (boxes := file["boundingBoxes"]):
            yield from _impulse_boxes(name, boxes)
        elif file["label"]["type"] == "label":
            yield Example(name, _text(file["label"]["label"]))


def _impulse_boxes(name: str, boxes: list[dict[str, Any]]) -> Iterator[Example]:
    for each in boxes:
        edges = [each[key] for key in ("x", "y", "width", "height")]
        yield Example(name, _text(each["label"]), _box(edges))


def _by_name(pictures: Sequence[str]) -> Iterator[Example]:
    """Where it lists nothing, Edge Impulse's other rule holds: a file is LABEL.NAME.jpg."""
    for path in pictures:
        label, *rest = parts_of(path)[-1].split(".")
        if len(rest) > 1:
            yield Example(path, label)

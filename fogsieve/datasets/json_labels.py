"""Labels from a COCO file, or from one of Edge Impulse's."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from fogsieve.datasets.examples import LARGEST_FRACTION, Box, Example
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
    names = {id: str(image["file_name"]) for id, image in images.items()}

    for annotation in document["annotations"]:
        image_id = str(annotation["image_id"])
        if image_id not in images or annotation.get("iscrowd"):  # a crowd is many things in one box
            continue
        image, category = images[image_id], str(annotation["category_id"])
        try:
            if category not in classes:
                raise InvalidError(f"its category {category} is not among the categories")
            box = _coco_box(annotation)
        except InvalidError as error:
            yield Example(names[image_id], error=str(error))
            continue
        size = float(image.get("width") or 0), float(image.get("height") or 0)
        if box and all(size):
            box = box._replace(frame=size)
        yield Example(names[image_id], classes[category], box)


def _coco_box(annotation: dict[str, Any]) -> Box | None:
    """The upright box around what is marked. None if the annotation is of the whole picture."""
    edges = [float(edge) for edge in annotation.get("bbox") or (0, 0, 0, 0)]
    # Only CVAT's angle is known. Others turn about a corner or the centre, in degrees or radians.
    is_turned = annotation.get("rotation") or annotation.get("angle")
    if is_turned or len(edges) != 4 or annotation.get("bbox_mode", 1) != 1:
        raise InvalidError("its bbox is rotated, or is not [x, y, width, height]")
    polygons = annotation.get("segmentation")
    if any(edges):
        attributes = annotation.get("attributes")
        degrees = attributes.get("rotation") if isinstance(attributes, dict) else 0
        box = _turned(Box.from_corner(*edges), float(degrees or 0))
    elif polygons and all(isinstance(polygon, list) and polygon for polygon in polygons):
        box = Box.around([float(number) for polygon in polygons for number in polygon])
    elif polygons or any(map(_holds_numbers, annotation.values())):
        raise InvalidError("it has a mask or points, but no bbox; export it with boxes")
    else:
        return None
    if max(box[:4]) < LARGEST_FRACTION:
        raise InvalidError("its box is in fractions of the picture, and COCO's are in pixels")
    return box


def _holds_numbers(value: object) -> bool:
    return isinstance(value, list) and any(not isinstance(each, str) for each in value)


def _turned(box: Box, degrees: float) -> Box:
    """The upright box around one that is rotated about its centre."""
    if not degrees:
        return box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = box.right - box.left, box.bottom - box.top
    x, y = box.left + width / 2, box.top + height / 2
    return Box.from_centre(x, y, width * cos + height * sin, width * sin + height * cos)


def _text(label: object) -> str | None:
    return None if label is None else str(label)


def _impulse(files: list[dict[str, Any]]) -> Iterator[Example]:
    for file in files:
        name = str(file["path"])
        if boxes := file.get("boundingBoxes"):
            yield from _impulse_boxes(name, boxes)
        elif file["label"]["type"] == "label":
            yield Example(name, _text(file["label"]["label"]))


def _impulse_boxes(name: str, boxes: list[dict[str, Any]]) -> Iterator[Example]:
    for each in boxes:
        edges = [float(each[key]) for key in ("x", "y", "width", "height")]
        yield Example(name, _text(each["label"]), Box.from_corner(*edges))


def _by_name(pictures: Sequence[str]) -> Iterator[Example]:
    """Where it lists nothing, Edge Impulse's other rule holds: a file is LABEL.NAME.jpg."""
    for path in pictures:
        label, *rest = parts_of(path)[-1].split(".")
        if len(rest) > 1:
            yield Example(path, label)

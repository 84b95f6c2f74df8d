"""From what a user says of a camera's regions to their checked names, boxes and classes."""

from collections.abc import Mapping
from contextlib import suppress

from fog_service.cameras.camera import Camera
from fog_service.cameras.class_list import ClassList, Entry
from fog_service.cameras.frames import WHOLE, Box
from fog_service.cameras.region import Region
from fog_service.cameras.storage import Outline
from fogsieve import labels, limits
from fogsieve.errors import InvalidError, TooLargeError
from fogsieve.replies.cameras import RegionSpec

WHOLE_FRAME = "frame"  # the one region of a camera that was given none


def checked_name(text: str, what: str) -> str:
    """It must fit in a URL's path and an MQTT topic."""
    with suppress(InvalidError):
        name = labels.clean(text)
        if len(name) <= limits.NAME_CHARACTERS and "/" not in name and name.strip("."):
            return name
    raise InvalidError(
        f"the name of {what} is 1 to {limits.NAME_CHARACTERS} printable characters, without a /"
    )


def is_undivided(camera: Camera) -> bool:
    return [(each.name, each.box) for each in camera.regions.values()] == [(WHOLE_FRAME, WHOLE)]


def unchanged(camera: Camera) -> dict[str, RegionSpec]:
    return {name: {} for name in camera.regions}


def of(specs: Mapping[str, RegionSpec] | None, camera: Camera) -> list[Outline]:
    """What a region's spec leaves out stays as it is."""
    specs = specs or {WHOLE_FRAME: {"box": list(WHOLE)}}
    if len(specs) > limits.REGIONS:
        raise TooLargeError(f"a camera may have at most {limits.REGIONS} regions")
    outlines: dict[str, Outline] = {}
    for typed, spec in specs.items():
        if (name := checked_name(typed, "a region")) in outlines:
            raise InvalidError(f"two regions are called {name!r}")
        old = camera.regions.get(name) or Region(name, WHOLE, ClassList())
        box = _box(name, spec["box"]) if "box" in spec else old.box
        listed = spec.get("classes", old.classes.names)
        _require_room_for(len(listed or ()))
        entries = {labels.key(label): Entry(labels.clean(label)) for label in listed or ()}
        is_same = "classes" not in spec or (listed and listed == old.classes.names)
        outlines[name] = (name, box, old.classes if is_same else ClassList(entries.values()))
    return list(outlines.values())


def relisted(camera: Camera, region: Region, classes: ClassList) -> list[Outline]:
    """The camera's regions, with another list of classes for that one."""
    _require_room_for(len(classes.entries))
    return [
        (each.name, each.box, classes if each is region else each.classes)
        for each in camera.regions.values()
    ]


def _require_room_for(classes: int) -> None:
    if classes > limits.CLASSES:
        raise TooLargeError(f"a region may list at most {limits.CLASSES:,} classes")


def _box(region: str, edges: list[float]) -> Box:
    if len(edges) == 4 and 0 <= edges[0] < edges[2] <= 1 and 0 <= edges[1] < edges[3] <= 1:
        return Box(*edges)
    raise InvalidError(
        f"the box of {region!r} must be [left, top, right, bottom] as fractions of the frame,"
        " from 0 to 1, with left < right and top < bottom"
    )

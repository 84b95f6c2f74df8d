"""From what a user says of a camera's regions to their checked names, boxes and classes."""

from collections.abc import Mapping
from contextlib import suppress

from fog_service.cameras.knocks import Shift
from fog_service.cameras.region import Region
from fog_service.classifier.judge import Judge
from fog_service.pictures import WHOLE, Box
from fog_service.store.cameras import Outline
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


def checked_seconds(seconds: float | None, field: str) -> float | None:
    if seconds is None or 0 <= seconds <= limits.LONGEST_SECONDS:
        return seconds
    raise InvalidError(f"`{field}` is null, or a number of seconds from 0 to a year")


def unchanged(regions: Mapping[str, Region]) -> dict[str, RegionSpec]:
    return {name: {} for name in regions}


def with_region(
    regions: Mapping[str, Region], name: str, spec: RegionSpec
) -> dict[str, RegionSpec]:
    """The first region replaces the camera's whole frame."""
    if (name := checked_name(name, "a region")) not in regions and "box" not in spec:
        raise InvalidError(f"a new region needs a box; this camera has {', '.join(regions)}")
    is_undivided = list(regions) == [WHOLE_FRAME] and regions[WHOLE_FRAME].box == WHOLE
    return ({} if is_undivided else unchanged(regions)) | {name: spec}


def of(
    specs: Mapping[str, RegionSpec] | None,
    regions: Mapping[str, Region],
    judge: Judge,
    shift: Shift,
) -> list[Outline]:
    """What a region's spec leaves out stays as it is. `shift` is the camera's at present."""
    specs = specs or {WHOLE_FRAME: {"box": list(WHOLE)}}
    if len(specs) > limits.REGIONS:
        raise TooLargeError(f"a camera may have at most {limits.REGIONS} regions")
    outlines: dict[str, Outline] = {}
    for typed, spec in specs.items():
        if (name := checked_name(typed, "a region")) in outlines:
            raise InvalidError(f"two regions are called {name!r}")
        old = regions.get(name)
        box = _box(name, spec["box"]) if "box" in spec else old.box if old else WHOLE
        listed = spec.get("classes") or []
        is_same = old and (
            "classes" not in spec or (listed and (*listed,) == judge.of(old.origin).names)
        )
        hold = checked_seconds(spec.get("hold", old.hold if old else None), "hold")
        # The same box again confirms a region that has moved, and leaves one that is followed.
        is_kept = old and old.box == box and not ("box" in spec and old.has_moved(shift))
        drawn_at = old.drawn_at if old and is_kept else shift
        counting = spec.get("count", old is not None and old.counting)
        is_turned = old is not None and counting != old.counting  # so its list is of no use
        classes = None if is_same and not is_turned else _classes(listed)
        outlines[name] = Outline(name, box, classes, hold, drawn_at, counting)
    return list(outlines.values())


def _classes(listed: list[str]) -> list[str]:
    if len(listed) > limits.CLASSES:
        raise TooLargeError(f"a region may list at most {limits.CLASSES:,} classes")
    return list({labels.key(label): labels.clean(label) for label in listed}.values())


def _box(region: str, edges: list[float]) -> Box:
    if len(edges) == 4 and 0 <= edges[0] < edges[2] <= 1 and 0 <= edges[1] < edges[3] <= 1:
        return Box(*edges)
    raise InvalidError(
        f"the box of {region!r} must be [left, top, right, bottom] as fractions of the frame,"
        " from 0 to 1, with left < right and top < bottom"
    )

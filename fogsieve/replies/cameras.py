"""Cameras, their regions, and events. Times are Unix seconds."""

from typing import NotRequired

from typing_extensions import TypedDict


class RegionSpec(TypedDict):
    box: NotRequired[list[float]]  # left, top, right, bottom, as fractions of the frame
    classes: NotRequired[list[str] | None]  # none: every class


class CameraSpec(TypedDict):
    source: NotRequired[str | None]  # None: the camera posts its frames
    regions: NotRequired[dict[str, RegionSpec] | None]  # all of them


class RegionAnswer(TypedDict):
    label: str | None  # None if unknown, and while there is no answer
    confidence: float | None
    unknown: bool


class RegionRow(RegionAnswer):
    since: float | None
    box: list[float]
    classes: list[str] | None


class CameraRow(TypedDict):
    name: str
    address: str | None  # the source, less all that may hold a password; None if it posts
    post_path: str | None  # where it may post without the API key
    online: bool
    error: str | None
    overloaded: bool  # the node is looking less often than it should
    regions: dict[str, RegionRow]


class FrameAnswers(TypedDict):
    regions: dict[str, RegionAnswer]


class Event(TypedDict):
    id: int
    time: float
    camera: str
    region: str
    label: str | None  # None if unknown, or if the camera has gone offline
    previous: str | None
    confidence: float | None
    unknown: bool
    head: int | None
    online: bool


class OutletRow(TypedDict):
    name: str  # "mqtt" or "webhook"
    address: str
    waiting: int  # events not yet delivered
    error: str | None

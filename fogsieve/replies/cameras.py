"""Cameras, their regions, and events. Times are Unix seconds."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from fogsieve.replies.teaching import Upload


class RegionSpec(TypedDict):
    box: NotRequired[list[float]]  # left, top, right, bottom, as fractions of the frame
    classes: NotRequired[list[str] | None]  # none: every class
    hold: NotRequired[float | None]  # the seconds that a change must last; None: the default
    count: NotRequired[bool]  # it counts things, and has no label


class RegionEdit(RegionSpec):
    name: NotRequired[str]  # a new one


class CameraSpec(TypedDict):
    source: NotRequired[str | None]  # None: the camera posts its frames
    regions: NotRequired[dict[str, RegionSpec] | None]  # all of them
    longest_silence: NotRequired[float | None]  # in seconds, for a camera that posts


class RegionAnswer(TypedDict):
    label: str | None  # None if unknown, and while there is no answer
    confidence: float | None
    unknown: bool
    # These two are None unless the region counts. With no answer yet, `counts` is empty.
    counts: dict[str, int] | None  # by class, zeros included
    unnamed: int | None  # things of no known class


class Mark(TypedDict):
    label: str
    box: list[float]  # as fractions of the whole frame


class FoundThing(TypedDict):
    label: str | None  # None if unknown
    confidence: float
    unknown: bool
    box: list[float]


class FrameAnswer(RegionAnswer):
    things: list[FoundThing] | None  # None unless the region counts


class RegionRow(RegionAnswer):
    count: bool
    waiting: str | None  # why a counting region gives no answers yet
    since: float | None
    box: list[float]
    classes: list[str] | None
    shift: list[float]  # how far right and down it has followed a knock
    hold: float | None
    lessons: dict[str, int]  # its own, by class
    lapsed: dict[str, int]  # those that a change of backbone has lost, for want of a copy


Problem = Literal["moved", "frozen", "covered", "silent"]


class CameraRow(TypedDict):
    name: str
    address: str | None  # the source, less all that may hold a password; None if it posts
    post_path: str | None  # where it may post without the API key
    online: bool
    error: str | None
    problem: Problem | None  # why a camera that is online cannot be trusted
    longest_silence: float | None
    overloaded: bool  # the node is looking less often than it should
    regions: dict[str, RegionRow]


class FrameAnswers(TypedDict):
    regions: dict[str, FrameAnswer]


class RegionLesson(Upload):
    picture: str  # its id, by which it can be shown, relabelled or removed
    previous: str | None  # its label until now; giving it that again undoes the lesson


class MarksLesson(Upload):
    frame: str  # the marked frame's id, by which it can be seen, marked again or taken back


class MarkedFrame(TypedDict):
    """A counting region's picture, with its marks, or else with what the node finds in it."""

    frame: str
    box: list[float]  # where the region was in that frame
    marked: bool
    kept: bool  # the node has the picture
    things: list[FoundThing]


class Event(TypedDict):
    id: int
    time: float
    camera: str
    region: str
    label: str | None  # None if unknown, or if the camera has gone offline
    previous: str | None
    confidence: float | None
    unknown: bool
    counts: dict[str, int] | None  # these two are as in a RegionAnswer
    unnamed: int | None
    head: int | None
    online: bool

"""Pictures that wait for a label, and those that have one. Times are Unix seconds."""

from typing_extensions import TypedDict


class InboxItem(TypedDict):
    id: str
    name: str  # an uploaded file's, or CAMERA/REGION
    camera: str | None
    region: str | None
    guess: str | None  # the likeliest class, even if `unknown`; None while there is none
    confidence: float | None
    unknown: bool
    time: float
    count: bool  # it is a counting region's frame, which takes marks and no label
    seen: int  # how often this very scene has come
    sampled: bool  # it was drawn at random, to measure accuracy
    group: str  # the same for items that look alike
    alike: list[str]  # the ids of more that look like it, and are not among the items


class InboxOffer(TypedDict):
    waiting: int
    items: list[InboxItem]


class TaughtClass(TypedDict):
    name: str
    pictures: int  # taught on this node
    images: int  # learned from the whole fleet


class TaughtPicture(TypedDict):
    id: str
    name: str | None
    label: str


class TaughtPictures(TypedDict):
    pictures: list[TaughtPicture]  # newest first
    next: int | None  # `before` for the next page, if there is one

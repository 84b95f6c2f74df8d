"""A picture on its way through the node, whatever its source."""

import hashlib
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fogsieve.numerics.arrays import Floats
from fogsieve.replies import Rejection

Pixels = NDArray[np.uint8]  # upright RGB, (height, width, 3)
Content = bytes | Pixels  # an image file, or one that is decoded already


class Box(NamedTuple):
    """In fractions of the frame, so that it holds at any resolution."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def sides(self) -> tuple[float, float]:
        return self.right - self.left, self.bottom - self.top

    @property
    def area(self) -> float:
        return math.prod(self.sides)

    def within(self, outer: "Box") -> "Box":
        """The same place, in fractions of `outer`."""
        return Box(*((np.array(self) - 2 * outer[:2]) / (2 * outer.sides)).tolist())

    def of(self, outer: "Box") -> "Box":
        """The reverse: from fractions of `outer` to fractions of the frame."""
        return Box(*(np.array(self) * (2 * outer.sides) + 2 * outer[:2]).round(6).tolist())

    def holds_centre_of(self, other: "Box") -> bool:
        x, y = (other.left + other.right) / 2, (other.top + other.bottom) / 2
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def cut(self, pixels: Pixels) -> Pixels:
        """A view of at least one pixel."""
        height, width = pixels.shape[:2]
        top, left = (
            min(round(self.top * height), height - 1),
            min(round(self.left * width), width - 1),
        )
        bottom, right = round(self.bottom * height), round(self.right * width)
        return pixels[top : max(bottom, top + 1), left : max(right, left + 1)]


WHOLE = Box(0, 0, 1, 1)


class Origin(NamedTuple):
    """The region that a picture was taken from."""

    camera: str
    region: str

    def __str__(self) -> str:
        return f"{self.camera}/{self.region}"

    @property
    def stream(self) -> str:
        """Its name in the inbox."""
        return f"camera:{self}"


class Answer(NamedTuple):
    """What the model makes of a picture."""

    likeliest: str | None = None  # a class's name, even if the picture is unknown
    confidence: float | None = None
    unknown: bool = False
    head: int | None = None  # its version
    learned: int = 0  # how many pictures that head had learned from
    lead: float = 0.0  # log(its probability / the runner-up's); 0 where there is no runner-up
    # A counting region's answer has no label, but how many things there are of each class,
    counts: tuple[tuple[str, int], ...] | None = None
    unnamed: int = 0  # and how many of no known class

    @property
    def label(self) -> str | None:
        return None if self.unknown else self.likeliest

    @property
    def is_known(self) -> bool:
        return self.label is not None or self.counts is not None

    @property
    def gist(self) -> Hashable:
        """All that tells one state from another."""
        counts = None if self.counts is None else frozenset(each for each in self.counts if each[1])
        return self.label, self.unknown, counts, self.unnamed

    def agrees_with(self, other: "Answer") -> bool:
        return self.gist == other.gist


NO_ANSWER = Answer()  # with no head yet, or no picture
UNKNOWN = Answer(unknown=True)


class Thing(NamedTuple):
    """One that was found or marked in a counting region."""

    box: Box
    label: str | None  # None if it is of no known class
    confidence: float = 1.0


class Scene(NamedTuple):
    """What a counting region's picture has in place of a vector."""

    place: Box  # of the region, in that frame
    things: tuple[Thing, ...] = ()  # as the finder found them
    doubt: float = 0.0  # about how many things may be wrongly found, missed or named


@dataclass(frozen=True, eq=False)
class Picture:
    """The one value that every stage takes. A stage gives it back with more fields filled in."""

    name: str
    data: Content = b""  # let go once the CNN has seen it
    label: str | None = None
    origin: Origin | None = None  # None for a file
    hash: bytes = b""  # its identity; see `hash_of`
    size: int = 0  # of the uploaded file
    time: float = 0.0  # of its frame, on the camera's own clock
    blank: bool = False  # its whole frame shows nothing, as under a covered lens
    thumbnail: bytes = b""  # see features/likeness.py
    space: str = ""  # the fingerprint of the vector's feature space
    vector: Floats | None = None
    copy: bytes | None = None  # see features/copies.py
    answer: Answer = NO_ANSWER
    scene: Scene | None = None
    crops: tuple["Picture", ...] = ()  # of its scene's things, if they had to be named

    @property
    def was_seen(self) -> bool:
        """By the CNN, or by a finder."""
        return self.vector is not None or self.scene is not None


@dataclass
class Rejected:
    """Stands in a batch for a file that will not be looked at, so that replies keep their order."""

    name: str
    reason: str


Item = Picture | Rejected


def sort_out(items: Sequence[Item]) -> tuple[list[Picture], list[Rejection]]:
    rejections = [Rejection(name=i.name, reason=i.reason) for i in items if isinstance(i, Rejected)]
    return [item for item in items if isinstance(item, Picture)], rejections


def hash_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def vectors_of(pictures: Sequence[Picture]) -> Floats:
    """(pictures, dimensions). The CNN must have seen them all."""
    return np.array([picture.vector for picture in pictures], np.float32)

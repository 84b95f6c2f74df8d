"""A picture on its way through the node, whatever its source."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fogsieve.numerics.arrays import Floats
from fogsieve.replies import Rejection

Pixels = NDArray[np.uint8]  # upright RGB, (height, width, 3)
Content = bytes | Pixels  # an image file, or one that is decoded already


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

    @property
    def label(self) -> str | None:
        return None if self.unknown else self.likeliest

    def agrees_with(self, other: "Answer") -> bool:
        return (self.label, self.unknown) == (other.label, other.unknown)


NO_ANSWER = Answer()  # with no head yet, or no picture
UNKNOWN = Answer(unknown=True)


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

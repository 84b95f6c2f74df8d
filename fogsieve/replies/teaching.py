"""What teaching answers."""

from collections.abc import Iterable
from typing import Literal

from typing_extensions import TypedDict


class Rejection(TypedDict):
    name: str
    reason: str


class Upload(TypedDict):
    accepted: int
    duplicate: int
    corrected: int
    rejected: list[Rejection]
    round: str  # the id under which to close it, or wait on it


def no_upload(round: str = "", rejected: Iterable[Rejection] = ()) -> Upload:
    """A reply to count into."""
    return Upload(accepted=0, duplicate=0, corrected=0, rejected=list(rejected), round=round)


def add_upload(total: Upload, more: Upload) -> None:
    for count in ("accepted", "duplicate", "corrected"):
        total[count] += more[count]
    total["rejected"] += more["rejected"]


class Unanswered(TypedDict):
    name: str | None  # of its file
    label: str
    answer: str | None  # None for unknown
    reason: str


class Closing(TypedDict):
    state: Literal["open", "learned", "queued", "refused", "held"]
    reason: str | None
    head: int | None
    created: list[str]
    warnings: list[str]
    unanswered: list[Unanswered]  # once learned: its pictures that do not get their labels
    unanswered_count: int  # the list stops at 1,000
    round: str  # empty if the node has had none
    moved: dict[str, int]  # how many pictures it took out of which class
    stored_as: list[int]  # what `fogsieve rounds` lists it as, once the server has it


class Lesson(Upload, Closing):
    bytes: dict[str, int]  # how far each of the node's totals moved meanwhile

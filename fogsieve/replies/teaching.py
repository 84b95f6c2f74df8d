"""What teaching answers."""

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


class Closing(TypedDict):
    state: Literal["learned", "queued", "refused", "held"]
    reason: str | None
    head: int | None
    created: list[str]
    warnings: list[str]


class Lesson(Upload, Closing):
    bytes: dict[str, int]  # how far each of the node's totals moved meanwhile

"""What predicting and evaluating answer."""

from typing import NotRequired

from typing_extensions import TypedDict

from fogsieve.replies.teaching import Rejection


class Guess(TypedDict):
    label: str
    confidence: float


class Result(TypedDict):
    """Has either `error` or all of the other optional fields."""

    name: str
    label: NotRequired[str]
    confidence: NotRequired[float]
    unknown: NotRequired[bool]
    novelty: NotRequired[float]  # about 0 for a typical picture; unknown from 1 / strictness
    top: NotRequired[list[Guess]]
    error: NotRequired[str]
    time: NotRequired[float]  # only of a change in a video: seconds from its start


class Predictions(TypedDict):
    head: int | None  # None if no file could be sent
    results: list[Result]


class ClassScore(TypedDict):
    name: str
    images: int
    accuracy: float
    taught: bool
    mistaken_for: str | None


class Mistake(TypedDict):
    name: str
    label: str
    predicted: str
    confidence: float


class Evaluation(TypedDict):
    accuracy: float
    images: int
    head: int | None
    unknown: int
    classes: list[ClassScore]
    worst: list[Mistake]
    rejected: list[Rejection]

"""Accuracy as the nodes measure it."""

from typing_extensions import TypedDict


class Score(TypedDict):
    accuracy: float | None
    samples: int
    optimistic: bool  # some samples come from the same round as their class's training images
    enough: bool


class NamedScore(Score):
    name: str


class Confusion(TypedDict):
    label: str
    predicted: str
    count: int


class Quality(TypedDict):
    overall: Score
    classes: list[NamedScore]
    nodes: list[NamedScore]
    confusions: list[Confusion]

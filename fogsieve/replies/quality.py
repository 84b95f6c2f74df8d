"""Accuracy as the nodes measure it."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict


class Score(TypedDict):
    accuracy: float | None
    samples: int
    optimistic: bool  # some samples come from the same round as their class's training images
    enough: bool


class TrafficScore(Score):
    """Of the pictures that nodes are asked to classify."""

    kind: Literal["audited", "estimate"] | None  # None with no figure
    interval: list[float] | None  # where an audited accuracy lies, nine times in ten
    much_is_new: bool  # the model calls so many unknown that its confidence gives no estimate


class NodeScore(TrafficScore):
    name: str
    waiting: int  # in its inbox
    levelled_off: bool


class RegionScore(TrafficScore):
    camera: str
    region: str


class NamedScore(Score):
    name: str


class Confusion(TypedDict):
    label: str
    predicted: str
    count: int


class Quality(TypedDict):
    overall: TrafficScore
    levelled_off: bool  # more labels of the same kind have stopped helping
    needs_labels: list[str]  # classes, worst first
    uploads: Score  # of taught pictures, which resemble each other; so are the classes' figures
    classes: list[NamedScore]
    nodes: list[NodeScore]
    confusions: list[Confusion]
    regions: NotRequired[list[RegionScore]]  # a node's

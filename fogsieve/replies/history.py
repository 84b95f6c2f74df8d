"""How long regions were in each state. Lists of `slots` divide the period into equal parts."""

from typing_extensions import TypedDict


class StateTime(TypedDict):
    label: str | None  # None if unknown
    unknown: bool
    seconds: float
    slots: list[float]  # the seconds in each


class CountLine(TypedDict):
    label: str | None  # None for things of no known class
    mean: float  # over time
    most: int
    slots: list[float | None]  # the mean in each; None where nothing was counted


class Timeline(TypedDict):
    camera: str
    region: str
    seconds: float  # for which it had a state: the node ran, and the camera was online
    watched: list[float]  # the same, in each slot
    states: list[StateTime]  # the longest first
    counts: list[CountLine]


class History(TypedDict):
    since: float
    until: float
    total: int  # the regions that fit the filters, of which these are the first
    regions: list[Timeline]

"""Moving a fleet to another backbone."""

from typing_extensions import TypedDict


class SitePlan(TypedDict):
    """The last three are None for a node that has not answered, as when it is offline."""

    name: str
    online: bool
    pictures: int  # that it has taught
    classes: list[str]  # and their classes
    download: int | None  # bytes
    work: int | None  # pictures to run the new backbone on
    lacking: dict[str, int] | None  # pictures that it no longer has, by class


class MovePlan(TypedDict):
    backbone: str
    current: str
    same: bool  # the two are one feature space
    size: int  # of the export, in bytes
    sites: list[SitePlan]


class SiteProgress(TypedDict):
    name: str
    online: bool
    pictures: int
    done: int  # of those, how many it has dealt with
    lacking: int  # and of those, how many it could not give
    downloaded: int | None  # in percent, while it lacks a backbone
    error: str | None
    waited_for: bool  # it holds up the switch


class BackboneStatus(TypedDict):
    backbone: str
    moving_to: str | None
    kept: list[str]  # other backbones whose vectors are still stored
    sites: list[SiteProgress]  # towards `moving_to`, or else in `backbone`
    obstacle: str | None  # what keeps the move from ending until the operator acts

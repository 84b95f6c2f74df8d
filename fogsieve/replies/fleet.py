"""The rows of the server's lists."""

from typing_extensions import TypedDict


class ClassRow(TypedDict):
    id: int
    name: str
    aliases: list[str]
    images: int
    vectors: int


class RoundRow(TypedDict):
    id: int
    node: str
    received: float
    classes: list[str]
    images: int
    vectors: int


class SiteRegion(TypedDict):
    camera: str
    region: str
    label: str | None  # these four are as on its node
    unknown: bool
    counts: dict[str, int] | None
    unnamed: int | None
    since: float | None  # by the server's clock
    trouble: str | None  # "offline", or its camera's problem


class NodeRow(TypedDict):
    id: int
    name: str
    online: bool
    revoked: bool
    problem: str | None  # it needs upgrading, or has a clone
    last_seen: float | None
    head: int | None
    outbox: int
    images: dict[str, int]
    bytes: dict[str, int]
    cameras: dict[str, int]
    outlets: dict[str, int]  # with recipients: how many are `stuck`, and what is `set_aside`
    regions: list[SiteRegion] | None  # as last reported; None from a node that is too old to


class HeadRow(TypedDict):
    version: int
    created: float
    classes: int
    images: int
    current: bool
    added: list[str]  # class names, against the head that was current before it
    removed: list[str]
    balance_seconds: float
    train_seconds: float


class Invitation(TypedDict):
    token: str
    address: str
    loopback: bool

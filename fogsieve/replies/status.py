"""How a node or the server stands."""

from typing_extensions import TypedDict

from fogsieve.replies.messages import RecipientRow
from fogsieve.replies.outlets import OutletRow


class NodeHead(TypedDict):
    version: int
    classes: int
    labels: list[str]
    aliases: dict[str, str]
    digest: str


class Link(TypedDict):
    connected: bool
    address: str | None  # None until the node first dials
    error: str | None


class NodeStatus(TypedDict):
    name: str | None
    profile: str | None
    backbone: str | None
    head: NodeHead | None
    link: Link
    outbox: int
    refused: int
    keeps_pictures: bool
    outlets: list[OutletRow]
    recipients: list[RecipientRow]
    warnings: list[str]
    images: dict[str, int]
    bytes: dict[str, int]
    cameras: dict[str, int]


class Training(TypedDict):
    pending: bool
    error: str | None


class ServerStatus(TypedDict):
    profile: str
    backbone: str
    head: dict[str, int] | None
    held: bool
    training: Training
    warnings: list[str]  # nodes that need upgrading or have clones; deleted classes that are back
    nodes: dict[str, int]
    images: dict[str, int]
    bytes: dict[str, int]
    cameras: dict[str, int]

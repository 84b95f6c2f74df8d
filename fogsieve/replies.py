"""The shapes of what the clients return: plain JSON values, as the routes give them."""

from typing import Literal, NotRequired, TypedDict

FOG_URL = "http://127.0.0.1:8000"
SERVER_URL = "http://127.0.0.1:8080"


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


class Guess(TypedDict):
    label: str
    confidence: float


class Result(TypedDict):
    """Has either `error` or all of the other optional fields."""

    name: str
    label: NotRequired[str]
    confidence: NotRequired[float]
    unknown: NotRequired[bool]
    top: NotRequired[list[Guess]]
    error: NotRequired[str]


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


class NodeHead(TypedDict):
    version: int
    classes: int
    labels: list[str]
    aliases: dict[str, str]


class Link(TypedDict):
    connected: bool
    address: str
    error: str | None


class NodeStatus(TypedDict):
    profile: str | None
    backbone: str | None
    head: NodeHead | None
    link: Link
    outbox: int
    refused: int
    images: dict[str, int]
    bytes: dict[str, int]


class Training(TypedDict):
    pending: bool
    error: str | None


class ServerStatus(TypedDict):
    profile: str
    backbone: str
    head: dict[str, int] | None
    held: bool
    training: Training
    nodes: dict[str, int]
    images: dict[str, int]
    bytes: dict[str, int]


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


class NodeRow(TypedDict):
    id: int
    name: str
    online: bool
    revoked: bool
    last_seen: float | None
    head: int | None
    outbox: int
    images: dict[str, int]
    bytes: dict[str, int]


class HeadRow(TypedDict):
    version: int
    created: float
    classes: int
    images: int
    current: bool
    balance_seconds: float
    train_seconds: float


class Invitation(TypedDict):
    token: str
    address: str
    loopback: bool


class Score(TypedDict):
    accuracy: float | None
    samples: int
    optimistic: bool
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

"""Where events go."""

from typing_extensions import TypedDict

from fogsieve.replies.cameras import Event


class OutletRow(TypedDict):
    name: str  # "mqtt" or "webhook"
    address: str
    waiting: int  # events not yet delivered
    set_aside: int  # those that were refused for good
    error: str | None  # why it is stuck
    warnings: list[str]
    pictures: bool  # whether it is sent any


class SetAside(TypedDict):
    event: Event
    reason: str


class Affected(TypedDict):
    events: int

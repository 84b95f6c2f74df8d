"""Messages to people, who gets them, and the rules that send them. Times are Unix seconds."""

from typing import NotRequired

from typing_extensions import TypedDict

from fogsieve.replies.outlets import OutletRow


class RecipientSpec(TypedDict, total=False):
    url: str  # Apprise's. No reply shows it.
    pictures: bool  # at first false
    problems: bool  # whether it is told of cameras' problems; at first true


class RecipientRow(OutletRow):
    """It counts messages, and its `address` is only the name of its service."""

    problems: bool


class RuleSpec(TypedDict):
    camera: str
    region: str
    label: NotRequired[str | None]
    unknown: NotRequired[bool]  # in place of a class
    fewer_than: NotRequired[int | None]  # a counting region's rule has one of these two
    more_than: NotRequired[int | None]
    seconds: NotRequired[float]  # that the condition must last
    quiet: NotRequired[float]  # the seconds after its end in which no new message is sent
    to: NotRequired[str | None]  # None: every recipient


class RuleRow(TypedDict):
    id: int
    camera: str
    region: str
    label: str | None
    unknown: bool
    fewer_than: int | None
    more_than: int | None
    seconds: float
    quiet: float
    to: str | None
    condition: str  # in words
    since: float | None  # when it began to hold
    warning: str | None  # why it cannot hold


class MessageRow(TypedDict):
    id: int
    recipient: str
    time: float
    text: str
    event: int | None  # whose picture goes with it, to a recipient that takes pictures
    sent: float | None  # when
    refusal: str | None  # why it is set aside


class AffectedMessages(TypedDict):
    messages: int

"""A node's counters: their names, and their numbers on the link."""

import bisect
from collections import Counter
from collections.abc import Mapping
from typing import TypedDict

Readings = Counter[str]

IMAGE_STAGES = ("accepted", "duplicate", "rejected", "selected", "retained", "predicted")
BYTE_STAGES = ("uploaded", "float32", "selected", "retained", "encoded", "video", "backbone")
PROBLEMS = ("moved", "frozen", "covered", "silent")
CAMERA_COUNTS = (
    "total",
    "online",
    "offline",
    "overloaded",
    "events",
    "answers",
    "unknown",
    *PROBLEMS,
)
DIRECTIONS = ("sent", "received")
TIMED_STAGES = ("decode", "cnn", "selection", "transfer", "upload_to_head")
BUCKETS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 3600)

# reading: (metric, meaning, the reading's units in one of the metric's)
GAUGES = {
    "outbox.depth": ("fogsieve_outbox_depth", "Parcels waiting for the link.", 1),
    "outbox.age": ("fogsieve_outbox_age_seconds", "How long the oldest has waited.", 1),
    "outbox.fill": ("fogsieve_outbox_fill_ratio", "Undelivered data over the disk budget.", 100),
    "head.version": ("fogsieve_node_head_version", "The head that the node predicts with.", 1),
    "head.regressed": ("fogsieve_node_regressed", "1 if that head made old classes worse.", 1),
    "cameras.total": ("fogsieve_cameras", "The node's cameras.", 1),
    "cameras.online": ("fogsieve_cameras_online", "Those that give pictures.", 1),
    "cameras.offline": ("fogsieve_cameras_offline", "Those that should, and do not.", 1),
    "cameras.overloaded": ("fogsieve_cameras_overloaded", "1 if the node looks too seldom.", 1),
    "cameras.moved": ("fogsieve_cameras_moved", "Those knocked too far to follow.", 1),
    "cameras.frozen": ("fogsieve_cameras_frozen", "Those whose snapshot never changes.", 1),
    "cameras.covered": ("fogsieve_cameras_covered", "Those whose lens shows nothing.", 1),
    "cameras.silent": ("fogsieve_cameras_silent", "Those that have stopped posting.", 1),
    "inbox.waiting": ("fogsieve_inbox_waiting", "Pictures that wait for a label.", 1),
    "outlets.stuck": ("fogsieve_outlets_stuck", "Outlets and recipients that fail.", 1),
    "outlets.set_aside": ("fogsieve_outlets_set_aside", "What they have refused for good.", 1),
}
# reading: (metric, meaning)
PLAIN_COUNTERS = {
    "cameras.events": ("fogsieve_events", "Changes of a region's state."),
    "cameras.answers": ("fogsieve_region_answers", "Pictures of regions that the head judged."),
    "cameras.unknown": ("fogsieve_region_unknown_answers", "Those unlike any class taught."),
}


def _histogram(stage: str, first: int) -> dict[str, int]:
    """A timed stage's 17 counters: one for each bucket, one for slower, and its microseconds."""
    slots = (*range(len(BUCKETS) + 1), "us")
    return {f"{stage}.{slot}": number for number, slot in enumerate(slots, first)}


# Nodes and servers of different releases share these, so a number never changes or is used again.
# Give a new counter any free one; below 128 it costs a byte less.
NUMBERS = {
    "images.accepted": 0,
    "images.duplicate": 1,
    "images.rejected": 2,
    "images.selected": 3,
    "images.retained": 4,
    "images.predicted": 5,
    "bytes.uploaded": 6,
    "bytes.float32": 7,
    "bytes.selected": 8,
    "bytes.retained": 9,
    "bytes.encoded": 10,
    "bytes.sent": 11,
    "bytes.received": 12,
    "outbox.depth": 13,
    "outbox.age": 14,
    "outbox.fill": 15,
    "head.version": 16,
    "head.regressed": 17,
    **_histogram("decode", first=18),
    **_histogram("cnn", first=35),
    **_histogram("selection", first=52),
    **_histogram("transfer", first=69),
    **_histogram("upload_to_head", first=86),  # up to 102
    "bytes.video": 103,
    "cameras.total": 104,
    "cameras.online": 105,
    "cameras.offline": 106,
    "cameras.overloaded": 107,
    "cameras.events": 108,
    "cameras.answers": 109,
    "cameras.unknown": 110,
    "bytes.backbone": 111,  # exports from the server, which "received" leaves out
    "cameras.moved": 112,
    "cameras.frozen": 113,
    "cameras.covered": 114,
    "cameras.silent": 115,
    "outlets.stuck": 118,
    "outlets.set_aside": 119,
    "inbox.waiting": 120,
    "traffic.pictures": 121,  # these six are a quality.Headline
    "traffic.estimate": 122,
    "audit.pictures": 123,
    "audit.right": 124,
    "audit.levelled_off": 125,
    "traffic.unknown": 126,
}
_NAMES = {number: name for name, number in NUMBERS.items()}


def observation(stage: str, seconds: float) -> dict[str, int]:
    return {f"{stage}.{bisect.bisect_left(BUCKETS, seconds)}": 1, f"{stage}.us": int(seconds * 1e6)}


def to_numbers(readings: Readings, since: Readings | None) -> dict[int, int]:
    """What the other end does not know yet; with nothing to go by, all but the zeros."""
    known = since or Readings()
    return {n: readings[name] for name, n in NUMBERS.items() if readings[name] != known[name]}


def from_numbers(numbered: Mapping[int, int]) -> dict[str, int]:
    return {_NAMES[n]: value for n, value in numbered.items() if n in _NAMES}


class StatusTotals(TypedDict):
    images: dict[str, int]
    bytes: dict[str, int]
    cameras: dict[str, int]


def totals(readings: Readings) -> StatusTotals:
    """The `images`, `bytes` and `cameras` of a status reply."""
    return {
        "images": {stage: readings[f"images.{stage}"] for stage in IMAGE_STAGES},
        "bytes": {stage: readings[f"bytes.{stage}"] for stage in BYTE_STAGES + DIRECTIONS},
        "cameras": {name: readings[f"cameras.{name}"] for name in CAMERA_COUNTS},
    }

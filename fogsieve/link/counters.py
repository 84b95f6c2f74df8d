"""A node's counters: their names, their numbers on the link, and their Prometheus form."""

import bisect
from collections import Counter
from collections.abc import Mapping

Readings = Counter[str]

IMAGE_STAGES = ("accepted", "duplicate", "rejected", "selected", "retained", "predicted")
BYTE_STAGES = ("uploaded", "float32", "selected", "retained", "encoded")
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
}

# A reading's place here is its number on the link: add new ones at the end.
NAMES = (
    *(f"images.{stage}" for stage in IMAGE_STAGES),
    *(f"bytes.{stage}" for stage in BYTE_STAGES + DIRECTIONS),
    *GAUGES,
    *(f"{stage}.{slot}" for stage in TIMED_STAGES for slot in (*range(len(BUCKETS) + 1), "us")),
)


def observation(stage: str, seconds: float) -> dict[str, int]:
    return {f"{stage}.{bisect.bisect_left(BUCKETS, seconds)}": 1, f"{stage}.us": int(seconds * 1e6)}


def to_numbers(readings: Readings, since: Readings | None) -> dict[int, int]:
    """What the other end does not know yet; with nothing to go by, all but the zeros."""
    known = since or Readings()
    return {n: readings[name] for n, name in enumerate(NAMES) if readings[name] != known[name]}


def from_numbers(numbered: Mapping[int, int]) -> dict[str, int]:
    return {NAMES[n]: value for n, value in numbered.items() if n < len(NAMES)}


def totals(readings: Readings) -> dict[str, dict[str, int]]:
    """The `images` and `bytes` of a status reply."""
    return {
        "images": {stage: readings[f"images.{stage}"] for stage in IMAGE_STAGES},
        "bytes": {stage: readings[f"bytes.{stage}"] for stage in BYTE_STAGES + DIRECTIONS},
    }

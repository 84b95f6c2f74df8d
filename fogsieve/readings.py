"""A node's counters: their names, their numbers on the link, and their Prometheus form."""

import bisect
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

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


def counters(nodes: Mapping[tuple[str, ...], Readings], labels: list[str]) -> Iterator[Metric]:
    """The series of each node, which is given under its values for `labels`."""
    for metric, meaning, label, unit, values in (
        ("fogsieve_images", "Images at each stage.", "stage", "images", IMAGE_STAGES),
        ("fogsieve_bytes", "Bytes at each stage.", "stage", "bytes", BYTE_STAGES),
        ("fogsieve_link_bytes", "Bytes through the socket.", "direction", "bytes", DIRECTIONS),
    ):
        counter = CounterMetricFamily(metric, meaning, labels=[*labels, label])
        for (node, readings), value in itertools.product(nodes.items(), values):
            counter.add_metric([*node, value], readings[f"{unit}.{value}"])
        yield counter

    bounds = [*map(str, map(float, BUCKETS)), "+Inf"]
    histogram = HistogramMetricFamily(
        "fogsieve_stage_seconds", "A node's latency by stage.", labels=[*labels, "stage"]
    )
    for (node, readings), stage in itertools.product(nodes.items(), TIMED_STAGES):
        counts = itertools.accumulate(readings[f"{stage}.{n}"] for n in range(len(bounds)))
        buckets = list(zip(bounds, counts, strict=True))
        histogram.add_metric([*node, stage], buckets, readings[f"{stage}.us"] / 1e6)
    yield histogram


def gauges(nodes: Mapping[tuple[str, ...], Readings], labels: list[str]) -> Iterator[Metric]:
    for name, (metric, meaning, scale) in GAUGES.items():
        gauge = GaugeMetricFamily(metric, meaning, labels=labels)
        for node, readings in nodes.items():
            gauge.add_metric(node, readings[name] / scale)
        yield gauge


def registry(collect: Callable[[], Iterable[Metric]]) -> CollectorRegistry:
    """A registry of the process's own metrics and whatever `collect` yields at each scrape."""

    class Live(Collector):
        def collect(self) -> Iterable[Metric]:
            return collect()

    metrics = CollectorRegistry()
    metrics.register(Live())
    ProcessCollector(registry=metrics)
    return metrics

"""Nodes' counters as Prometheus metrics, on a node and on the server alike."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from fogsieve.link.counters import (
    BUCKETS,
    BYTE_STAGES,
    DIRECTIONS,
    GAUGES,
    IMAGE_STAGES,
    PLAIN_COUNTERS,
    TIMED_STAGES,
    Readings,
)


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

    for name, (metric, meaning) in PLAIN_COUNTERS.items():
        counter = CounterMetricFamily(metric, meaning, labels=labels)
        for node, readings in nodes.items():
            counter.add_metric(node, readings[name])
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

"""The fleet at a glance, as the status route and Prometheus both show it."""

from collections.abc import Iterator

import sqlalchemy as sa
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from fogsieve.link import counters, metrics, quality
from fogsieve.link.messages import Terms
from fogsieve.replies import Quality, ServerStatus
from server_service.store import heads, nodes, spaces
from server_service.store.lessons import classes
from server_service.store.marks import marks


class FleetStatus:
    def __init__(self, connection: sa.Connection) -> None:
        self._marks = marks(connection)
        self._classes = classes.listing(connection)
        self._nodes = nodes.listing(connection)
        self._head = next((head for head in heads.listing(connection) if head["current"]), None)
        self._members = classes.members(connection)
        self._warnings = [f"Node {n.name!r}: {n.problem}." for n in self._nodes if n.problem]
        self._warnings += [*classes.warnings(connection), *spaces.warnings(connection)]

    def status(self, terms: Terms) -> ServerStatus:
        head = self._head
        members = [node for node in self._nodes if not node.revoked]
        return {
            "profile": terms.profile.name,
            "backbone": self._marks.backbone,
            "head": {"version": head["version"], "classes": head["classes"]} if head else None,
            "held": self._marks.held,
            "training": {
                "pending": self._marks.has_untrained_changes,
                "error": self._marks.error,
            },
            "warnings": self._warnings,
            "nodes": {"total": len(members), "online": sum(node.online for node in members)},
            **counters.totals(sum((node.readings for node in self._nodes), counters.Readings())),
        }

    def quality(self) -> Quality:
        scores = {node.name: node.scores for node in self._nodes}
        readings = {node.name: node.readings for node in self._nodes if not node.revoked}
        return quality.assess(self._members, scores, readings)

    def metrics(self) -> Iterator[Metric]:
        seen = [node for node in self._nodes if node.last_seen]
        # A revoked node keeps its totals but loses the gauges that alerts watch.
        members = [node for node in seen if not node.revoked]
        yield from metrics.counters({(node.name,): node.readings for node in seen}, ["node"])
        yield from metrics.gauges({(node.name,): node.readings for node in members}, ["node"])

        assessed = self.quality()
        for name, meaning, by_node in (
            ("online", "1 while connected.", {node.name: node.online for node in members}),
            (
                "last_seen_timestamp_seconds",
                "When it last reported.",
                {node.name: node.last_seen for node in members},
            ),
            (
                "accuracy_ratio",
                "Accuracy on what it is asked to classify.",
                {node["name"]: node["accuracy"] for node in assessed["nodes"]},
            ),
        ):
            gauge = GaugeMetricFamily(f"fogsieve_node_{name}", meaning, labels=["node"])
            for node_name, value in by_node.items():
                if value is not None:
                    gauge.add_metric([node_name], value)
            yield gauge

        for name, meaning, fleet_value in (
            ("head_version", "The current head.", self._marks.head or 0),
            ("classes", "Classes in the store.", len(self._classes)),
            ("vectors", "Vectors in the store.", sum(each["vectors"] for each in self._classes)),
            ("accuracy_ratio", "The mean of that over the nodes.", assessed["overall"]["accuracy"]),
            ("warnings", "What `fogsieve status --server URL` warns of.", len(self._warnings)),
            ("training_failed", "1 if the last run failed.", self._marks.error is not None),
        ):
            yield GaugeMetricFamily(f"fogsieve_{name}", meaning, fleet_value)

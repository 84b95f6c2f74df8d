"""What the node knows at this moment, shared by its routes, its packer and its uplink."""

import asyncio
import time
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa
from pydantic import ByteSize, TypeAdapter, ValidationError

from fog_service.classifier import accuracy
from fog_service.classifier.answers import Classifier
from fog_service.features import backbones
from fog_service.features.extractor import Extractor
from fog_service.link.byte_meter import Meter
from fog_service.selection.summarise import require_selector
from fog_service.settings import NodeSettings
from fog_service.store import disk_budget, outbox, packing, rounds, schema
from fog_service.store.membership import Membership
from fog_service.store.totals import Tally, commit_counts
from fogsieve import labels
from fogsieve.errors import ConflictError, InvalidError, UnavailableError
from fogsieve.feature_space import FeatureSpace
from fogsieve.head import Head
from fogsieve.link import counters
from fogsieve.link.counters import Readings
from fogsieve.link.messages import Terms
from fogsieve.link.quality import Scores
from fogsieve.service.database import Sqlite
from fogsieve.service.tasks import Bell
from fogsieve.v1 import link_pb2 as pb


@dataclass
class LinkState:
    address: str | None = None
    connected: bool = False
    error: str | None = None
    refused: bool = False  # the error is one that dialling again will not mend
    delivered: bool = False  # the outbox is empty, as far as the server last agreed
    rebuffs: int = 0  # dials in a row that reached the server and got nowhere
    change: int = 0  # of the last parcel delivered
    standing: pb.Standing | None = None
    wanted: float = 0.0  # when somebody last waited for the link, by the monotonic clock


@dataclass
class Lesson:
    """What has happened since an upload found everything learned."""

    new_keys: set[str] = field(default_factory=set)
    regression: str | None = None
    refusal: str | None = None


class Node:
    def __init__(self, settings: NodeSettings) -> None:
        self.settings = settings
        self.disk_budget = _size(settings.disk_budget)
        daily_budget = _size(settings.daily_budget) if settings.daily_budget else None
        self.db = Sqlite(settings.data / "node.db")
        self.db.migrate(schema.FORMAT)
        self.membership = Membership(self.db)
        self.tally = Tally(self.db)
        self.meter = Meter(self.tally, daily_budget)
        self.bell = Bell()  # rung on any change below
        self.link = LinkState()
        self.lesson = Lesson()
        self.last_upload = time.monotonic()
        self.round_open = False
        self.packing_error: str | None = None
        self.closes_asked, self.closes_done = 1, 0
        self.parcels_made = 0
        self._extractor: Extractor | None = None
        with self.db.write() as connection:
            # If this disk is an old copy, the server may hold more of these groups than it does.
            rounds.close(connection)
            stored = connection.scalar(sa.select(schema.head.c.data))
            self.link.delivered = not outbox.backlog(connection).depth
        self.classifier = Classifier(Head.from_bytes(stored)) if stored else None

    def load_backbone(self, terms: Terms) -> None:
        """Blocks for as long as an export takes."""
        require_selector(terms.profile)
        self.close_backbone()
        extractor = Extractor(
            self.settings.backbone or terms.backbone,
            cache=self.settings.cache or backbones.default_cache(),
            device=self.settings.device,
            precision=self.settings.precision,
            observe=self.tally.observe,
        )
        self.space: FeatureSpace = replace(extractor.space, backbone=terms.backbone)
        self.membership.settle(self.space)
        self.terms, self._extractor = terms, extractor

    def close_backbone(self) -> None:
        extractor, self._extractor = self._extractor, None
        if extractor:
            extractor.close()

    @property
    def ready(self) -> bool:
        return self._extractor is not None

    def extractor(self) -> Extractor:
        if self._extractor is None:
            raise UnavailableError("the node is loading its backbone; try again shortly")
        return self._extractor

    def require_classifier(self) -> Classifier:
        self.extractor()
        if self.classifier is None:
            raise ConflictError("there is no head yet: teach some images with `fogsieve learn`")
        self.classifier.head.space.require(self.space)
        return self.classifier

    async def install(self, head: Head | None) -> None:
        """Predict with this head from now on, also after a restart."""
        old, new = self.classifier, Classifier(head) if head else None

        def store() -> str | None:
            regression = None
            if (
                old
                and new
                and old.head.space == new.head.space
                and old.head.version < new.head.version
            ):
                with self.db.read() as connection:
                    regression = accuracy.regression(connection, old, new)
            flag = (regression is not None) - self.tally.read()["head.regressed"]
            with self.db.write() as connection:
                connection.execute(schema.head.delete())
                if head:
                    connection.execute(schema.head.insert().values(data=head.to_bytes()))
                commit_counts(connection, {"head.regressed": flag})
            return regression

        regression = await asyncio.to_thread(store)
        self.classifier = new
        self.lesson.regression = self.lesson.regression or regression
        self.bell.ring()

    @property
    def head_digest(self) -> bytes:
        return self.classifier.head.digest if self.classifier else b""

    @property
    def learned(self) -> bool:
        """The server has trained on every closed round, and the node holds its head."""
        standing = self.link.standing
        return (
            self.closes_done == self.closes_asked
            and self.link.connected
            and self.link.delivered
            and standing is not None
            and not standing.held
            and standing.trained >= self.link.change
            and standing.head == self.head_digest
        )

    def scores(self) -> Scores:
        if (classifier := self.classifier) is None or classifier.head.space != self.space:
            return Scores()
        with self.db.read() as connection:
            return accuracy.score(connection, classifier)

    def readings(self) -> Readings:
        counts = self.tally.read()
        with self.db.read() as connection:
            backlog = outbox.backlog(connection)
            waiting = disk_budget.undelivered_bytes(
                connection, self.space.dimensions if self.ready else 0
            )
        counts["outbox.depth"] = backlog.depth
        counts["outbox.age"] = max(0, int(time.time() - backlog.oldest)) if backlog.oldest else 0
        counts["outbox.fill"] = 100 * waiting // self.disk_budget
        counts["head.version"] = self.classifier.head.version if self.classifier else 0
        return counts

    def status(self) -> dict[str, Any]:
        with self.db.read() as connection:
            still_open, refused = rounds.open_round(connection).images, outbox.refusals(connection)
            unpacked = packing.is_due(connection)
        counts, classifier = self.readings(), self.classifier
        totals = counters.totals(counts)
        totals["images"]["open"] = still_open
        return totals | {
            "head": classifier
            and {
                "version": classifier.head.version,
                "classes": len(classifier.head.classes),
                "labels": [each.name for each in classifier.head.classes],
                "aliases": {
                    key: each.name
                    for key, each in classifier.by_key.items()
                    if key != labels.key(each.name)
                },
                "digest": classifier.head.digest.hex(),
            },
            "outbox": counts["outbox.depth"] + (unpacked and self.closes_done != self.closes_asked),
            "refused": refused,
            "link": {name: getattr(self.link, name) for name in ("connected", "address", "error")},
            "profile": self.terms.profile.name if self.ready else None,
            "backbone": self.terms.backbone if self.ready else None,
        }


def _size(text: str) -> int:
    try:
        return max(1, int(TypeAdapter(ByteSize).validate_python(text)))
    except ValidationError:
        raise InvalidError(f"{text!r} is not a size, such as 500KB or 8GB") from None

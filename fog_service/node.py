"""The node's parts, put together."""

from functools import partial

from pydantic import ByteSize, TypeAdapter, ValidationError

from fog_service.settings import NodeSettings
from fog_service.state.backbone import Backbone
from fog_service.state.cleanup import keep_clean
from fog_service.state.finders import Finders
from fog_service.state.head import CurrentHead
from fog_service.state.judge import CurrentJudge
from fog_service.state.link import LinkState
from fog_service.state.outbox import Outbox
from fog_service.state.recomputing import Recomputing
from fog_service.state.rounds import Rounds
from fog_service.state.uptime import Uptime
from fog_service.store.disk_budget import DiskBudget
from fog_service.store.membership import Membership
from fog_service.store.totals import Totals
from fogsieve.errors import InvalidError
from fogsieve.service.database import Sqlite
from fogsieve.service.tasks import Bell, persist, race


class Node:
    """Holds the parts, and changes nothing itself: each part owns its state."""

    def __init__(self, settings: NodeSettings, db: Sqlite) -> None:
        self.settings, self.db = settings, db
        disk_budget = _size(settings.disk_budget)
        self.daily_budget = _size(settings.daily_budget) if settings.daily_budget else None
        self.membership = Membership(db)
        if settings.keep_pictures:
            self.membership.keep_pictures(_switch(settings.keep_pictures))
        self.keeps_pictures = self.membership.keeps_pictures  # copies, and an inbox
        self.disk_budget = DiskBudget(db, self.membership, disk_budget)
        self.totals = Totals(self.db)
        self.uptime = Uptime(db)
        self.bell = Bell()  # rung when the head, the rounds or the link change
        self.link = LinkState(self.bell)
        self.backbone = Backbone(settings, self.membership, self.link, self.totals, self.bell)
        self.head = CurrentHead(db, self.membership, self.backbone, self.totals, self.bell)
        self.outbox = Outbox(self.db, self.backbone, self.head, self.totals, self.bell)
        self.judge = CurrentJudge(db, self.backbone, self.head, self.outbox, self.bell)
        self.finders = Finders(db, self.backbone, self.judge, self.bell)
        self.rounds = Rounds(
            self.db,
            self.backbone,
            self.head,
            self.judge,
            self.link,
            self.outbox,
            self.totals,
            self.bell,
            settings.round_idle,
        )

    @property
    def in_step(self) -> bool:
        """The server has trained on every closed round, and the node holds its current head."""
        standing = self.link.standing
        return (
            self.outbox.delivered
            and self.rounds.learned_rank >= self.outbox.packed_rank
            and self.link.connected
            and standing is not None
            and not standing.held
            and standing.trained >= self.outbox.change
            and standing.head == self.head.digest
        )

    async def run(self) -> None:
        """Every part's own work, once `backbone.start` has been awaited."""
        recompute = Recomputing(self.db, self.backbone, self.outbox, self.disk_budget, self.bell)
        await race(
            self.backbone.run(),
            self.rounds.run(),
            self.outbox.keep_packing(),
            persist(self.outbox.keep_pinning),
            persist(recompute.run),
            persist(self.finders.run),
            persist(partial(keep_clean, self.db)),
        )


def _size(text: str) -> int:
    try:
        return max(1, int(TypeAdapter(ByteSize).validate_python(text)))
    except ValidationError:
        raise InvalidError(f"{text!r} is not a size, such as 500KB or 8GB") from None


def _switch(text: str) -> bool:
    try:
        return TypeAdapter(bool).validate_python(text)
    except ValidationError:
        raise InvalidError(f"--keep-pictures is on or off, not {text!r}") from None

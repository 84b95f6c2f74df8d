"""The node's parts, put together."""

from pydantic import ByteSize, TypeAdapter, ValidationError

from fog_service.settings import NodeSettings
from fog_service.state.backbone import Backbone
from fog_service.state.head import CurrentHead
from fog_service.state.link import LinkState
from fog_service.state.rounds import Rounds
from fog_service.store import schema
from fog_service.store.membership import Membership
from fog_service.store.totals import Totals
from fogsieve.errors import InvalidError
from fogsieve.service.database import Sqlite
from fogsieve.service.tasks import Bell


class Node:
    """Holds the parts, and changes nothing itself: each part owns its state."""

    def __init__(self, settings: NodeSettings) -> None:
        self.settings = settings
        self.disk_budget = _size(settings.disk_budget)
        self.daily_budget = _size(settings.daily_budget) if settings.daily_budget else None
        self.db = Sqlite(settings.data / "node.db")
        self.db.migrate(schema.FORMAT)
        self.membership = Membership(self.db)
        self.totals = Totals(self.db)
        self.bell = Bell()  # rung when the head, the rounds or the link change
        self.backbone = Backbone(settings, self.membership, self.totals)
        self.head = CurrentHead(self.db, self.backbone, self.totals, self.bell)
        self.rounds = Rounds(self.db, self.backbone, self.totals, self.bell, settings.round_idle)
        self.link = LinkState(self.bell)

    @property
    def learned(self) -> bool:
        """The server has trained on every closed round, and the node holds its head."""
        standing = self.link.standing
        return (
            self.rounds.packed
            and self.rounds.delivered
            and self.link.connected
            and standing is not None
            and not standing.held
            and standing.trained >= self.link.change
            and standing.head == self.head.digest
        )


def _size(text: str) -> int:
    try:
        return max(1, int(TypeAdapter(ByteSize).validate_python(text)))
    except ValidationError:
        raise InvalidError(f"{text!r} is not a size, such as 500KB or 8GB") from None

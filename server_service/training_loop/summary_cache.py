"""Each class's summary, kept in memory from run to run, so that a small round reads little."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import sqlalchemy as sa

from fogsieve.coding.groups import Retained
from fogsieve.feature_space import FeatureSpace
from fogsieve.head import HeadClass
from fogsieve.profiles import Profile
from server_service.learning.class_summary import ClassSummary, summarised
from server_service.learning.threads import one_numpy_thread
from server_service.store import schema
from server_service.store.lessons import classes
from server_service.store.marks import marks
from server_service.store.schema import groups, summaries

_GROUPS = (
    sa.select(summaries.c.data, groups.c.images)
    .select_from(groups.join(summaries))
    .where(groups.c.class_id == sa.bindparam("class_id"), groups.c.change > sa.bindparam("after"))
    .where(groups.c.images > 0, summaries.c.space == sa.bindparam("space"), summaries.c.vectors > 0)
    .order_by(groups.c.change, groups.c.images, groups.c.id)
    .execution_options(yield_per=64)
)


@dataclass(frozen=True)
class _Entry:
    summary: ClassSummary | None  # None if no group of the class has vectors in this space
    losses: int  # these two are the class's, and the last is the store's, when it was made
    images: int
    change: int


class SummaryCache:
    """A class that has only gained groups takes those in. Any other edit has it read again."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._entries: dict[int, _Entry] = {}

    def refresh(
        self, connection: sa.Connection, space: FeatureSpace
    ) -> dict[HeadClass, ClassSummary]:
        """The classes that a head in this space can have, in order, with their summaries."""
        now = marks(connection)
        # Only edits in the fleet's own space are counted, so those of a move are never kept.
        entries = self._entries if space == now.space else {}
        rows = connection.execute(schema.classes.select()).all()
        for gone in entries.keys() - {row.id for row in rows}:
            del entries[gone]
        with one_numpy_thread():
            for row in rows:
                old = entries.get(row.id)
                old = old if old and old.losses == row.losses else None
                if old is None or old.images != row.images:
                    summary = self._summary(connection, row.id, space, old)
                    entries[row.id] = _Entry(summary, row.losses, row.images, now.change)
        return {
            replace(member, images=summary.images): summary
            for member in classes.members(connection)
            if (summary := entries[member.id].summary)
        }

    def _summary(
        self, connection: sa.Connection, class_id: int, space: FeatureSpace, old: _Entry | None
    ) -> ClassSummary | None:
        def parts() -> Iterator[Retained | ClassSummary]:
            if old and old.summary:
                yield old.summary
            values = {
                "class_id": class_id,
                "after": old.change if old else -1,
                "space": space.fingerprint,
            }
            for data, images in connection.execute(_GROUPS, values):
                yield replace(Retained.from_bytes(data), images=images)

        first = next(rest := parts(), None)
        return summarised(itertools.chain([first], rest), self._profile) if first else None

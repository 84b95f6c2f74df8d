"""Each class's summary, kept in memory from run to run, so that a small round reads little."""

from dataclasses import dataclass, replace

import sqlalchemy as sa

from fogsieve.coding.groups import Retained
from fogsieve.feature_space import FeatureSpace
from fogsieve.head import HeadClass
from fogsieve.profiles import Profile
from server_service.learning.class_summary import ClassSummary, fills_a_batch, summarised
from server_service.learning.threads import one_numpy_thread
from server_service.store import schema
from server_service.store.lessons import classes
from server_service.store.marks import marks
from server_service.store.schema import groups, summaries

_ORDER = (groups.c.change, groups.c.images, groups.c.id)
_GROUPS = (
    sa.select(summaries.c.data, *_ORDER)
    .select_from(groups.join(summaries))
    .where(groups.c.class_id == sa.bindparam("class_id"))
    .where(groups.c.images > 0, summaries.c.space == sa.bindparam("space"), summaries.c.vectors > 0)
    .order_by(*_ORDER)
    .execution_options(yield_per=64)
)


@dataclass(frozen=True)
class _Batches:
    """A class's oldest groups, as far as they fill whole batches."""

    summary: ClassSummary
    last: tuple[int, int, int]  # the newest one's place in _ORDER


@dataclass(frozen=True)
class _Entry:
    summary: ClassSummary | None  # None if no group of the class has vectors in this space
    batches: _Batches | None
    losses: int  # these two are the class's, when it was made
    images: int


class SummaryCache:
    """A class that has only gained groups is read from its last whole batch on.

    So its groups are merged in the same batches as after a restart, and give the same summary.
    Any other edit has the whole class read again.
    """

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._entries: dict[int, _Entry] = {}

    def refresh(
        self, connection: sa.Connection, space: FeatureSpace
    ) -> dict[HeadClass, ClassSummary]:
        """The classes that a head in this space can have, in order, with their summaries."""
        # Only edits in the fleet's own space are counted, so those of a move are never kept.
        entries = self._entries if space == marks(connection).space else {}
        rows = connection.execute(schema.classes.select()).all()
        for gone in entries.keys() - {row.id for row in rows}:
            del entries[gone]
        with one_numpy_thread():
            for row in rows:
                old = entries.get(row.id)
                old = old if old and old.losses == row.losses else None
                if old is None or old.images != row.images:
                    batches = old.batches if old else None
                    summary, batches = self._read(connection, row.id, space, batches)
                    entries[row.id] = _Entry(summary, batches, row.losses, row.images)
        return {
            replace(member, images=summary.images): summary
            for member in classes.members(connection)
            if (summary := entries[member.id].summary)
        }

    def _read(
        self, connection: sa.Connection, class_id: int, space: FeatureSpace, done: _Batches | None
    ) -> tuple[ClassSummary | None, _Batches | None]:
        """The class's summary, and the batches that need not be read again."""
        parts: list[Retained | ClassSummary] = []
        query, vectors = _GROUPS, 0
        if done:
            query = query.where(sa.tuple_(*_ORDER) > done.last)
            parts, vectors = [done.summary], len(done.summary.offsets)
        values = {"class_id": class_id, "space": space.fingerprint}
        for data, change, images, group_id in connection.execute(query, values):
            group = replace(Retained.from_bytes(data), images=images)
            parts.append(group)
            vectors += len(group.vectors)
            if fills_a_batch(vectors, self._profile):
                done = _Batches(summarised(parts, self._profile), (change, images, group_id))
                parts, vectors = [done.summary], len(done.summary.offsets)
        return summarised(parts, self._profile) if parts else None, done

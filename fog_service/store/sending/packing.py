"""From what is due to parcels in the outbox."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from fog_service.selection.packing import groups_in_first_parcel, pack
from fog_service.store.schema import groups, images, members, rounds, summaries
from fog_service.store.sending import directions, drafts, outbox
from fog_service.store.sending.drafts import Draft, Row
from fog_service.store.summaries import computable, newest, stale
from fog_service.store.totals import commit_counts
from fogsieve import limits
from fogsieve.coding.directions import Directions
from fogsieve.feature_space import FeatureSpace
from fogsieve.head import Head
from fogsieve.link import messages
from fogsieve.link.counters import Readings
from fogsieve.service.database import Database
from fogsieve.v1 import link_pb2 as pb

_UNSENT = groups.c.revision.is_(None) & groups.c.round.is_not(None)
_EDITED = sa.select(groups).where(groups.c.due > 0, ~_UNSENT).limit(limits.PARCEL_IMAGES)
_NEW = (
    sa.select(groups, rounds.c.id.label("round_id"), rounds.c.rank, rounds.c.opened)
    .join(rounds)
    .where(groups.c.due > 0, _UNSENT, (rounds.c.rank + 0).is_not(None))
    .order_by(rounds.c.rank + 0, groups.c.number + 0)  # + 0: or SQLite would read every group
    .limit(limits.PARCEL_IMAGES)
)


def is_due(connection: sa.Connection) -> bool:
    """Whether a closed round has yet to be packed."""
    return connection.execute(_NEW.limit(1)).first() is not None


@dataclass(frozen=True)
class Packer:
    db: Database
    terms: messages.Terms
    spaces: Sequence[FeatureSpace]  # the fleet's, and the one that it is moving to
    head: Head | None = None
    observe: Callable[[str, float], None] = lambda stage, seconds: None

    def pack_next(self) -> bool:
        """Deal with a parcel's worth of what is due, if anything is.

        News of earlier groups goes first, then each closed round in turn, and a move comes last.
        """
        active, *following = self.spaces
        return (
            self._pass_on_edits()
            or self._revise(active)
            or self._pack_round(active)
            or any(map(self._revise, following))
        )

    def _pass_on_edits(self) -> bool:
        """A fate is confirmed to the server. Any other edit makes the group's summaries stale."""
        with self.db.read() as connection:
            if not connection.execute(_EDITED.limit(1)).first():
                return False
        with self.db.write() as connection:
            edited = connection.execute(_EDITED).all()
            numbers = [row.number for row in edited]
            gone = [
                pb.Group(id=r.id, fate=r.fate) for r in edited if r.fate in (pb.DELETED, pb.DROPPED)
            ]
            if gone:
                outbox.append(connection, pb.Parcel(groups=gone, more=is_due(connection)))
                directions.forget(connection)  # they hold traces of the pictures that are gone
            theirs = summaries.update().where(summaries.c.group.in_(numbers))
            connection.execute(theirs.values(stale=summaries.c.stale + 1))
            connection.execute(groups.update().where(groups.c.number.in_(numbers)).values(due=0))
        return True

    def _revise(self, space: FeatureSpace) -> bool:
        waits = sa.exists().where(members.c.group == groups.c.number, computable(space.fingerprint))
        query = (
            sa.select(groups, summaries.c.revision.label("sent"), summaries.c.missing)
            .join(summaries)
            .where(stale(space.fingerprint), groups.c.due + 0 == 0, ~waits)
        )
        started = time.perf_counter()
        with self.db.read() as connection:
            if not (due := connection.execute(query.limit(limits.PARCEL_IMAGES)).all()):
                return False
            batch = _first_parcel(
                connection,
                due,
                space,
                partial(drafts.of_stale_summary, pins=bool(self._head_in(space))),
            )
            parcel = pb.Parcel(more=space == self.spaces[0] and is_due(connection))
            extended = self._encode(connection, parcel, batch, space, [d.row for d in batch])
        self._store(parcel, batch, space, extended, started)
        return True

    def _pack_round(self, space: FeatureSpace) -> bool:
        started = time.perf_counter()
        with self.db.read() as connection:
            if not (new := connection.execute(_NEW).all()):
                return False
            first = new[0]
            due = [row for row in new if row.round == first.round]
            batch = _first_parcel(
                connection,
                due,
                space,
                partial(drafts.of_new_group, pins=bool(self._head_in(space))),
            )
            parcel = pb.Parcel(
                round=first.round_id, opened=max(0, int(first.opened)), more=len(batch) < len(new)
            )
            peers = sa.select(groups.c.key, groups.c.number).where(groups.c.round == first.round)
            extended = self._encode(
                connection, parcel, batch, space, connection.execute(peers).all()
            )
        self._store(parcel, batch, space, extended, started)
        return True

    def _head_in(self, space: FeatureSpace) -> Head | None:
        return self.head if self.head and self.head.space == space else None

    def _encode(
        self,
        connection: sa.Connection,
        parcel: pb.Parcel,
        batch: list[Draft],
        space: FeatureSpace,
        peers: Sequence[Row],
    ) -> Directions | None:
        """Fill the parcel in. Returns the node's directions, if it changes them.

        `peers` are the groups that share one ANN_fog with these.
        """
        parcel.groups.extend(draft.message for draft in batch if draft.message)
        if any(draft.summarises for draft in batch):
            parcel.space.CopyFrom(messages.space_to_proto(space))
        if not (filled := [draft for draft in batch if draft.pictures]):
            return None
        loaded = [drafts.load(connection, draft, space) for draft in filled]
        first, keys = min(peer.number for peer in peers), {peer.key for peer in peers} - {""}
        head = self._head_in(space) if any(group.pins for group in loaded) else None
        taught = newest(connection, space) if head else None
        known = directions.sent(connection, space)
        parcel.payload, outcomes, extended = pack(
            loaded, first, keys, self.terms.profile, self.terms.seed, head, taught, known
        )
        for draft, outcome in zip(filled, outcomes, strict=True):
            draft.outcome = outcome
        return extended

    def _store(
        self,
        parcel: pb.Parcel,
        batch: list[Draft],
        space: FeatureSpace,
        extended: Directions | None,
        started: float,
    ) -> None:
        if parcel.payload:
            self.observe("selection", time.perf_counter() - started)
        with self.db.write() as connection:
            edits = {draft.row.number: draft.row.due for draft in batch}
            now = sa.select(groups.c.number, groups.c.due).where(groups.c.number.in_(edits))
            if dict(connection.execute(now).all()) != edits:
                return  # edited meanwhile; the next call starts over
            number = outbox.append(connection, parcel) if parcel.groups else None
            if extended:
                directions.keep(connection, space, extended)
            counts = Readings({"bytes.encoded": len(parcel.payload)})
            for draft in batch:
                self._mark_packed(connection, draft, space, number)
                if draft.outcome and space == self.spaces[0]:
                    counts.update(_keep_outcome(connection, draft, space))
            commit_counts(connection, counts)

    def _mark_packed(
        self, connection: sa.Connection, draft: Draft, space: FeatureSpace, parcel: int | None
    ) -> None:
        group, message = draft.row.number, draft.message
        values = {"parcel": parcel} if message else {}
        if message and draft.row.revision is None:
            values |= {
                "due": 0,
                "fate": message.fate,
                "revision": messages.digest_of(message.roster),
            }
            if message.fate == pb.LIVE:
                rows = [{"group": group, "space": each.fingerprint} for each in self.spaces]
                connection.execute(summaries.insert().prefix_with("OR REPLACE"), rows)
        if values:
            connection.execute(groups.update().where(groups.c.number == group), values)
        its = summaries.update().where(
            summaries.c.group == group, summaries.c.space == space.fingerprint
        )
        if message and draft.summarises:
            connection.execute(
                its.values(stale=0, revision=message.revision, missing=message.missing)
            )
        elif not message:
            connection.execute(its.values(stale=0))


def _first_parcel(
    connection: sa.Connection,
    due: Sequence[Row],
    space: FeatureSpace,
    draft: Callable[[sa.Connection, Row, FeatureSpace], Draft],
) -> list[Draft]:
    count = groups_in_first_parcel([row.images for row in due], space.dimensions)
    batch = [draft(connection, row, space) for row in due[:count]]
    return batch[: groups_in_first_parcel([len(d.pictures) for d in batch], space.dimensions)]


def _keep_outcome(connection: sa.Connection, draft: Draft, space: FeatureSpace) -> Readings:
    """Note what selection did, and return how far that moves the totals."""
    row, outcome = draft.row, draft.outcome
    assert outcome
    stages = {"selected": outcome.selected, "retained": outcome.retained}
    connection.execute(groups.update().where(groups.c.number == row.number), stages)
    if row.revision is not None or len(outcome.held_back):
        chosen = images.c.number.in_([draft.pictures[n] for n in outcome.held_back])
        differs = (images.c.group == row.number) & (images.c.held_back != chosen)
        connection.execute(images.update().where(differs).values(held_back=chosen))
    counts = Readings()
    for stage, count in stages.items():
        more = count - getattr(row, stage)
        counts.update({f"images.{stage}": more, f"bytes.{stage}": more * 4 * space.dimensions})
    return counts

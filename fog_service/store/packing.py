"""From due groups to parcels in the outbox."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sqlalchemy as sa

from fog_service.selection.packing import Group, groups_in_first_parcel, pack
from fog_service.selection.summarise import Outcome
from fog_service.store import outbox
from fog_service.store.schema import groups, images, members, rounds, vectors
from fog_service.store.totals import commit_counts
from fogsieve import limits
from fogsieve.feature_space import FeatureSpace
from fogsieve.link import messages
from fogsieve.link.counters import Readings
from fogsieve.link.messages import COVER_BYTES, FINGERPRINT_BYTES
from fogsieve.service.database import Database
from fogsieve.v1 import link_pb2 as pb

EARLIER_GROUPS = 200  # of a class, at most, are counted to tell how large it is already

_DUE = (
    sa.select(groups, rounds.c.id.label("round_id"), rounds.c.rank, rounds.c.opened)
    .outerjoin(rounds)
    .where(groups.c.due > 0, groups.c.round.is_(None) | rounds.c.rank.is_not(None))
    .order_by(rounds.c.rank + 0, groups.c.number + 0)  # + 0: or SQLite would read every group
    .limit(limits.PARCEL_IMAGES)
)
_UNSENT = groups.c.revision.is_(None) & groups.c.round.is_not(None)


@dataclass
class _Draft:
    """A due group, and what the server is to hear of it."""

    row: sa.Row[Any]
    message: pb.Group | None = None
    pictures: list[int] = field(default_factory=list)  # that its vectors are to stand for
    outcome: Outcome | None = None


def is_due(connection: sa.Connection) -> bool:
    return connection.execute(_DUE.limit(1)).first() is not None


def pack_next(
    db: Database, terms: messages.Terms, space: FeatureSpace, observe: Callable[[str, float], None]
) -> bool:
    """Deal with a parcel's worth of due groups, if there are any.

    News of earlier groups goes first, and then each closed round's own groups in turn.
    """
    started = time.perf_counter()
    with db.read() as connection:
        unsent = connection.execute(_DUE.where(_UNSENT)).all()
        earlier = connection.execute(_DUE.where(~_UNSENT)).all()
        due = earlier or [row for row in unsent if row.round == unsent[0].round]
        if not due:
            return False
        drafts = _first_parcel(connection, due, space)
        filled = [draft for draft in drafts if draft.pictures]
        loaded = [_load(connection, draft, space) for draft in filled]
        in_round = sa.select(groups.c.key, groups.c.number).where(groups.c.round == due[0].round)
        peers = due if earlier else connection.execute(in_round).all()

    parcel = pb.Parcel(groups=[draft.message for draft in drafts if draft.message])
    parcel.more = len(unsent) > (0 if earlier else len(drafts))
    if not earlier:
        parcel.round, parcel.opened = due[0].round_id, max(0, int(due[0].opened))
    if filled:
        first, keys = min(peer.number for peer in peers), {peer.key for peer in peers} - {""}
        parcel.payload, outcomes = pack(loaded, first, keys, terms.profile, terms.seed)
        parcel.space.CopyFrom(messages.space_to_proto(space))
        for draft, outcome in zip(filled, outcomes, strict=True):
            draft.outcome = outcome
        observe("selection", time.perf_counter() - started)

    with db.write() as connection:
        edits = {(draft.row.number, draft.row.due) for draft in drafts}
        now = sa.select(groups.c.number, groups.c.due).where(groups.c.number.in_(dict(edits)))
        if set(connection.execute(now)) == edits:  # else the next call starts over
            _store(connection, parcel, drafts, space)
    return True


def _first_parcel(
    connection: sa.Connection, due: Sequence[sa.Row[Any]], space: FeatureSpace
) -> list[_Draft]:
    count = groups_in_first_parcel([row.images for row in due], space.dimensions)
    drafts = [_draft(connection, row) for row in due[:count]]
    return drafts[: groups_in_first_parcel([len(d.pictures) for d in drafts], space.dimensions)]


def _draft(connection: sa.Connection, row: sa.Row[Any]) -> _Draft:
    if row.fate == pb.FOREIGN:
        return _Draft(row)
    has_vector = sa.exists().where(vectors.c.image == images.c.number).label("has_vector")
    query = sa.select(images.c.number, images.c.hash, images.c.group, has_vector).select_from(
        images.join(members)
    )
    # In the order of their hashes, in which uploading has no say.
    roster = connection.execute(query.where(members.c.group == row.number).order_by("hash")).all()
    message, unsent = pb.Group(id=row.id, fate=row.fate), row.revision is None
    if unsent and not roster:
        message.fate = pb.DROPPED
    elif unsent:
        message.label, message.known, message.roster = row.label, row.known, _fingerprints(roster)
        message.covers.extend(_covers(connection, row))
    if message.fate != pb.LIVE:
        return _Draft(row, message)

    # A group that is wholly covered is still sent once, so that the server can undo that alone.
    standing = [each for each in roster if each.group == row.number] or (roster if unsent else [])
    digest = hashlib.sha256(_fingerprints(roster) + _fingerprints(standing)).digest()
    message.revision, message.images = 1 + int.from_bytes(digest[:3]), len(standing)
    if message.revision == row.revision or not standing or not all(p.has_vector for p in standing):
        return _Draft(row)  # the server keeps the vectors that it has, and counts the covers
    return _Draft(row, message, [each.number for each in standing])


def _fingerprints(pictures: Iterable[sa.Row[*tuple[Any, ...]]]) -> bytes:
    return b"".join(picture.hash[:FINGERPRINT_BYTES] for picture in pictures)


def _covers(connection: sa.Connection, row: sa.Row[Any]) -> list[pb.Cover]:
    """The group's pictures that groups of earlier rounds have too."""
    others = members.alias()
    query = (
        sa.select(groups.c.id, images.c.hash)
        .select_from(members.join(images))
        .join(others, others.c.image == members.c.image)
        .join(groups, groups.c.number == others.c.group)
        .join(rounds)
        .where(members.c.group == row.number, rounds.c.rank + 0 < row.rank)
    )
    covered = defaultdict(list)
    for group, hash in connection.execute(query):
        covered[group].append(int.from_bytes(hash[:COVER_BYTES], signed=True))
    return [pb.Cover(group=group, pictures=pictures) for group, pictures in covered.items()]


def _load(connection: sa.Connection, draft: _Draft, space: FeatureSpace) -> Group:
    row = draft.row
    stored: dict[int, bytes] = dict(
        connection.execute(vectors.select().where(vectors.c.image.in_(draft.pictures))).all()
    )
    values = np.frombuffer(bytearray().join(map(stored.pop, draft.pictures)), "<f4")
    before = (groups.c.key == row.key) & (groups.c.number < row.number) & (groups.c.fate == pb.LIVE)
    sizes = sa.select(groups.c.images).where(before).limit(EARLIER_GROUPS)
    return Group(
        row.number, row.key, values.reshape(-1, space.dimensions), sum(connection.scalars(sizes))
    )


def _store(
    connection: sa.Connection, parcel: pb.Parcel, drafts: list[_Draft], space: FeatureSpace
) -> None:
    number = outbox.append(connection, parcel) if parcel.groups else None
    counts = Readings({"bytes.encoded": len(parcel.payload)})
    for draft in drafts:
        row, values = draft.row, {"due": 0}
        if draft.message and number:
            values |= {
                "parcel": number,
                "revision": draft.message.revision or row.revision or 0,
                "fate": draft.message.fate,
            }
        if outcome := draft.outcome:
            for stage in ("selected", "retained"):
                values[stage] = getattr(outcome, stage)
                more = values[stage] - getattr(row, stage)
                counts.update(
                    {f"images.{stage}": more, f"bytes.{stage}": more * 4 * space.dimensions}
                )
            if row.revision is not None or len(outcome.held_back):
                chosen = images.c.number.in_([draft.pictures[n] for n in outcome.held_back])
                differs = (images.c.group == row.number) & (images.c.held_back != chosen)
                connection.execute(images.update().where(differs).values(held_back=chosen))
        connection.execute(groups.update().where(groups.c.number == row.number), values)
    commit_counts(connection, counts)

"""Making the node's ledger agree with the server's, after either was restored or cloned.

The node learns of the groups that it lacks, and packs again those that the server lacks. The
server's lessons keep their order, and the ones that only the node has come after them.
"""

import time
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from fog_service.store import ledger
from fog_service.store.catalogue import has_copy
from fog_service.store.rounds import OPEN, last_rank
from fog_service.store.schema import (
    groups,
    images,
    members,
    parcels,
    repeats,
    rounds,
    summaries,
    vectors,
)
from fog_service.store.sending import directions, outbox
from fog_service.store.summaries import follow
from fogsieve import labels, limits
from fogsieve.link.messages import FINGERPRINT_BYTES, space_tag
from fogsieve.v1 import link_pb2 as pb

_FINGERPRINT = sa.func.substr(images.c.hash, 1, FINGERPRINT_BYTES)
_STARTING_WITH = sa.select(images.c.number).where(
    images.c.hash.between(sa.bindparam("low"), sa.bindparam("high"))
)


def inventory(connection: sa.Connection) -> list[pb.Entry]:
    rows = connection.execute(sa.select(groups.c.id, groups.c.revision))
    return [pb.Entry(id=id, revision=revision) for id, revision in rows]


def merge(
    connection: sa.Connection,
    entries: Sequence[pb.Entry],
    last: pb.Receipt,
    spaces: Collection[str],
) -> None:
    """`entries` are the server's answer to the inventory, `last` is its latest receipt, and
    `spaces` has the fingerprints of all that it keeps vectors in.
    """
    theirs = {entry.id: entry for entry in entries}
    arrivals: dict[int, int] = {}  # for each round that the server has, the change that began it
    mine = {group.id: group for group in connection.execute(groups.select()).all()}
    connection.execute(summaries.delete().where(summaries.c.space.not_in(spaces)))
    packed = {
        (row.group, row.space): row.revision for row in connection.execute(summaries.select())
    }
    for group in mine.values():
        if group.id not in theirs:
            _send_again(connection, group)
    for entry in sorted(entries, key=lambda entry: entry.change):
        group = mine.get(entry.id) or _add(connection, entry)
        _agree(connection, group, entry)
        for space in spaces:
            revision = entry.summaries.get(space_tag(space))
            if revision != packed.get((group.number, space)):
                _take_summary(connection, group.number, space, revision)
        if entry.fate != pb.DROPPED:
            arrivals.setdefault(group.round, entry.change)
    _rank_again(connection, arrivals)
    dropped = sa.select(groups.c.number).where(groups.c.fate == pb.DROPPED)
    connection.execute(members.delete().where(members.c.group.in_(dropped)))
    ledger.relabel(connection, sa.true())
    deleted = {entry.id for entry in entries if entry.fate == pb.DELETED}
    newly = [id for id, group in mine.items() if id in deleted and group.fate != pb.DELETED]
    ledger.take_out_of_inbox(connection, newly)
    connection.execute(parcels.delete())
    directions.forget(connection)
    follow(connection, spaces, removed=())  # also in kept ones, where nothing comes of it yet
    outbox.agree(connection, last)


def _send_again(connection: sa.Connection, group: sa.Row[Any]) -> None:
    """A group that the server lacks. Pictures of which the node has nothing are lost."""
    this = groups.c.number == group.number
    if group.fate == pb.LIVE:
        in_any_space = sa.exists().where(vectors.c.image == members.c.image)
        lost = ~in_any_space & ~has_copy(members.c.image)
        connection.execute(members.delete().where(members.c.group == group.number, lost))
    connection.execute(summaries.delete().where(summaries.c.group == group.number))
    if group.fate != pb.FOREIGN:
        connection.execute(groups.update().where(this).values(revision=None, due=groups.c.due + 1))


def _add(connection: sa.Connection, entry: pb.Entry) -> sa.Row[Any]:
    """A group that the node lacks, as yet without its pictures."""
    number = connection.scalar(sa.select(rounds.c.number).where(rounds.c.id == entry.round))
    if number is None and entry.fate != pb.DROPPED:
        now = time.time()
        values = {"id": entry.round, "ticket": "", "opened": now, "touched": now, "learned": True}
        number = connection.scalar(rounds.insert().values(values).returning(rounds.c.number))
    add = groups.insert().values(
        id=entry.id, round=number, key=labels.key(entry.label), label=entry.label, due=0
    )
    return connection.execute(add.values(revision=entry.revision).returning(groups)).one()


def _agree(connection: sa.Connection, group: sa.Row[Any], entry: pb.Entry) -> None:
    if entry.roster:
        _take_roster(connection, group.number, entry.roster)
    if group.revision is None or group.parcel is not None:
        # Undelivered here, so a later copy of this node has confirmed the round's duplicates.
        same_round = sa.select(rounds.c.number).where(rounds.c.id == group.id)
        connection.execute(repeats.delete().where(repeats.c.round.in_(same_round)))
    foreign = pb.FOREIGN in (group.fate, entry.fate)
    fate = entry.fate if foreign else max(group.fate, entry.fate)
    differs = fate != entry.fate or (fate == pb.LIVE and group.revision != entry.revision)
    # The first release sent no rosters, so its groups can only be mended by sending them whole.
    whole = differs and fate == pb.LIVE and not entry.roster
    values = {
        "fate": fate,
        "revision": None if whole else entry.revision,
        "due": group.due + differs,
    }
    if any(getattr(group, column) != value for column, value in values.items()):
        connection.execute(groups.update().where(groups.c.number == group.number), values)


def _take_summary(connection: sa.Connection, group: int, space: str, revision: int | None) -> None:
    """Note what the server has. Packing then sends a better one, if the node can make that."""
    missing = limits.GROUP_IMAGES if revision == 0 else 0
    values = {"group": group, "space": space, "revision": revision, "missing": missing}
    connection.execute(summaries.insert().prefix_with("OR REPLACE"), values)


def _take_roster(connection: sa.Connection, group: int, roster: bytes) -> None:
    starts = range(0, len(roster), FINGERPRINT_BYTES)
    wanted = {roster[start : start + FINGERPRINT_BYTES] for start in starts}
    query = (
        sa.select(images.c.number, _FINGERPRINT)
        .select_from(images.join(members))
        .where(members.c.group == group)
    )
    held = dict(connection.execute(query).all())
    if gone := [image for image, fingerprint in held.items() if fingerprint not in wanted]:
        connection.execute(
            members.delete().where(members.c.group == group, members.c.image.in_(gone))
        )
    if lacking := sorted(wanted.difference(held.values())):
        pictures = [_find_or_add(connection, fingerprint) for fingerprint in lacking]
        connection.execute(members.insert(), [{"image": n, "group": group} for n in pictures])


def _find_or_add(connection: sa.Connection, fingerprint: bytes) -> int:
    bounds = {"low": fingerprint, "high": fingerprint + b"\xff" * 16}
    add = images.insert().returning(images.c.number)
    number: int = connection.scalar(_STARTING_WITH, bounds) or connection.scalar(
        add, {"hash": fingerprint}
    )
    return number


def _rank_again(connection: sa.Connection, arrivals: dict[int, int]) -> None:
    """Ranks only ever rise, so that nothing which waits on an old one mistakes a new one for it."""
    closed = sa.select(rounds.c.number).where(~OPEN).order_by(rounds.c.rank)
    order = [*arrivals, *(n for n in connection.scalars(closed) if n not in arrivals)]
    if ranks := [
        {"round": n, "rank": rank} for rank, n in enumerate(order, last_rank(connection) + 1)
    ]:
        connection.execute(rounds.update().where(rounds.c.number == sa.bindparam("round")), ranks)

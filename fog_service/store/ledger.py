"""Which label each picture has, and how that changes when groups are dropped or deleted."""

from collections import Counter
from collections.abc import Mapping, Sequence

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from fog_service.store.schema import copies, groups, images, members, repeats, rounds
from fogsieve.v1 import link_pb2 as pb

_LATEST_GROUP = (
    sa.select(members.c.group)
    .select_from(members.join(groups).join(rounds))
    .where(members.c.image == images.c.number)
    .order_by(rounds.c.rank.desc().nulls_first())
    .limit(1)
    .scalar_subquery()
)
_MOVE = (
    images.update()
    .where(images.c.number == sa.bindparam("image"))
    .values(group=sa.bindparam("to"), held_back=False)
)
_RESIZE = (
    groups.update()
    .where(groups.c.number == sa.bindparam("group"))
    .values(images=groups.c.images + sa.bindparam("more"), due=groups.c.due + 1)
)
_AT_ONCE = 10_000  # SQLite takes 32,766 values in a statement


def move(connection: sa.Connection, moves: Mapping[int, tuple[int | None, int | None]]) -> None:
    """Give pictures another latest group. `moves` has each one's old and new group."""
    growth = Counter[int | None]()
    for old, new in moves.values():
        growth[old] -= 1
        growth[new] += 1
    if moves:
        connection.execute(_MOVE, [{"image": n, "to": new} for n, (_, new) in moves.items()])
        connection.execute(_RESIZE, [{"group": g, "more": more} for g, more in growth.items()])


def relabel(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    """Work out those pictures' labels again, and forget what no lesson needs any more."""
    query = sa.select(images.c.number, images.c.group, _LATEST_GROUP).where(which)
    rows = connection.execute(query.where(images.c.group.is_distinct_from(_LATEST_GROUP)))
    move(connection, {image: (old, new) for image, old, new in rows})
    taught = (
        sa.select(members.c.image)
        .select_from(members.join(groups))
        .where(members.c.image == images.c.number, groups.c.fate != pb.DELETED)
    )
    repeated = sa.exists().where(repeats.c.image == images.c.number)
    connection.execute(images.delete().where(which, ~taught.exists(), ~repeated))
    removed = sa.select(images.c.number).join(groups).where(which, groups.c.fate == pb.DELETED)
    connection.execute(copies.delete().where(copies.c.image.in_(removed.where(~repeated))))


def take_back(connection: sa.Connection, ids: Sequence[int], fate: int) -> None:
    """Drop or delete groups, by their ids, and make it due to confirm that to the server.

    A dropped group's pictures return to the groups that it covered.
    """
    for start in range(0, len(ids), _AT_ONCE):
        some = ids[start : start + _AT_ONCE]
        # One that the node has forgotten needs confirming too.
        connection.execute(insert(groups).on_conflict_do_nothing(), [{"id": i} for i in some])
        change = groups.update().where(groups.c.id.in_(some))
        connection.execute(change.values(fate=fate, due=groups.c.due + 1))
        theirs = members.c.group.in_(sa.select(groups.c.number).where(groups.c.id.in_(some)))
        pictures = connection.scalars(sa.select(members.c.image).where(theirs)).all()
        if fate == pb.DROPPED:
            connection.execute(members.delete().where(theirs))
        relabel_these(connection, pictures)


def relabel_these(connection: sa.Connection, pictures: Sequence[int]) -> None:
    for start in range(0, len(pictures), _AT_ONCE):
        relabel(connection, images.c.number.in_(pictures[start : start + _AT_ONCE]))

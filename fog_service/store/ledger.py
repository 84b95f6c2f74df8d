"""Which label each picture has, and how that changes when groups are dropped or deleted."""

from collections import Counter
from collections.abc import Mapping, Sequence

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from fog_service.store import catalogue
from fog_service.store.schema import groups, images, inbox, members, repeats, rounds
from fogsieve import limits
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
    .values(group=sa.bindparam("to"), held_back=False, touched=catalogue.RUNNING)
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
    catalogue.discard(connection, which)


def take_out_of_inbox(connection: sa.Connection, ids: Sequence[int]) -> None:
    """The pictures of these groups, whose class has just been deleted, are not to wait again.

    Call it once for a group, since a picture may come again later. A duplicate stays, since it is
    about to be taught after all.
    """
    theirs = images.c.group.in_(sa.select(groups.c.number).where(groups.c.id.in_(ids)))
    gone = sa.select(images.c.number).where(theirs, ~catalogue.refers_to(repeats.c.image))
    if connection.execute(inbox.delete().where(inbox.c.image.in_(gone))).rowcount:
        catalogue.discard(connection, theirs)


def in_parts(connection: sa.Connection, ids: Sequence[int]) -> list[list[int]]:
    """Groups' ids, in parts that are quick to take back, so that events need not wait long."""
    parts, size = [list[int]()], 0
    sizes = dict(connection.execute(sa.select(groups.c.id, groups.c.images)).all())
    for id in ids:
        if size >= limits.GROUP_IMAGES:
            parts, size = [*parts, []], 0
        parts[-1].append(id)
        size += max(1, sizes.get(id, 0))
    return parts


def take_back(connection: sa.Connection, ids: Sequence[int], fate: int) -> None:
    """Drop or delete groups, by their ids, and make it due to confirm that to the server.

    A dropped group's pictures return to the groups that it covered.
    """
    if not ids:
        return
    labelling = groups.c.id.in_(ids) & groups.c.fate.in_(catalogue.LABELLED)
    were_labelling = connection.scalars(sa.select(groups.c.id).where(labelling)).all()
    # One that the node has forgotten needs confirming too.
    connection.execute(insert(groups).on_conflict_do_nothing(), [{"id": id} for id in ids])
    change = groups.update().where(groups.c.id.in_(ids))
    connection.execute(change.values(fate=fate, due=groups.c.due + 1))
    theirs = members.c.group.in_(sa.select(groups.c.number).where(groups.c.id.in_(ids)))
    pictures = connection.scalars(sa.select(members.c.image).where(theirs)).all()
    if fate == pb.DROPPED:
        connection.execute(members.delete().where(theirs))
    else:
        take_out_of_inbox(connection, were_labelling)
    relabel_these(connection, pictures)


def relabel_these(connection: sa.Connection, pictures: Sequence[int]) -> None:
    for start in range(0, len(pictures), _AT_ONCE):
        relabel(connection, images.c.number.in_(pictures[start : start + _AT_ONCE]))

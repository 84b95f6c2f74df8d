"""The stored rounds, and taking groups out of the training data."""

import sqlalchemy as sa

from fogsieve.errors import NotFoundError
from fogsieve.replies import RoundRow
from server_service.store.classes import remove_empty
from server_service.store.marks import count_change, count_order
from server_service.store.schema import classes, groups, nodes, rounds

EMPTY = {"class_id": None, "round": None, "images": 0, "vectors": 0, "data": None}


def listing(connection: sa.Connection, limit: int) -> list[RoundRow]:
    """The newest rounds that still hold images."""
    newest = (
        sa.select(rounds.c.id, nodes.c.name, rounds.c.received)
        .join(nodes)
        .where(sa.exists().where(groups.c.round == rounds.c.id))
        .order_by(rounds.c.id.desc())
        .limit(limit)
    )
    found = {
        row.id: RoundRow(
            id=row.id, node=row.name, received=row.received, classes=[], images=0, vectors=0
        )
        for row in connection.execute(newest)
    }
    parts = (
        sa.select(groups.c.round, classes.c.name)
        .add_columns(sa.func.sum(groups.c.images), sa.func.sum(groups.c.vectors))
        .join(classes)
        .where(groups.c.round >= min(found, default=0))
        .group_by(groups.c.round, classes.c.id)
        .order_by(classes.c.id)
    )
    for round_id, name, images, vectors in connection.execute(parts):
        found[round_id]["classes"].append(name)
        found[round_id]["images"] += images
        found[round_id]["vectors"] += vectors
    return list(found.values())


def drop(connection: sa.Connection, which: sa.ColumnElement[bool], what: str) -> None:
    """Empty the groups, retrain without them, and have their nodes forget the images."""
    empty = groups.update().where(which, groups.c.images > 0).values({**EMPTY, "untold": True})
    if not connection.execute(empty).rowcount:
        raise NotFoundError(f"the store holds no images of {what}")
    remove_empty(connection)
    count_change(connection, "wanted", "forced", "undone")
    count_order(connection)


def untold(connection: sa.Connection, node: int) -> list[int]:
    """Dropped groups that their node has not yet answered with an empty revision."""
    query = sa.select(groups.c.id).where(groups.c.untold, groups.c.node == node)
    return list(connection.scalars(query))

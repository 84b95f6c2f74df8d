"""The stored rounds."""

import time

import sqlalchemy as sa

from fogsieve.replies import RoundRow
from server_service.store.marks import marks
from server_service.store.schema import classes, groups, nodes, rounds, summaries


def listing(connection: sa.Connection, limit: int) -> list[RoundRow]:
    """The newest rounds that still hold images."""
    newest = (
        sa.select(rounds.c.id, nodes.c.name, rounds.c.received)
        .join(nodes)
        .where(sa.exists().where(groups.c.round == rounds.c.id, groups.c.images > 0))
        .order_by(rounds.c.id.desc())
        .limit(limit)
    )
    found = {
        row.id: RoundRow(
            id=row.id, node=row.name, received=row.received, classes=[], images=0, vectors=0
        )
        for row in connection.execute(newest)
    }
    space = marks(connection).fingerprint
    in_use = (summaries.c.group_id == groups.c.id) & (summaries.c.space == space)
    parts = (
        sa.select(groups.c.round, classes.c.name)
        .add_columns(sa.func.sum(groups.c.images), sa.func.sum(summaries.c.vectors))
        .select_from(groups.join(classes).outerjoin(summaries, in_use))
        .where(groups.c.round >= min(found, default=0), groups.c.images > 0)
        .group_by(groups.c.round, classes.c.id)
        .order_by(classes.c.id)
    )
    for round_id, name, images, vectors in connection.execute(parts):
        found[round_id]["classes"].append(name)
        found[round_id]["images"] += images
        found[round_id]["vectors"] += vectors or 0
    return list(found.values())


def find_or_add(connection: sa.Connection, node: int, token: int) -> int:
    query = sa.select(rounds.c.id).where(rounds.c.node == node, rounds.c.token == token)
    create = rounds.insert().values(node=node, token=token, received=time.time())
    found: int = connection.scalar(query) or connection.scalar(create.returning(rounds.c.id))
    return found

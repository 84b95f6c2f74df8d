"""Each group's vectors in each feature space: what the server still needs, and what that takes."""

from collections import Counter
from collections.abc import Collection

import sqlalchemy as sa

from fog_service.selection.mistakes import NEIGHBOURS, Taught
from fog_service.store.catalogue import has_copy, has_vector, stacked
from fog_service.store.schema import groups, images, members, summaries, vectors
from fogsieve.feature_space import FeatureSpace
from fogsieve.v1 import link_pb2 as pb

_SENT = (groups.c.fate == pb.LIVE) & groups.c.revision.is_not(None)


def stale(space: str) -> sa.ColumnElement[bool]:
    return (summaries.c.space == space) & (summaries.c.stale > 0)


def computable(space: str) -> sa.ColumnElement[bool]:
    """Members whose vectors in this space are still to be made from their copies."""
    return has_copy(members.c.image) & ~has_vector(members.c.image, space)


def follow(connection: sa.Connection, wanted: Collection[str], removed: Collection[str]) -> None:
    """Make it due to summarise every group in the wanted spaces, and forget the removed ones."""
    for space in wanted:
        has_one = sa.exists().where(
            summaries.c.group == groups.c.number, summaries.c.space == space
        )
        lacking = sa.select(groups.c.number, sa.literal(space)).where(_SENT, ~has_one)
        connection.execute(summaries.insert().from_select(["group", "space"], lacking))
    for table in (summaries, vectors) if removed else ():
        connection.execute(table.delete().where(table.c.space.in_(removed)))


def judge_again(connection: sa.Connection, space: str) -> None:
    """After a move: what the new head gets wrong of the lessons of known classes needs pins."""
    known = sa.select(groups.c.number).where(groups.c.known)
    theirs = summaries.update().where(summaries.c.space == space, summaries.c.group.in_(known))
    connection.execute(theirs.values(stale=summaries.c.stale + 1))


def newest(connection: sa.Connection, space: FeatureSpace) -> Taught:
    """The pictures that were taught last."""
    query = (
        sa.select(groups.c.key, vectors.c.vector)
        .select_from(images.join(groups).join(vectors))
        .where(groups.c.fate + 0 == pb.LIVE, vectors.c.space == space.fingerprint)
    )
    rows = connection.execute(query.order_by(images.c.number.desc()).limit(NEIGHBOURS)).all()
    return Taught([key for key, _ in rows], stacked((vector for _, vector in rows), space))


def any_stale(connection: sa.Connection, space: str) -> bool:
    return bool(connection.scalar(sa.exists().where(stale(space)).select()))


def to_compute(connection: sa.Connection, space: str, limit: int) -> list[int]:
    """Pictures that stale summaries are waiting for."""
    waiting = sa.select(summaries.c.group).where(stale(space))
    query = sa.select(members.c.image).where(members.c.group.in_(waiting), computable(space))
    return list(dict.fromkeys(connection.scalars(query.limit(limit))))


def census(connection: sa.Connection, space: str) -> tuple[int, Counter[str]]:
    """For a move to this space: the pictures to compute, and those that are gone, by label."""
    complete = sa.exists().where(
        summaries.c.group == groups.c.number,
        summaries.c.space == space,
        summaries.c.revision > 0,
        summaries.c.missing == 0,
    )
    copied = has_copy(images.c.number)
    query = (
        sa.select(groups.c.label, copied, sa.func.count())
        .select_from(images.join(groups))
        .where(groups.c.fate == pb.LIVE, ~complete, ~has_vector(images.c.number, space))
    )
    work, lacking = 0, Counter[str]()
    for label, has_one, count in connection.execute(query.group_by(groups.c.label, copied)):
        if has_one:
            work += count
        else:
            lacking[label] += count
    return work, lacking

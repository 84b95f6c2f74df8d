"""Each group's vectors in each feature space: what the server still needs, and what that takes."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from fog_service.selection.mistakes import NEIGHBOURS, Taught
from fog_service.store.schema import copies, groups, images, members, summaries, vectors
from fogsieve.feature_space import FeatureSpace
from fogsieve.numerics.arrays import Floats
from fogsieve.v1 import link_pb2 as pb

_SENT = (groups.c.fate == pb.LIVE) & groups.c.revision.is_not(None)


def has_vector(image: sa.ColumnElement[int], space: object) -> sa.Exists:
    return (
        sa.exists()
        .where(vectors.c.image == image, vectors.c.space == space)
        .correlate_except(vectors)
    )


def has_copy(image: sa.ColumnElement[int]) -> sa.Exists:
    return sa.exists().where(copies.c.image == image).correlate_except(copies)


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


def vectors_of(
    connection: sa.Connection, pictures: Sequence[int], space: FeatureSpace
) -> dict[int, bytes]:
    """Those that the node has."""
    these = vectors.c.image.in_(pictures) & (vectors.c.space == space.fingerprint)
    return dict(connection.execute(sa.select(vectors.c.image, vectors.c.vector).where(these)).all())


def stacked(stored: Iterable[bytes], space: FeatureSpace) -> Floats:
    return np.frombuffer(bytearray().join(stored), "<f4").reshape(-1, space.dimensions)


def any_stale(connection: sa.Connection, space: str) -> bool:
    return bool(connection.scalar(sa.exists().where(stale(space)).select()))


def to_compute(connection: sa.Connection, space: str, limit: int) -> list[int]:
    """Pictures that stale summaries are waiting for."""
    waiting = sa.select(summaries.c.group).where(stale(space))
    query = sa.select(members.c.image).where(members.c.group.in_(waiting), computable(space))
    return list(dict.fromkeys(connection.scalars(query.limit(limit))))


def copies_of(connection: sa.Connection, pictures: Sequence[int]) -> dict[int, bytes]:
    return dict(connection.execute(copies.select().where(copies.c.image.in_(pictures))).all())


def keep_computed(
    connection: sa.Connection, space: str, computed: Mapping[int, Floats | None]
) -> None:
    """None is for a copy that gave no vector. It goes, so that nothing waits for it."""
    useless = [image for image, vector in computed.items() if vector is None]
    connection.execute(copies.delete().where(copies.c.image.in_(useless)))
    still_there = sa.select(copies.c.image).where(copies.c.image.in_(computed))
    keep_vectors(connection, space, {n: computed[n] for n in connection.scalars(still_there)})


def keep_vectors(connection: sa.Connection, space: str, new: Mapping[int, Floats | None]) -> None:
    if rows := [
        {"image": image, "space": space, "vector": vector.astype("<f4", copy=False).tobytes()}
        for image, vector in new.items()
        if vector is not None
    ]:
        connection.execute(insert(vectors).on_conflict_do_nothing(), rows)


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

"""The catalogue: one record of each picture, with its origin, its copy and its vectors.

The inbox, a class's pictures, a region's lessons and events' pictures are views of it. A record
lasts for as long as one of those has a use for it.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from fog_service.pictures import Box, Origin, Picture, Scene, Thing
from fog_service.store import schema
from fog_service.store.schema import (
    copies,
    groups,
    images,
    inbox,
    marked,
    members,
    readings,
    vectors,
)
from fogsieve import wire_names
from fogsieve.errors import NotFoundError
from fogsieve.feature_space import FeatureSpace
from fogsieve.link.messages import FINGERPRINT_BYTES
from fogsieve.numerics.arrays import Floats
from fogsieve.v1 import link_pb2 as pb

Row = sa.Row[*tuple[Any, ...]]
Which = sa.ColumnElement[bool]  # a condition on `images`

# The seconds for which the node has run. Pictures age by this, since the wall clock may be wrong.
RUNNING_NAME = "seconds.running"
RUNNING = sa.func.coalesce(
    sa.select(readings.c.value).where(readings.c.name == RUNNING_NAME).scalar_subquery(), 0
)


def latest_group_is(*fates: int) -> sa.Exists:
    has_fate = sa.or_(*(groups.c.fate == fate for fate in fates))
    return sa.exists().where(groups.c.number == images.c.group, has_fate).correlate(images)


def refers_to(column: sa.Column[int], image: sa.ColumnElement[int] = images.c.number) -> sa.Exists:
    return sa.exists().where(column == image).correlate_except(column.table)


def has_copy(image: sa.ColumnElement[int]) -> sa.Exists:
    return refers_to(copies.c.image, image)


def has_vector(image: sa.ColumnElement[int], space: object) -> sa.Exists:
    return refers_to(vectors.c.image, image).where(vectors.c.space == space)


def numbers_of(hashes: Collection[bytes]) -> sa.Select[int]:
    return sa.select(images.c.number).where(images.c.hash.in_(hashes))


LABELLED = (pb.LIVE, pb.FOREIGN)  # a clone's inherited lessons are foreign
IS_LABELLED = latest_group_is(*LABELLED)
_crops = images.alias()
# Of a counting region's picture: it was taught as empty, or a thing in it still has its label.
IS_MARKED = refers_to(marked.c.frame).where(
    marked.c.crop.is_(None)
    | sa.exists()
    .where(_crops.c.number == marked.c.crop, groups.c.number == _crops.c.group)
    .where(groups.c.fate.in_(LABELLED))
    .correlate(marked)
)


@dataclass
class Record:
    """What the catalogue has of a picture, and its latest group if it has one."""

    number: int
    hash: bytes
    camera: str | None
    has_vector: bool = False
    has_copy: bool = False
    group: int | None = None
    key: str | None = None
    label: str | None = None
    fate: int | None = None
    round: int | None = None
    rank: int | None = None

    @property
    def is_labelled(self) -> bool:
        return self.fate in LABELLED


RECORDS: sa.Select[*tuple[Any, ...]] = sa.select(
    images.c.number,
    images.c.hash,
    images.c.camera,
    has_vector(images.c.number, sa.bindparam("space")),
    has_copy(images.c.number),
    *(images.c.group, groups.c.key, groups.c.label, groups.c.fate, groups.c.round),
    schema.rounds.c.rank,
).select_from(images.outerjoin(groups).outerjoin(schema.rounds))
# Made once, since making a statement takes longer than running it.
_BY_HASH = RECORDS.where(images.c.hash.in_(sa.bindparam("hashes", expanding=True)))
_ADD = images.insert().values(touched=RUNNING).returning(*RECORDS.selected_columns[:3])
_RENAME = images.update().where(images.c.number == sa.bindparam("image"))
_ADD_VECTORS, _ADD_COPIES = (insert(table).on_conflict_do_nothing() for table in (vectors, copies))


def records(connection: sa.Connection, hashes: Sequence[bytes], space: str) -> dict[bytes, Record]:
    """The pictures that the node knows, by their hashes or by their fingerprints alone."""
    fingerprints = {each[:FINGERPRINT_BYTES]: each for each in hashes}
    rows = connection.execute(_BY_HASH, {"hashes": [*hashes, *fingerprints], "space": space})
    return {fingerprints.get(row.hash, row.hash): Record(*row) for row in rows}


def keep(connection: sa.Connection, pictures: Sequence[Picture]) -> dict[bytes, Record]:
    """Store what it lacks of these pictures, which share a feature space. Gives their records.

    A picture that brings neither a vector nor a scene gets no new record.
    """
    known = records(connection, [picture.hash for picture in pictures], pictures[0].space)
    given = {p.hash: p for p in pictures if p.was_seen and _adds_to(known.get(p.hash), p)}
    if old := [(known[hash], picture) for hash, picture in given.items() if hash in known]:
        # The record may have held only a fingerprint, and its group can now be summarised anew.
        connection.execute(_RENAME, [{"image": record.number, **_names(p)} for record, p in old])
        theirs = groups.update().where(groups.c.number.in_({record.group for record, _ in old}))
        connection.execute(theirs.values(due=groups.c.due + 1))
    if new := [{"time": time.time(), **_names(p)} for p in given.values() if p.hash not in known]:
        known |= {row.hash: Record(*row) for row in connection.execute(_ADD, new)}
    keep_vectors(connection, {known[hash].number: picture for hash, picture in given.items()})
    if rows := [
        {"image": known[hash].number, "data": p.copy} for hash, p in given.items() if p.copy
    ]:
        connection.execute(_ADD_COPIES, rows)
    for hash in given:
        known[hash].has_vector = True
    return known


def _adds_to(record: Record | None, picture: Picture) -> bool:
    if record is None:
        return True
    if picture.origin and not picture.label and record.hash != picture.hash:
        return False  # among a camera's many pictures, one will share a fingerprint by chance
    if picture.scene:
        return bool(picture.scene.things or (picture.copy and not record.has_copy))
    is_newly_taught = picture.label and not record.is_labelled  # and so takes the name given now
    return bool(is_newly_taught or not record.has_vector or (picture.copy and not record.has_copy))


def _names(picture: Picture) -> dict[str, Any]:
    camera, region = picture.origin or (None, None)
    name = wire_names.shown(picture.name)
    return {
        "hash": picture.hash,
        "name": name,
        "camera": camera,
        "region": region,
        "blank": picture.blank,
        "scene": picture.scene,
    }


def keep_vectors(connection: sa.Connection, by_number: dict[int, Picture]) -> None:
    if rows := [
        {"image": number, "space": each.space, "vector": np.asarray(each.vector, "<f4").tobytes()}
        for number, each in by_number.items()
        if each.vector is not None
    ]:
        connection.execute(_ADD_VECTORS, rows)


def with_vectors(space: str) -> sa.Select[*tuple[Any, ...]]:
    """Rows for `picture_of`. Their vector is None if they have none in that space."""
    its_own = (vectors.c.image == images.c.number) & (vectors.c.space == space)
    query = sa.select(images, vectors.c.space, vectors.c.vector)
    return query.select_from(images.outerjoin(vectors, its_own))


def picture_of(row: Row) -> Picture:
    return Picture(
        row.name or "",
        origin=row.camera and Origin(row.camera, row.region),
        hash=row.hash,
        blank=row.blank,
        space=row.space or "",
        vector=row.vector and np.frombuffer(row.vector, "<f4"),
        scene=row.scene and _scene(*row.scene),
    )


def _scene(place: list[float], things: list[list[Any]], doubt: float) -> Scene:
    return Scene(Box(*place), tuple(Thing(Box(*box), *rest) for box, *rest in things), doubt)


def stored_vectors(
    connection: sa.Connection, pictures: Sequence[int], space: FeatureSpace
) -> dict[int, bytes]:
    """Those that the node has."""
    these = vectors.c.image.in_(pictures) & (vectors.c.space == space.fingerprint)
    return dict(connection.execute(sa.select(vectors.c.image, vectors.c.vector).where(these)).all())


def stacked(stored: Iterable[bytes], space: FeatureSpace) -> Floats:
    return np.frombuffer(bytearray().join(stored), "<f4").reshape(-1, space.dimensions)


def copies_of(connection: sa.Connection, which: Which) -> list[Picture]:
    """Each with its copy as its data, for the CNN to see again."""
    query = sa.select(images.c.name, images.c.hash, copies.c.data).join(copies).where(which)
    return [Picture(name or "", data, hash=hash) for name, hash, data in connection.execute(query)]


def with_copy(connection: sa.Connection, which: Which) -> Picture | None:
    """The one picture that fits, with its copy if that is kept."""
    if row := connection.execute(with_vectors("").where(which)).first():
        data = connection.scalar(sa.select(copies.c.data).where(copies.c.image == row.number))
        return replace(picture_of(row), copy=data)
    return None


def copy(connection: sa.Connection, hash: bytes, which: Which) -> Picture:
    if not ((found := with_copy(connection, which & (images.c.hash == hash))) and found.copy):
        raise NotFoundError(f"the node has no copy of the picture {hash.hex()} here")
    return found


def forget_copies(connection: sa.Connection, numbers: Collection[int]) -> None:
    """A picture that cannot be shown cannot wait in the inbox either."""
    connection.execute(copies.delete().where(copies.c.image.in_(numbers)))
    leave_inbox(connection, numbers)


def leave_inbox(connection: sa.Connection, numbers: Collection[int]) -> None:
    if numbers:
        connection.execute(inbox.delete().where(inbox.c.image.in_(numbers)))
        discard(connection, images.c.number.in_(numbers))


def discard(connection: sa.Connection, which: Which) -> None:
    """Of those pictures, delete what nothing has a use for any more."""
    users = (inbox, schema.repeats, schema.event_pictures)
    unwanted = sa.and_(which, ~IS_MARKED, *(~refers_to(table.c.image) for table in users))
    # A removed picture keeps its record, since dropping the removal gives it its label back.
    taught = refers_to(members.c.image).where(
        groups.c.number == members.c.group, groups.c.fate != pb.DELETED
    )
    connection.execute(images.delete().where(unwanted, ~taught, ~refers_to(schema.regions.c.image)))
    removed = sa.select(images.c.number).where(unwanted, latest_group_is(pb.DELETED))
    connection.execute(copies.delete().where(copies.c.image.in_(removed)))


def forget_every_copy(connection: sa.Connection) -> None:
    """And the inbox and events' pictures with them.

    With none, it writes nothing, so the node starts on a full disk.
    """
    connection.execute(copies.delete().where(copies.c.image > 0))
    referring = schema.cameras.update().where(schema.cameras.c.reference.is_not(None))
    connection.execute(referring.values(reference=None))
    for view in (inbox, schema.event_pictures):
        if connection.execute(view.delete().where(view.c.image > 0)).rowcount:
            discard(connection, sa.true())

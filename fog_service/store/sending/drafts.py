"""What the server is to hear of one group: that it exists, its vectors, or its fate."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from fog_service.selection.packing import Group
from fog_service.selection.summarise import Outcome
from fog_service.store.catalogue import has_copy, has_vector, stacked, stored_vectors
from fog_service.store.schema import groups, images, members, rounds
from fogsieve.feature_space import FeatureSpace
from fogsieve.link.messages import COVER_BYTES, FINGERPRINT_BYTES, digest_of
from fogsieve.v1 import link_pb2 as pb

Row = sa.Row[*tuple[Any, ...]]


@dataclass
class Draft:
    row: Row  # the group's
    message: pb.Group | None = None
    pictures: list[int] = field(default_factory=list)  # that its vectors are to stand for
    outcome: Outcome | None = None

    @property
    def summarises(self) -> bool:
        return self.message is not None and bool(self.message.images or self.message.missing)


def of_new_group(connection: sa.Connection, row: Row, space: FeatureSpace, pins: bool) -> Draft:
    """It goes without vectors if some are still to be made from copies."""
    roster = _roster(connection, row, space)
    if not roster:
        return Draft(row, pb.Group(id=row.id, fate=pb.DROPPED))
    draft = Draft(row, pb.Group(id=row.id, fate=row.fate))
    if row.fate == pb.LIVE and all(each.has_vector or not each.has_copy for each in roster):
        draft = _summary(row, roster, pins)
    assert draft.message
    draft.message.MergeFrom(
        pb.Group(label=row.label, known=row.known, roster=_fingerprints(roster))
    )
    draft.message.covers.extend(_covers(connection, row))
    return draft


def of_stale_summary(connection: sa.Connection, row: Row, space: FeatureSpace, pins: bool) -> Draft:
    """`row` also has the `sent` revision, and how many pictures were `missing` from that."""
    if row.fate != pb.LIVE or not (roster := _roster(connection, row, space)):
        return Draft(row)
    draft = _summary(row, roster, pins)
    assert draft.message
    if row.sent is None:
        return draft
    changed = (draft.message.revision, draft.message.missing) != (row.sent, row.missing)
    # Else the server keeps the vectors that it has, and still counts the covers.
    return draft if changed and row.images and draft.message.missing <= row.missing else Draft(row)


def load(connection: sa.Connection, draft: Draft, space: FeatureSpace) -> Group:
    row, stored = draft.row, stored_vectors(connection, draft.pictures, space)
    values = stacked(map(stored.pop, draft.pictures), space)
    before = (groups.c.key == row.key) & (groups.c.number < row.number) & (groups.c.fate == pb.LIVE)
    is_first = not connection.scalar(sa.exists().where(before, groups.c.images > 0).select())
    return Group(row.number, row.key, values, is_first, pins=row.known)


def _roster(connection: sa.Connection, row: Row, space: FeatureSpace) -> Sequence[Row]:
    """The group's pictures, in the order of their hashes, in which uploading has no say."""
    query = sa.select(
        images.c.number,
        images.c.hash,
        images.c.group,
        has_vector(images.c.number, space.fingerprint).label("has_vector"),
        has_copy(images.c.number).label("has_copy"),
    )
    query = query.select_from(images.join(members)).where(members.c.group == row.number)
    return connection.execute(query.order_by("hash")).all()


def _summary(row: Row, roster: Sequence[Row], pins: bool) -> Draft:
    """`pins` is whether there is a head to find mistakes with, which makes another revision."""
    # A group that is wholly covered is still summarised once, so the server can undo that alone.
    standing = [each for each in roster if each.group == row.number] or roster
    held = [each for each in standing if each.has_vector]
    revision = digest_of(_fingerprints(held) + b"pins" * (pins and row.known)) if held else 0
    message = pb.Group(
        id=row.id, revision=revision, images=len(held), missing=len(standing) - len(held)
    )
    return Draft(row, message, [each.number for each in held])


def _fingerprints(pictures: Iterable[Row]) -> bytes:
    return b"".join(picture.hash[:FINGERPRINT_BYTES] for picture in pictures)


def _covers(connection: sa.Connection, row: Row) -> list[pb.Cover]:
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

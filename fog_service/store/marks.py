"""Counting regions' marked frames as a view of the catalogue, and their finders' weights.

A marked thing is an ordinary taught picture: its crop. So a mark counts for as long as its crop has
a label, and corrections, drops and deletions need no work here.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from fog_service.finding.finder import Finder
from fog_service.pictures import Box, Origin, Picture
from fog_service.store import catalogue
from fog_service.store.cameras import this_region
from fog_service.store.schema import groups, images, inbox, marked, regions

_crops = images.alias()


class Mark(NamedTuple):
    crop: bytes  # its hash
    box: Box
    label: str  # as it was taught; empty if it has been removed


class NewMark(NamedTuple):
    box: Box
    crop: Picture
    mirrored: Picture | None  # only its vector is kept


def keep(connection: sa.Connection, frame: Picture, new: Sequence[NewMark]) -> None:
    """The frame becomes its region's newest. Crops that it had before are not taken out."""
    number = catalogue.keep(connection, [frame])[frame.hash].number
    records = catalogue.keep(connection, [mark.crop for mark in new]) if new else {}
    rows = [
        {
            "crop": records[crop.hash].number,
            "box": box,
            "mirrored": mirrored and np.asarray(mirrored.vector, "<f4").tobytes(),
            "space": mirrored and mirrored.space,
        }
        for box, crop, mirrored in new
    ]
    unmark_empty(connection, frame.hash)
    add = insert(marked).prefix_with("OR REPLACE").values(frame=number)
    connection.execute(add, rows or [{"crop": None}])
    connection.execute(inbox.delete().where(inbox.c.image == number))


def mirrored(connection: sa.Connection, lessons: Sequence[Picture]) -> list[Picture]:
    """The mirror images of those lessons that are crops, if they were marked in this space."""
    by_hash = {lesson.hash: lesson for lesson in lessons}
    query = sa.select(images.c.hash, marked.c.space, marked.c.mirrored)
    query = query.join(marked, marked.c.crop == images.c.number).where(images.c.hash.in_(by_hash))
    return [
        replace(by_hash[hash], vector=np.frombuffer(vector, "<f4"))
        for hash, space, vector in connection.execute(query.order_by(marked.c.number.desc()))
        if space == by_hash[hash].space
    ]


def unmark_empty(connection: sa.Connection, frame: bytes) -> None:
    its_own = marked.c.frame.in_(catalogue.numbers_of([frame]))
    connection.execute(marked.delete().where(its_own, marked.c.crop.is_(None)))


def of_region(connection: sa.Connection, origin: Origin) -> dict[bytes, list[Mark | None]]:
    """All that was ever marked, by frame, the newest first. None says that a frame is empty."""
    label = sa.case((groups.c.fate.in_(catalogue.LABELLED), groups.c.label), else_="")
    query = (
        sa.select(images.c.hash, _crops.c.hash, marked.c.box, label)
        .join_from(marked, images, images.c.number == marked.c.frame)
        .outerjoin(_crops, _crops.c.number == marked.c.crop)
        .outerjoin(groups, groups.c.number == _crops.c.group)
        .where(images.c.camera == origin.camera, images.c.region == origin.region)
    )
    frames = defaultdict(list)
    for frame, crop, box, name in connection.execute(query.order_by(marked.c.number.desc())):
        frames[frame].append(crop and Mark(crop, Box(*box), name))
    return dict(frames)


def standing(connection: sa.Connection, origin: Origin) -> dict[bytes, list[Mark]]:
    """The same, but only the frames that are marked now, and their marks that have labels."""
    return {
        frame: [mark for mark in reversed(own) if mark and mark.label]
        for frame, own in of_region(connection, origin).items()
        if any(mark is None or mark.label for mark in own)
    }


def picture(connection: sa.Connection, origin: Origin, hash: bytes) -> Picture | None:
    """A counting region's picture, marked or not, with its copy if that is kept."""
    its_own = (images.c.camera == origin.camera) & (images.c.region == origin.region)
    is_scene = images.c.scene.is_not(None)
    return catalogue.with_copy(connection, (images.c.hash == hash) & its_own & is_scene)


def tidy(connection: sa.Connection) -> None:
    """Forget the frames whose things have all lost their labels."""
    catalogue.discard(connection, images.c.number.in_(sa.select(marked.c.frame)))


def counting_regions(connection: sa.Connection) -> dict[Origin, bytes | None]:
    """Each with the digest of the marks that its finder was made for."""
    query = sa.select(regions.c.camera, regions.c.name, regions.c.finder_of).where(
        regions.c.counting
    )
    return {Origin(camera, name): digest for camera, name, digest in connection.execute(query)}


def finder(connection: sa.Connection, origin: Origin) -> Finder | None:
    weights = connection.scalar(sa.select(regions.c.finder).where(this_region(origin)))
    return Finder.from_bytes(weights) if weights else None


def save_finder(
    connection: sa.Connection, origin: Origin, finder: Finder | None, digest: bytes
) -> None:
    values = {"finder": finder and finder.to_bytes(), "finder_of": digest}
    connection.execute(regions.update().where(this_region(origin)), values)
    # The old finder's doubts count for less, so that the new one's get into the inbox.
    theirs = inbox.update().where(inbox.c.stream == origin.stream)
    connection.execute(theirs.values(isolation=inbox.c.isolation / 2))

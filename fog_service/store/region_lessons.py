"""Regions' lessons as a view of the catalogue: the labelled pictures that came from each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa

from fog_service.pictures import Origin, Picture
from fog_service.store import catalogue
from fog_service.store.catalogue import has_copy, has_vector
from fog_service.store.schema import groups, images, marked, members, regions, rounds

_OF_REGIONS = images.c.camera.is_not(None) & images.c.group.is_not(None)


class Lesson(NamedTuple):
    hash: bytes
    label: str  # as it was taught
    lists: bool  # see `schema.members`
    has_vector: bool
    has_lapsed: bool  # it has no vector, and no copy to make one from


def of_all(
    connection: sa.Connection, space: str, rolled_back_to: int | None
) -> dict[Origin, list[Lesson]]:
    """Oldest first. During a rollback, they are as they were when that head was new.

    A counting region's lessons are the crops of its marked things, and no others.
    """
    is_ready = has_vector(images.c.number, space)
    query = (
        sa.select(images.c.camera, images.c.region, groups.c.fate, images.c.hash, groups.c.label)
        .add_columns(members.c.lists, is_ready, ~is_ready & ~has_copy(images.c.number))
        .select_from(images.join(members).join(groups, groups.c.number == members.c.group))
        .join(rounds)
        .join(regions, (regions.c.camera == images.c.camera) & (regions.c.name == images.c.region))
        .where(_OF_REGIONS, regions.c.counting == catalogue.refers_to(marked.c.crop))
    )
    if rolled_back_to is not None:
        query = query.where(rounds.c.learned, sa.func.coalesce(rounds.c.head, 0) <= rolled_back_to)
    found: dict[Origin, dict[bytes, Lesson]] = defaultdict(dict)
    in_order = query.order_by(rounds.c.rank.nulls_last(), groups.c.number, images.c.number)
    for camera, region, fate, *facts in connection.execute(in_order):
        own, lesson = found[Origin(camera, region)], Lesson(*facts)
        own.pop(lesson.hash, None)  # a picture's later label covers its earlier one
        if fate in catalogue.LABELLED:
            own[lesson.hash] = lesson
    return {origin: list(own.values()) for origin, own in found.items()}


def pictures(connection: sa.Connection, space: str, hashes: Sequence[bytes]) -> list[Picture]:
    """In that order, with their vectors, and with their copies where those are kept."""
    these = images.c.hash.in_(hashes)
    rows = {row.hash: row for row in connection.execute(catalogue.with_vectors(space).where(these))}
    copies = {copy.hash: bytes(copy.data) for copy in catalogue.copies_of(connection, these)}
    return [replace(catalogue.picture_of(rows[hash]), copy=copies.get(hash)) for hash in hashes]


def to_compute(connection: sa.Connection, space: str, limit: int) -> list[int]:
    """Those that lack their vectors in this space."""
    lacking = _OF_REGIONS & has_copy(images.c.number) & ~has_vector(images.c.number, space)
    query = sa.select(images.c.number).where(lacking, catalogue.IS_LABELLED)
    return list(connection.scalars(query.limit(limit)))

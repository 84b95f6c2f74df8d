"""The inbox as a view of the catalogue: which pictures wait, and which give way first."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from fog_service.store import catalogue
from fog_service.store.catalogue import IS_LABELLED, RUNNING, Which
from fog_service.store.schema import copies, event_pictures, images, inbox, regions

MOST_WAITING = 20_000  # about 600 MB
MOST_DISMISSED = 5_000  # that are remembered, so that their twins are not asked about
KEPT_SECONDS = 30 * 86_400
UNDO_SECONDS = 1_200  # for which a dismissed picture keeps its copy: 15 minutes, and one clean-up
AT_ONCE = 256  # deleted in one transaction of the clean-up

IS_WAITING = ~inbox.c.dismissed & ~IS_LABELLED
WAITS = catalogue.refers_to(inbox.c.image).where(IS_WAITING)  # the same, of any picture
# The order in which pictures give way: those most like an earlier one first, the sample last.
LEAST_WORTH = (inbox.c.sampled, sa.case((inbox.c.sampled, -inbox.c.lot), else_=inbox.c.isolation))
NUMBERS = sa.select(inbox.c.image).join(images)


def items(space: str) -> sa.Select[*tuple[Any, ...]]:
    """Rows for `catalogue.picture_of`, with the inbox's columns too."""
    return (
        catalogue.with_vectors(space)
        .join(inbox, inbox.c.image == images.c.number)
        .add_columns(inbox, IS_LABELLED.label("labelled"))
    )


def count(connection: sa.Connection) -> int:
    return connection.scalar(NUMBERS.where(IS_WAITING).with_only_columns(sa.func.count())) or 0


def to_compute(connection: sa.Connection, space: str, limit: int) -> list[int]:
    """Waiting pictures that lack their vectors in this space."""
    lacking = NUMBERS.where(IS_WAITING, ~catalogue.has_vector(images.c.number, space))
    lacking = lacking.where(images.c.scene.is_(None))
    return list(connection.scalars(lacking.limit(limit)))


def set_dismissed(connection: sa.Connection, hashes: Collection[bytes], dismissed: bool) -> None:
    these = inbox.c.image.in_(catalogue.numbers_of(hashes))
    connection.execute(inbox.update().where(these).values(dismissed=dismissed))
    connection.execute(images.update().where(images.c.hash.in_(hashes)).values(touched=RUNNING))


def keep_best(connection: sa.Connection, which: Which, most: int) -> None:
    """Of the waiting pictures that fit `which`, drop the least worth until `most` are left."""
    best_first = NUMBERS.where(IS_WAITING, which).order_by(*(each.desc() for each in LEAST_WORTH))
    _drop(connection, best_first.offset(most))


def shed(connection: sa.Connection, count: int) -> bool:
    """Give up a few pictures that have no label; False if none is left."""
    least = NUMBERS.where(~IS_LABELLED).order_by(~inbox.c.dismissed, *LEAST_WORTH)
    return _drop(connection, least.limit(count))


def expire(connection: sa.Connection) -> bool:
    """Forget some of what is too old; False if there is none."""
    age, unlabelled = RUNNING - images.c.touched, NUMBERS.where(~IS_LABELLED).limit(AT_ONCE)
    dismissed = unlabelled.where(inbox.c.dismissed)
    past_undoing = dismissed.where(
        age > UNDO_SECONDS,
        catalogue.has_copy(images.c.number),
        ~catalogue.refers_to(regions.c.image),
        ~catalogue.refers_to(event_pictures.c.image),
    )
    return (
        _drop(connection, unlabelled.where(age > KEPT_SECONDS))
        or _drop(connection, dismissed.order_by(images.c.touched.desc()).offset(MOST_DISMISSED))
        or connection.execute(copies.delete().where(copies.c.image.in_(past_undoing))).rowcount > 0
    )


def _drop(connection: sa.Connection, query: sa.Select[int]) -> bool:
    catalogue.leave_inbox(connection, numbers := connection.scalars(query).all())
    return bool(numbers)

"""Events' pictures as a view of the catalogue: keeping them, finding one, and giving them up."""

import sqlalchemy as sa

from fog_service.pictures import Picture
from fog_service.store import catalogue
from fog_service.store.catalogue import IS_LABELLED, IS_MARKED, RUNNING, refers_to
from fog_service.store.schema import event_pictures, images, inbox, regions

KEPT_SECONDS = 30 * 86_400
AT_ONCE = 256  # given up in one transaction of the clean-up

_EVENT, _IMAGE = event_pictures.c.event, event_pictures.c.image
_ADD = event_pictures.insert().values(stored=RUNNING)


def keep(connection: sa.Connection, event: int, picture: Picture) -> None:
    """Events that show the very same picture share its record, with the inbox and lessons too."""
    record = catalogue.keep(connection, [picture]).get(picture.hash)
    if record and record.hash == picture.hash:  # else it only shares a fingerprint
        connection.execute(_ADD, {"event": event, "image": record.number})


def find(connection: sa.Connection, event: int) -> Picture | None:
    """With its copy, and with its region under the name that this has now."""
    this = (
        images.c.number
        == sa.select(_IMAGE).where(event_pictures.c.event == event).scalar_subquery()
    )
    return catalogue.with_copy(connection, this & catalogue.has_copy(images.c.number))


def expire(connection: sa.Connection) -> bool:
    """Give up some of those that are too old; False if there is none."""
    old = sa.select(_EVENT).where(RUNNING - event_pictures.c.stored > KEPT_SECONDS)
    return _give_up(connection, _EVENT.in_(old.limit(AT_ONCE)))


def give_up_to(connection: sa.Connection, event: int) -> None:
    _give_up(connection, event_pictures.c.event <= event)


def shed(connection: sa.Connection, count: int, spared: int = 0) -> bool:
    """Give up the oldest few that nothing else has a use for; False if none is left.

    The newest `spared` pictures stay.
    """
    later = event_pictures.alias()
    is_shown_later = sa.exists().where(later.c.image == _IMAGE, later.c.event > _EVENT)
    newest = sa.select(later.c.event).order_by(later.c.event.desc()).limit(spared)
    has_use = refers_to(inbox.c.image) | refers_to(regions.c.image) | IS_LABELLED | IS_MARKED
    query = sa.select(_IMAGE).join(images).where(~has_use, ~is_shown_later, _EVENT.not_in(newest))
    oldest = connection.scalars(query.order_by(_EVENT).limit(count)).all()
    return _give_up(connection, _IMAGE.in_(oldest))


def _give_up(connection: sa.Connection, which: sa.ColumnElement[bool]) -> bool:
    numbers = set(connection.scalars(event_pictures.delete().where(which).returning(_IMAGE)))
    if numbers:
        catalogue.discard(connection, images.c.number.in_(numbers))
    return bool(numbers)

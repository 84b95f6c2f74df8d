"""Finding stored events."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

import sqlalchemy as sa

from fog_service.store.schema import events
from fogsieve import labels
from fogsieve.replies.cameras import Event


@dataclass(frozen=True)
class Filter:
    """An event must fit every field that is not None."""

    camera: str | None = None
    region: str | None = None
    label: str | None = None  # in any spelling; a count fits if it has one or more of that class
    since: float | None = None  # these two times are included
    until: float | None = None

    def conditions(self, connection: sa.Connection) -> list[sa.ColumnElement[bool]]:
        found = []
        if self.camera is not None:
            found.append(events.c.camera + "" == self.camera)  # by no index: ids give the order
        if self.region is not None:
            found.append(events.c.region == self.region)
        if self.label is not None:
            found.append(_shows(connection, self.label))
        if self.since is not None:
            found.append(events.c.time >= self.since)
        if self.until is not None:
            found.append(events.c.time <= self.until)
        return found


EVERY = Filter()


def after(connection: sa.Connection, event_id: int, limit: int, only: Filter) -> list[Event]:
    """Oldest first."""
    query = events.select().where(events.c.id > event_id, *only.conditions(connection))
    rows = connection.execute(query.order_by(events.c.id).limit(limit))
    return [cast(Event, row._asdict()) for row in rows]


def last(connection: sa.Connection, event_id: int, count: int, only: Filter) -> list[Event]:
    """The last few of those after that id, oldest first."""
    query = events.select().where(events.c.id > event_id, *only.conditions(connection))
    rows = connection.execute(query.order_by(events.c.id.desc()).limit(count)).all()
    return [cast(Event, row._asdict()) for row in reversed(rows)]


def before_last(connection: sa.Connection, count: int, only: Filter = EVERY) -> int:
    """The id of the event before the last few, or 0."""
    query = sa.select(events.c.id).where(*only.conditions(connection))
    return connection.scalar(query.order_by(events.c.id.desc()).offset(count).limit(1)) or 0


def _shows(connection: sa.Connection, label: str) -> sa.ColumnElement[bool]:
    def spellings(used: Iterable[str | None]) -> list[str]:
        return [each for each in set(used) if each and labels.key(each) == labels.key(label)]

    states = connection.execute(sa.select(events.c.label, events.c.counts).distinct()).all()
    is_state = events.c.label.in_(spellings(state.label for state in states))
    if not (counted := spellings(name for state in states for name in state.counts or ())):
        return is_state
    counts = sa.func.json_each(events.c.counts).table_valued("key", "value")
    return is_state | sa.exists().where(counts.c.key.in_(counted), counts.c.value > 0)

"""Finding stored events."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import sqlalchemy as sa

from fog_service.store.schema import events
from fogsieve import labels
from fogsieve.replies.cameras import Event

COUNTS_TEXT = sa.cast(events.c.counts, sa.Text)


@dataclass(frozen=True)
class Filter:
    """An event must fit every field that is not None."""

    camera: str | None = None
    region: str | None = None
    label: str | None = None  # in any spelling; a count fits if it has one or more of that class
    since: float | None = None  # these two times are included
    until: float | None = None
    name_of: Callable[[str], str] = str  # a class's present name, after any renames and merges

    def conditions(self, connection: sa.Connection) -> list[sa.ColumnElement[bool]]:
        found = []
        if self.camera is not None:
            found.append(events.c.camera + "" == self.camera)  # by no index: ids give the order
        if self.region is not None:
            found.append(events.c.region == self.region)
        if self.since is not None:
            found.append(events.c.time >= self.since)
        if self.until is not None:
            found.append(events.c.time <= self.until)
        if self.label is not None:
            found.append(self._shows(connection, self.label, found))
        return found

    def _shows(
        self, connection: sa.Connection, label: str, among: list[sa.ColumnElement[bool]]
    ) -> sa.ColumnElement[bool]:
        """SQL cannot compare names. But events repeat a few states, so each is judged here once."""
        wanted = labels.key(self.name_of(label))

        def fits(name: str) -> bool:
            return labels.key(self.name_of(name)) == wanted

        query = sa.select(events.c.label, COUNTS_TEXT).where(*among).distinct()
        states = connection.execute(query).all()
        names = [name for name, _ in states if name and fits(name)]
        counts = [
            text
            for _, text in states
            if text and any(number and fits(name) for name, number in json.loads(text).items())
        ]
        # As one parameter, since there may be more of them than SQLite takes.
        listed = sa.func.json_each(json.dumps(counts)).table_valued("value")
        return events.c.label.in_(names) | COUNTS_TEXT.in_(sa.select(listed.c.value))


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

"""Each outlet's place in the log of events, and the events that it has set aside."""

from collections.abc import Collection
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from fog_service.store.catalogue import Row
from fog_service.store.schema import events, outlets, set_aside
from fogsieve.replies import Event, SetAside

Outcomes = dict[int, str | None]  # by an event's id: why it was refused; None if it got through


def load(connection: sa.Connection, outlet: str) -> Row | None:
    return connection.execute(outlets.select().filter_by(name=outlet)).first()


def save(
    connection: sa.Connection,
    outlet: str,
    delivered: int,
    outcomes: Outcomes,
    notes: dict[str, Any] | None,
) -> None:
    values = {"delivered": delivered} | ({} if notes is None else {"notes": notes})
    row = insert(outlets).values({"name": outlet, "notes": {}} | values)
    connection.execute(row.on_conflict_do_update(set_=values))
    for event_id, reason in outcomes.items():
        connection.execute(set_aside.delete().filter_by(outlet=outlet, event=event_id))
        if reason and events_with(connection, [event_id]):
            connection.execute(
                set_aside.insert().values(outlet=outlet, event=event_id, reason=reason)
            )


def events_with(connection: sa.Connection, ids: Collection[int]) -> list[Event]:
    query = events.select().where(events.c.id.in_(ids)).order_by(events.c.id)
    return [cast(Event, row._asdict()) for row in connection.execute(query)]


def count_set_aside(connection: sa.Connection, outlet: str) -> int:
    return connection.execute(sa.select(sa.func.count()).where(_aside(outlet))).scalar_one()


def last_set_aside(connection: sa.Connection, outlet: str, count: int) -> list[SetAside]:
    """Oldest first."""
    query = sa.select(set_aside.c.event, set_aside.c.reason).where(_aside(outlet))
    reasons = dict(connection.execute(query.order_by(set_aside.c.event.desc()).limit(count)).all())
    return [
        {"event": event, "reason": reasons[event["id"]]}
        for event in events_with(connection, list(reasons))
    ]


def resend(connection: sa.Connection, outlet: str, event_id: int | None) -> set[int]:
    marked = set_aside.update().where(_aside(outlet, event_id)).values(resend=True)
    return set(connection.scalars(marked.returning(set_aside.c.event)))


def to_resend(connection: sa.Connection, outlet: str) -> set[int]:
    query = sa.select(set_aside.c.event).filter_by(outlet=outlet, resend=True)
    return set(connection.scalars(query))


def dismiss(connection: sa.Connection, outlet: str, event_id: int | None) -> int:
    return connection.execute(set_aside.delete().where(_aside(outlet, event_id))).rowcount


def _aside(outlet: str, event_id: int | None = None) -> sa.ColumnElement[bool]:
    which = sa.true() if event_id is None else set_aside.c.event == event_id
    return (set_aside.c.outlet == outlet) & ~set_aside.c.resend & which

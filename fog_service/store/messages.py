"""Recipients, rules, and the messages that are sent or waiting."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from fog_service.store.catalogue import Row
from fog_service.store.schema import camera_troubles, cameras, messages, recipients, regions, rules
from fogsieve import limits
from fogsieve.errors import ConflictError, NotFoundError, TooLargeError
from fogsieve.replies import MessageRow

WANTS_PROBLEMS = recipients.c.problems == sa.true()
_WAITS = messages.c.sent.is_(None) & messages.c.refusal.is_(None)
_IS_SET_ASIDE = messages.c.refusal.is_not(None)


def is_in_use(connection: sa.Connection) -> bool:
    return _count(connection, recipients) + _count(connection, rules) > 0


def all_recipients(connection: sa.Connection) -> Sequence[Row]:
    """With how many messages are `waiting` and `set_aside`."""
    its_own = sa.select(sa.func.count()).where(messages.c.recipient == recipients.c.name)
    waiting = its_own.where(_WAITS).scalar_subquery().label("waiting")
    set_aside = its_own.where(_IS_SET_ASIDE).scalar_subquery().label("set_aside")
    query = sa.select(recipients, waiting, set_aside).order_by(recipients.c.name)
    return connection.execute(query).all()


def find_recipient(connection: sa.Connection, name: str) -> Row | None:
    return connection.execute(recipients.select().filter_by(name=name)).first()


def recipient(connection: sa.Connection, name: str) -> Row:
    if row := find_recipient(connection, name):
        return row
    raise NotFoundError(f"there is no recipient {name!r}; `fogsieve messages list` shows them all")


def named(name: str | None) -> sa.ColumnElement[bool]:
    """None stands for every recipient."""
    return sa.true() if name is None else recipients.c.name == name


def save_recipient(connection: sa.Connection, name: str, facts: Mapping[str, object]) -> None:
    row = insert(recipients).values(name=name, **facts)
    connection.execute(row.on_conflict_do_update(set_=facts))
    if _count(connection, recipients) > limits.RECIPIENTS:
        raise TooLargeError(f"a node may have at most {limits.RECIPIENTS} recipients")


def delete_recipient(connection: sa.Connection, name: str) -> None:
    """With its messages, and the rules that are for it alone."""
    connection.execute(recipients.delete().filter_by(name=recipient(connection, name).name))


def all_rules(connection: sa.Connection) -> Sequence[Row]:
    return connection.execute(rules.select().order_by(rules.c.id)).all()


def add_rule(
    connection: sa.Connection, facts: Mapping[str, Any], seen: int, episode: Sequence[object]
) -> Row:
    """The same rule again is not added, so a request may be repeated."""
    if facts["recipient"] is not None:
        recipient(connection, facts["recipient"])
    elif not _count(connection, recipients):
        raise ConflictError("there is nobody to tell: add a recipient first")
    region = regions.select().filter_by(camera=facts["camera"], name=facts["region"])
    if not connection.execute(region).first():
        raise NotFoundError("the region has just been renamed or removed")
    known = all_rules(connection)
    for rule in known:
        if all(getattr(rule, column) == value for column, value in facts.items()):
            return rule
    if len(known) >= limits.RULES:
        raise TooLargeError(f"a node may have at most {limits.RULES:,} rules")
    row = rules.insert().values(**facts, seen=seen, episode=episode)
    return connection.execute(row.returning(rules)).one()


def delete_rule(connection: sa.Connection, id: int) -> None:
    if not connection.execute(rules.delete().filter_by(id=id)).rowcount:
        raise NotFoundError(f"there is no rule {id}; `fogsieve messages list` shows them all")


def save_episode(connection: sa.Connection, rule: int, episode: Sequence[object]) -> None:
    connection.execute(rules.update().filter_by(id=rule).values(episode=episode))


def mark_seen(connection: sa.Connection, event: int) -> None:
    connection.execute(rules.update().where(rules.c.seen < event).values(seen=event))


def troubles(connection: sa.Connection) -> dict[str, dict[str, list[Any]]]:
    """Each camera's episodes, by kind. No camera's, while nobody wants to hear of them."""
    query = sa.select(cameras.c.name, camera_troubles.c.episodes).outerjoin(camera_troubles)
    rows = connection.execute(query.where(sa.exists().where(WANTS_PROBLEMS)))
    return {name: episodes or {} for name, episodes in rows}


def save_troubles(connection: sa.Connection, camera: str, episodes: Mapping[str, object]) -> None:
    row = insert(camera_troubles).values(camera=camera, episodes=episodes)
    connection.execute(row.on_conflict_do_update(set_={"episodes": episodes}))


def queue(
    connection: sa.Connection, to: sa.ColumnElement[bool], at: float, text: str, event: int | None
) -> None:
    """Past the limit, a recipient's oldest messages give way."""
    for name in connection.scalars(sa.select(recipients.c.name).where(to)).all():
        connection.execute(
            messages.insert().values(recipient=name, time=at, text=text, event=event)
        )
        its_own = sa.select(messages.c.id).filter_by(recipient=name).order_by(messages.c.id.desc())
        connection.execute(
            messages.delete().where(messages.c.id.in_(its_own.offset(limits.MESSAGES)))
        )


def awaited(connection: sa.Connection) -> set[str]:
    """The recipients that messages wait for."""
    return set(connection.scalars(sa.select(messages.c.recipient).where(_WAITS).distinct()))


def next_for(connection: sa.Connection, name: str) -> Row | None:
    """With the recipient's `url` and `pictures`."""
    query = sa.select(messages, recipients.c.url, recipients.c.pictures).join(recipients)
    return connection.execute(query.where(_WAITS, named(name)).order_by(messages.c.id)).first()


def settle(connection: sa.Connection, id: int, refusal: str | None) -> None:
    sent = None if refusal else time.time()
    connection.execute(messages.update().filter_by(id=id).values(sent=sent, refusal=refusal))


def last_messages(connection: sa.Connection, count: int) -> list[MessageRow]:
    """And all that are set aside. Oldest first."""
    last = sa.select(messages.c.id).order_by(messages.c.id.desc()).limit(count)
    query = messages.select().where(messages.c.id.in_(last) | _IS_SET_ASIDE).order_by(messages.c.id)
    return [cast(MessageRow, row._asdict()) for row in connection.execute(query)]


def resend(connection: sa.Connection, name: str) -> int:
    its_own = messages.update().filter_by(recipient=recipient(connection, name).name)
    return connection.execute(its_own.where(_IS_SET_ASIDE).values(refusal=None)).rowcount


def dismiss(connection: sa.Connection, name: str) -> int:
    its_own = messages.delete().filter_by(recipient=recipient(connection, name).name)
    return connection.execute(its_own.where(messages.c.sent.is_(None))).rowcount


def _count(connection: sa.Connection, table: sa.Table) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(table)).scalar_one()

"""Rounds: opening and closing them, and what their teachers may be told."""

import secrets
import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from fog_service.store.schema import groups, rounds
from fogsieve import limits

ROUND_SECONDS = 600  # the age at which a round closes although uploads go on

OPEN = rounds.c.rank.is_(None)
_OPEN_ROUND = rounds.select().where(OPEN, rounds.c.ticket == sa.bindparam("ticket"))
_RETIRE = (
    rounds.update()
    .where(rounds.c.ticket == sa.bindparam("reused"), rounds.c.ended)
    .values(ticket="")
)


def open_round(connection: sa.Connection, ticket: str) -> sa.Row[Any]:
    """The ticket's open round, begun now if it has none."""
    if found := connection.execute(_OPEN_ROUND, {"ticket": ticket}).first():
        return found
    now = time.time()
    begin = rounds.insert().values(id=secrets.randbits(63), ticket=ticket, opened=now, touched=now)
    return connection.execute(begin.returning(rounds)).one()


def open_images(connection: sa.Connection) -> int:
    query = sa.select(sa.func.total(groups.c.images)).join(rounds).where(OPEN)
    return int(connection.scalar(query) or 0)


def last_rank(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(rounds.c.rank))) or 0


def close(connection: sa.Connection, which: sa.ColumnElement[bool] = OPEN) -> list[str]:
    """Close those open rounds, oldest first, and return their tickets."""
    query = sa.select(rounds.c.number, rounds.c.ticket).where(OPEN, which).order_by("number")
    closing = connection.execute(query).all()
    for rank, row in enumerate(closing, last_rank(connection) + 1):
        connection.execute(rounds.update().where(rounds.c.number == row.number).values(rank=rank))
    return [row.ticket for row in closing]


def close_ticket(connection: sa.Connection, ticket: str) -> list[str]:
    return close(connection, rounds.c.ticket == ticket)


def end_ticket(connection: sa.Connection, ticket: str) -> list[str]:
    """Close it at its caller's word."""
    connection.execute(rounds.update().where(rounds.c.ticket == ticket).values(ended=True))
    return close_ticket(connection, ticket)


def reuse_ticket(connection: sa.Connection, ticket: str) -> None:
    """What is given under a ticket that its caller has closed is a lesson of its own."""
    connection.execute(_RETIRE, {"reused": ticket})


def not_of(ticket: str) -> sa.ColumnElement[bool]:
    return rounds.c.ticket != ticket


def ripe(idle_seconds: float) -> sa.ColumnElement[bool]:
    """Rounds that have waited or grown enough. A clock that was set back counts as a wait."""
    now = time.time()
    return (
        (sa.func.abs(now - rounds.c.touched) > idle_seconds)
        | (now - rounds.c.opened > ROUND_SECONDS)
        | (rounds.c.images >= limits.ROUND_IMAGES)
    )


def count_open(connection: sa.Connection, which: sa.ColumnElement[bool] = OPEN) -> int:
    return connection.execute(sa.select(sa.func.count()).where(OPEN, which)).scalar_one()


def newest_ticket(connection: sa.Connection) -> str | None:
    """That of the round which was closed last, unless only the server's ledger told of it."""
    query = sa.select(rounds.c.ticket).where(~OPEN).order_by(rounds.c.rank.desc()).limit(1)
    return connection.scalar(query) or None


def refusals(connection: sa.Connection) -> int:
    """How many of the newest rounds in a row the server has refused."""
    accepted = sa.select(rounds.c.rank).where(rounds.c.learned, rounds.c.refusal.is_(None))
    since = connection.scalar(accepted.order_by(rounds.c.rank.desc()).limit(1)) or 0
    refused = sa.select(sa.func.count()).where(rounds.c.rank > since, rounds.c.refusal.is_not(None))
    return connection.execute(refused).scalar_one()


def conclude(
    connection: sa.Connection,
    rank: int,
    head: int | None,
    regressions: Sequence[tuple[str, Collection[str]]],
) -> list[float]:
    """Mark the rounds up to `rank` as learned by that head, and return when they began.

    Each regression is a sentence, with the keys of the classes to blame. A round that taught one
    of those gets the sentence.
    """
    newly = (rounds.c.learned == sa.false()) & (rounds.c.rank + 0 <= rank)  # not by rank's index
    for sentence, keys in regressions:
        to_blame = sa.exists().where(groups.c.round == rounds.c.number, groups.c.key.in_(keys))
        connection.execute(rounds.update().where(newly, to_blame).values(regression=sentence))
    learn = rounds.update().where(newly).values(learned=True, head=head)
    concluded = connection.execute(learn.returning(rounds.c.opened, rounds.c.images))
    return [opened for opened, images in concluded if images]


@dataclass(frozen=True)
class Outcome:
    """How the rounds of some tickets stand, taken together."""

    rounds: int
    open: bool
    rank: int  # of the last one closed
    learned: bool
    refusal: str | None
    stored_as: list[int]
    moved_in: list[int]  # those of them that moved pictures
    moved: Counter[str]
    regressions: list[str]
    created: list[str]  # labels
    revived: list[str]


def outcome(connection: sa.Connection, tickets: Collection[str]) -> Outcome:
    theirs = rounds.c.ticket.in_(tickets)
    rows = connection.execute(rounds.select().where(theirs).order_by("number")).all()
    began = sa.select(groups.c.label, groups.c.revived).join(rounds).where(theirs, groups.c.created)
    classes = connection.execute(began.order_by(groups.c.key)).all()
    return Outcome(
        rounds=len(rows),
        open=any(row.rank is None for row in rows),
        rank=max((row.rank or 0 for row in rows), default=0),
        learned=all(row.learned for row in rows),
        refusal=next((row.refusal for row in rows if row.refusal), None),
        stored_as=[row.stored_as for row in rows if row.stored_as],
        moved_in=[row.stored_as for row in rows if row.stored_as and row.moved],
        moved=sum((Counter(row.moved) for row in rows), Counter[str]()),
        regressions=list(dict.fromkeys(row.regression for row in rows if row.regression)),
        created=[group.label for group in classes],
        revived=[group.label for group in classes if group.revived],
    )

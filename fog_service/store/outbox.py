"""Parcels wait here, in order, until the server has them or has refused them."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from fog_service.store.schema import groups, outbox, parcels
from fogsieve.link import chunks
from fogsieve.v1 import link_pb2 as pb

_REFUSED = parcels.c.refusal.is_not(None)


@dataclass(frozen=True)
class Waiting:
    id: bytes
    opened: float | None
    body: bytes


@dataclass(frozen=True)
class Backlog:
    depth: int
    oldest: float | None
    size: int


def append(connection: sa.Connection, parcel: pb.Parcel, opened: float | None) -> int:
    body = parcel.SerializeToString()
    create = parcels.insert().values(
        id=chunks.blob_id(body), round=parcel.round, created=time.time(), opened=opened, body=body
    )
    number: int = connection.execute(create.returning(parcels.c.number)).scalar_one()
    connection.execute(outbox.insert().values(parcel=number))
    return number


def first(connection: sa.Connection) -> Waiting | None:
    query = sa.select(parcels.c.id, parcels.c.opened, parcels.c.body).join(outbox)
    row = connection.execute(query.order_by(outbox.c.parcel).limit(1)).first()
    return Waiting(*row) if row else None


def backlog(connection: sa.Connection) -> Backlog:
    size = sa.func.coalesce(sa.func.sum(sa.func.length(parcels.c.body)), 0)
    query = sa.select(sa.func.count(), sa.func.min(parcels.c.created), size)
    waiting = parcels.c.number.in_(sa.select(outbox.c.parcel))
    return Backlog(*connection.execute(query.where(waiting)).one())


def settle(connection: sa.Connection, last: pb.Receipt) -> None:
    """Make the outbox all that follows the last parcel that the server has.

    That is also how a restored server gets its gaps filled. If the node does not know the parcel,
    everything goes again, and the server skips what it has.
    """
    query = sa.select(sa.func.min(parcels.c.number)).where(parcels.c.id == last.id)
    number = connection.scalar(query) or 0
    if last.refusal:
        this = parcels.c.number == number
        connection.execute(parcels.update().where(this).values(refusal=last.refusal))
    connection.execute(outbox.delete().where(outbox.c.parcel <= number))
    taught_again = ~sa.exists().where(groups.c.parcel == parcels.c.number)
    connection.execute(parcels.delete().where(_REFUSED, parcels.c.number < number, taught_again))
    later = sa.select(parcels.c.number).where(
        parcels.c.number > number, parcels.c.refusal.is_(None)
    )
    connection.execute(outbox.insert().prefix_with("OR IGNORE").from_select(["parcel"], later))


def refusals(connection: sa.Connection) -> int:
    """How many refused parcels are set aside."""
    return connection.scalar(sa.select(sa.func.count()).where(_REFUSED)) or 0


def latest_refusal(connection: sa.Connection) -> str | None:
    """Why the server refused part of the newest round, if it did."""
    newest = sa.select(groups.c.round).order_by(groups.c.number.desc()).limit(1).scalar_subquery()
    its_parcels = sa.select(groups.c.parcel).where(groups.c.round == newest)
    query = sa.select(sa.func.max(parcels.c.refusal)).where(parcels.c.number.in_(its_parcels))
    refusal: str | None = connection.scalar(query)
    return refusal


def withdraw(connection: sa.Connection, dropped: Sequence[int]) -> None:
    """Forget groups that the server has dropped, and say so in a parcel of empty revisions."""
    connection.execute(groups.delete().where(groups.c.id.in_(dropped)))
    # The round is random so that this parcel's id is unlike that of an earlier answer.
    parcel = pb.Parcel(round=secrets.randbits(63), groups=[pb.Group(id=each) for each in dropped])
    append(connection, parcel, opened=None)

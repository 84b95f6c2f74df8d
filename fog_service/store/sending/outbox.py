"""Parcels wait here, in order, until the server has them or has refused them."""

import secrets
import time
from dataclasses import dataclass

import sqlalchemy as sa

from fog_service.store import ledger
from fog_service.store.schema import groups, link, parcels, rounds
from fogsieve.link import chunks
from fogsieve.v1 import link_pb2 as pb


@dataclass(frozen=True)
class Waiting:
    id: bytes
    body: bytes


@dataclass(frozen=True)
class Backlog:
    depth: int
    oldest: float | None
    size: int


@dataclass(frozen=True)
class Position:
    waiting: range  # the numbers of the parcels in the outbox
    change: int  # the server's, when it took the last one that has left


def append(connection: sa.Connection, parcel: pb.Parcel) -> int:
    parcel.nonce = secrets.randbits(32)
    body = parcel.SerializeToString()
    create = parcels.insert().values(id=chunks.blob_id(body), created=time.time(), body=body)
    number: int = connection.execute(create.returning(parcels.c.number)).scalar_one()
    return number


def first(connection: sa.Connection) -> Waiting | None:
    query = sa.select(parcels.c.id, parcels.c.body).order_by(parcels.c.number).limit(1)
    row = connection.execute(query).first()
    return Waiting(*row) if row else None


def backlog(connection: sa.Connection) -> Backlog:
    size = sa.func.coalesce(sa.func.sum(sa.func.length(parcels.c.body)), 0)
    query = sa.select(sa.func.count(), sa.func.min(parcels.c.created), size)
    return Backlog(*connection.execute(query).one())


def position(connection: sa.Connection) -> Position:
    oldest, newest = (
        connection.scalar(sa.select(end(parcels.c.number))) for end in (sa.func.min, sa.func.max)
    )
    last = _last(connection)
    return Position(range(oldest, newest + 1) if oldest else range(0), last.change if last else 0)


def resume(connection: sa.Connection, last: pb.Receipt) -> bool:
    """Carry on after the last parcel that the server has, if that is where the two left off."""
    settle(connection, last)  # its receipt may have been lost
    agreed = _last(connection)
    return agreed is not None and agreed.id == last.id


def settle(connection: sa.Connection, receipt: pb.Receipt) -> None:
    """Take the first parcel out, and note what the server said of it, unless that is done."""
    row = connection.execute(parcels.select().order_by(parcels.c.number).limit(1)).first()
    if row is None or row.id != receipt.id:
        return
    parcel = pb.Parcel.FromString(row.body)
    its_round = rounds.update().where(rounds.c.id == parcel.round)
    if receipt.refusal:
        # What the server refused is not learned, so giving it again must be no duplicate.
        ledger.take_back(connection, [new.id for new in parcel.groups if new.roster], pb.DROPPED)
        connection.execute(its_round.values(refusal=receipt.refusal))
    elif receipt.round:
        connection.execute(its_round.values(stored_as=receipt.round))
    for column, places in (("created", receipt.created), ("revived", receipt.revived)):
        if ids := [parcel.groups[place].id for place in places]:
            connection.execute(groups.update().where(groups.c.id.in_(ids)).values({column: True}))
    connection.execute(parcels.delete().where(parcels.c.number == row.number))
    agree(connection, receipt)


def agree(connection: sa.Connection, last: pb.Receipt) -> None:
    kept = pb.Receipt(id=last.id, change=last.change)
    connection.execute(link.update().values(last=kept.SerializeToString()))


def _last(connection: sa.Connection) -> pb.Receipt | None:
    stored = connection.scalar(sa.select(link.c.last))
    return None if stored is None else pb.Receipt.FromString(stored)

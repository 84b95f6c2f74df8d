"""The fleet's nodes: who may connect, and what each last reported."""

import hashlib
import hmac
import secrets
import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from fogsieve import labels
from fogsieve.addresses import split_address
from fogsieve.errors import NotFoundError, UnauthorizedError
from fogsieve.link import counters, quality
from fogsieve.link.counters import Readings
from fogsieve.link.tokens import JoinToken, to_token
from fogsieve.v1 import link_pb2 as pb
from server_service.store.founding import Store
from server_service.store.marks import count_order
from server_service.store.schema import disks, nodes


@dataclass(frozen=True)
class FleetNode:
    id: int
    name: str
    online: bool
    revoked: bool
    last_seen: float | None
    readings: Readings
    scores: quality.Scores


def _hashed(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()  # 256 random bits need no salt or stretching


def invite(store: Store, name: str, address: str) -> str:
    """A join token. A known node keeps its data, and its old secret until it uses the new one."""
    split_address(address)
    name, secret = labels.clean(name), secrets.token_bytes(32)
    with store.db.write() as connection:
        again = nodes.update().where(nodes.c.name == name).values(invited=_hashed(secret))
        if not connection.execute(again).rowcount:
            connection.execute(nodes.insert().values(name=name, invited=_hashed(secret)))
    return to_token(JoinToken(address, store.certificate, secret, store.terms))


def revoke(connection: sa.Connection, node: int) -> None:
    forget = nodes.update().where(nodes.c.id == node).values(secret=None, invited=None)
    if not connection.execute(forget).rowcount:
        raise NotFoundError(f"there is no node with id {node}")
    count_order(connection)


def identify(connection: sa.Connection, secret: bytes) -> sa.Row[Any]:
    hashed = _hashed(secret)
    query = nodes.select().where((nodes.c.secret == hashed) | (nodes.c.invited == hashed))
    for node in connection.execute(query):
        if any(hmac.compare_digest(hashed, known or b"") for known in (node.secret, node.invited)):
            return node
    raise UnauthorizedError(
        "the server does not know this node's secret, or has revoked it:"
        " run `fogsieve invite NAME` there, and start the node with the new token"
    )


def admit(connection: sa.Connection, hello: pb.Hello, session: int) -> sa.Row[Any]:
    node = identify(connection, hello.secret)
    values: dict[str, Any] = {"session": session, "disk": hello.disk, **_seen(hello)}
    if node.secret != _hashed(hello.secret):
        values |= {"secret": node.invited, "invited": None}
        if node.secret:
            count_order(connection)  # whoever still streams with the old secret is turned out
    connection.execute(nodes.update().where(nodes.c.id == node.id), values)
    connection.execute(disks.delete().where(disks.c.id == hello.disk, disks.c.node != node.id))
    if connection.scalar(sa.select(disks.c.id).where(disks.c.id == hello.disk)) is None:
        connection.execute(disks.insert().values(id=hello.disk, node=node.id, readings={}))
    return node


def record(
    connection: sa.Connection, node: int, hello: pb.Hello, counts: dict[str, int], report: pb.Report
) -> None:
    values: dict[str, Any] = _seen(hello)
    if report.HasField("quality"):
        values["quality"] = asdict(quality.from_proto(report.quality))
    connection.execute(nodes.update().where(nodes.c.id == node), values)
    connection.execute(disks.update().where(disks.c.id == hello.disk).values(readings=counts))


def leave(connection: sa.Connection, node: int, session: int) -> None:
    this = (nodes.c.id == node) & (nodes.c.session == session)
    connection.execute(nodes.update().where(this).values(online_until=0))


def patience(hello: pb.Hello) -> float:
    """Seconds of silence after which a node is taken to be gone."""
    return 1.25 * hello.report_every + 30


def _seen(hello: pb.Hello) -> dict[str, float]:
    now = time.time()
    return {"last_seen": now, "online_until": now + patience(hello)}


def listing(connection: sa.Connection) -> list[FleetNode]:
    now = time.time()
    by_node = defaultdict(list)
    for disk in connection.execute(disks.select()):
        by_node[disk.node].append(disk)
    fleet = []
    for node in connection.execute(nodes.select().order_by(nodes.c.id)):
        counts = Readings()
        for disk in by_node[node.id]:
            outdated = () if disk.id == node.disk else counters.GAUGES
            counts.update({name: n for name, n in disk.readings.items() if name not in outdated})
        if counts["outbox.depth"]:
            counts["outbox.age"] += int(now - node.last_seen)
        fleet.append(
            FleetNode(
                node.id,
                node.name,
                online=node.online_until > now,
                revoked=not (node.secret or node.invited),
                last_seen=node.last_seen,
                readings=counts,
                scores=quality.Scores(**node.quality or {}),
            )
        )
    return fleet

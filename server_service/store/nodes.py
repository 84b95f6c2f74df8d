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
from fogsieve.replies import SiteRegion
from fogsieve.v1 import link_pb2 as pb
from server_service.store.founding import Store
from server_service.store.marks import count_order, marks
from server_service.store.schema import disks, nodes

CLONE_SECONDS = 2 * 3600  # a clone that was turned away dials again within an hour


class SupersededError(Exception):
    """The stream is no longer its node's, and is to end without a word."""


@dataclass(frozen=True)
class FleetNode:
    id: int
    name: str
    online: bool
    revoked: bool
    last_seen: float | None
    readings: Readings
    scores: quality.Scores
    regions: list[SiteRegion] | None
    problem: str | None  # what its operator must do something about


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
        return to_token(
            JoinToken(address, store.certificate, secret, store.terms_now(connection), name)
        )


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
    """Make this the node's one stream. Whoever has another is turned out."""
    node = identify(connection, hello.secret)
    values: dict[str, Any] = {"session": session, "run": hello.run, "disk": hello.disk}
    values |= {"roll_call": False, "outdated": False, **_seen(hello)}
    if node.secret != _hashed(hello.secret):
        values |= {"secret": node.invited, "invited": None}
    if node.online_until > time.time() and node.run != hello.run:
        count_order(connection)
    connection.execute(nodes.update().where(nodes.c.id == node.id), values)
    has_own_name = (nodes.c.clone_disk == hello.disk) & (nodes.c.id != node.id)
    connection.execute(nodes.update().where(has_own_name).values(clone_seen=None, clone_disk=None))
    if connection.scalar(sa.select(disks.c.id).where(_its_disk(node.id, hello))) is None:
        connection.execute(disks.insert().values(id=hello.disk, node=node.id, readings={}))
    return node


def call_roll(connection: sa.Connection, hello: pb.Hello) -> bool:
    """If another process seems to be online with this secret, have it speak up, and say so."""
    node = identify(connection, hello.secret)
    same_secret = node.secret == _hashed(hello.secret)
    if not (same_secret and node.online_until > time.time() and node.run not in (None, hello.run)):
        return False
    connection.execute(nodes.update().where(nodes.c.id == node.id).values(roll_call=True))
    count_order(connection)
    return True


def note_clone(connection: sa.Connection, hello: pb.Hello) -> str:
    """Returns what to tell it."""
    node = identify(connection, hello.secret)
    seen = {"clone_seen": time.time(), "clone_disk": hello.disk}
    connection.execute(nodes.update().where(nodes.c.id == node.id), seen)
    return (
        f"another node is connected as {node.name!r}, so this one is a clone of its folder or has"
        " its token. Nothing is lost: run `fogsieve invite NEW-NAME` on the server, and start this"
        " node with --join and that token"
    )


def note_outdated(connection: sa.Connection, hello: pb.Hello) -> str:
    """Returns what to tell it."""
    node = identify(connection, hello.secret)
    connection.execute(nodes.update().where(nodes.c.id == node.id).values(outdated=True))
    return (
        f"the node {node.name!r} is too old for this server and needs upgrading; until then it"
        " predicts, and keeps what it is taught"
    )


def require_session(connection: sa.Connection, node: int, session: int) -> str:
    """The node's name, if this is still its stream."""
    query = sa.select(nodes.c.name).where(nodes.c.id == node, nodes.c.session == session)
    if (name := connection.scalar(query)) is None:
        raise SupersededError
    return str(name)


def keep_receipt(connection: sa.Connection, node: int, receipt: pb.Receipt) -> None:
    update = nodes.update().where(nodes.c.id == node)
    connection.execute(update.values(receipt=receipt.SerializeToString()))


def call_for_ledger(connection: sa.Connection, node: int) -> None:
    """End the node's stream. Its next Welcome names a parcel that it cannot know."""
    keep_receipt(
        connection, node, pb.Receipt(id=secrets.token_bytes(8), change=marks(connection).change)
    )
    connection.execute(
        nodes.update().where(nodes.c.id == node).values(session=None, online_until=0)
    )
    count_order(connection)


def record(
    connection: sa.Connection, node: int, hello: pb.Hello, counts: dict[str, int], report: pb.Report
) -> None:
    values: dict[str, Any] = _seen(hello)
    if report.HasField("fetching"):
        fetching = report.fetching
        values["fetching"] = (
            {"percent": fetching.percent, "error": fetching.error} if fetching.lacks else None
        )
    if report.HasField("holdings"):
        held = report.holdings
        values["census"] = None
        values["holdings"] = {
            "fingerprint": held.fingerprint,
            "has_export": held.has_export,
            "work": held.work,
            "lacking": dict(held.lacking),
        }
    if report.present:
        values["roll_call"] = False
    if report.HasField("quality"):
        values["quality"] = asdict(quality.from_proto(report.quality))
    connection.execute(nodes.update().where(nodes.c.id == node), values)
    connection.execute(disks.update().where(_its_disk(node, hello)).values(readings=counts))


def keep_regions(connection: sa.Connection, node: int, regions: list[SiteRegion] | None) -> None:
    connection.execute(nodes.update().where(nodes.c.id == node).values(regions=regions))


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
                regions=node.regions,
                problem=_problem(node),
            )
        )
    return fleet


def _its_disk(node: int, hello: pb.Hello) -> sa.ColumnElement[bool]:
    return (disks.c.id == hello.disk) & (disks.c.node == node)


def _problem(node: sa.Row[Any]) -> str | None:
    if not (node.secret or node.invited):
        return None
    if node.outdated:
        return "it is too old for this server and needs upgrading; until then it queues its rounds"
    if (node.clone_seen or 0) > time.time() - CLONE_SECONDS:
        return (
            "a clone of it, with a copy of its folder or its token, was turned away and queues its"
            " rounds; give that one a name of its own with `fogsieve invite NEW-NAME` and --join"
        )
    return None

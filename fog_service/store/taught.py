"""The pictures that a node has taught: counting and listing them."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from fog_service.store.catalogue import Row
from fog_service.store.schema import copies, groups, images
from fogsieve.errors import NotFoundError
from fogsieve.v1 import link_pb2 as pb

_LIVE = groups.c.fate == pb.LIVE


def from_id(id: str) -> bytes:
    """A picture's public id is its hash in hex. Any other text gives b"", which no picture has."""
    return bytes.fromhex(id) if re.fullmatch("(?:[0-9a-f]{2}){1,32}", id) else b""


def counts(connection: sa.Connection) -> Counter[str]:
    """This node's pictures, with or without a copy, by a label that they were taught under."""
    query = sa.select(sa.func.min(groups.c.label), sa.func.sum(groups.c.images))
    query = query.where(_LIVE, groups.c.images > 0)
    return Counter(dict(connection.execute(query.group_by(groups.c.key)).all()))


def listing(
    connection: sa.Connection, keys: Collection[str] | None, before: int | None, limit: int
) -> Sequence[Row]:
    """Those with a copy, newest first: of these classes or all, and numbered below `before`."""
    query = sa.select(images.c.number, images.c.hash, images.c.name, groups.c.label)
    query = query.select_from(images.join(groups).join(copies)).where(_LIVE)
    if keys is not None:
        query = query.where(groups.c.key.in_(keys))
    if before is not None:
        query = query.where(images.c.number < before)
    return connection.execute(query.order_by(images.c.number.desc()).limit(limit)).all()


def require(connection: sa.Connection, hashes: Collection[bytes]) -> None:
    """Every one of these pictures must have a label."""
    query = sa.select(images.c.hash).join(groups).where(_LIVE, images.c.hash.in_(hashes))
    for hash in set(hashes).difference(connection.scalars(query)):
        raise NotFoundError(f"the node has no taught picture {hash.hex()}")


def undeleted(connection: sa.Connection, keys: Collection[str]) -> set[str]:
    """Those of these classes that were taught here, and of whose deletion the node has not heard.

    A head that lacks one of them is of a restored server, or its rounds were dropped.
    """
    query = sa.select(groups.c.key, groups.c.fate).where(groups.c.key.in_(keys))
    last_fates = dict(
        connection.execute(query.order_by(groups.c.fate != pb.DROPPED, "number")).all()
    )
    return {key for key, fate in last_fates.items() if fate in (pb.LIVE, pb.DROPPED)}

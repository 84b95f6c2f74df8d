"""Taking a parcel into the store: whole, and once, however often it is sent."""

import time
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa
from google.protobuf.message import DecodeError

from fogsieve import limits
from fogsieve.coding import parcels
from fogsieve.errors import ConflictError, InvalidError, TooLargeError
from fogsieve.feature_space import FeatureSpace
from fogsieve.link import chunks, messages
from fogsieve.v1 import link_pb2 as pb
from server_service.store import classes, schema
from server_service.store.founding import Store
from server_service.store.marks import count_change, marks
from server_service.store.rounds import EMPTY
from server_service.store.schema import groups, nodes, pieces, rounds

# Faults of the parcel itself. Anything else is the server's, and the node must send it again.
REFUSALS = (InvalidError, TooLargeError, ConflictError)


def receive(store: Store, node: int, blob: bytes) -> pb.Receipt:
    identity = chunks.blob_id(blob)
    try:
        parcel, retained = unpack(blob)
        with store.db.announce() as connection:
            if retained:
                _require_space(connection, store, messages.space_from_proto(parcel.space))
            _store(connection, node, parcel, retained)
            return _acknowledge(connection, node, identity, refusal=None)
    except REFUSALS as error:
        with store.db.write() as connection:
            return _acknowledge(connection, node, identity, refusal=str(error))


def unpack(blob: bytes) -> tuple[pb.Parcel, dict[int, parcels.Retained]]:
    """The parcel, and the decoded vectors by group."""
    try:
        parcel = pb.Parcel.FromString(blob)
    except DecodeError:
        raise InvalidError("the parcel is malformed") from None
    if len({group.id for group in parcel.groups}) != len(parcel.groups):
        raise InvalidError("the parcel holds a group twice")
    filled = [group for group in parcel.groups if group.images]
    images = [group.images for group in filled]
    if sum(images) > limits.PARCEL_IMAGES or max(images, default=0) > limits.GROUP_IMAGES:
        raise TooLargeError(
            f"a parcel may stand for {limits.PARCEL_IMAGES:,} images,"
            f" and a group for {limits.GROUP_IMAGES:,}"
        )
    if not filled:
        return parcel, {}
    space = parcel.space
    if (
        not 0 < space.cells <= space.dimensions <= limits.DIMENSIONS
        or space.dimensions % space.cells
    ):
        raise InvalidError(f"a feature space cannot have {space.dimensions} dimensions")
    decoded = parcels.decode(parcel.payload, images, space.dimensions)
    return parcel, {group.id: retained for group, retained in zip(filled, decoded, strict=True)}


def _require_space(connection: sa.Connection, store: Store, space: FeatureSpace) -> None:
    if fixed := marks(connection).space:
        fixed.require(space)
    elif space.backbone == store.terms.backbone:
        connection.execute(schema.store.update().values(space=asdict(space)))
    else:
        raise ConflictError(f"feature space {space} is not the server's {store.terms.backbone}")


def _store(
    connection: sa.Connection, node: int, parcel: pb.Parcel, retained: dict[int, parcels.Retained]
) -> None:
    change = marks(connection).change + 1
    round_id = None
    added = corrected = False
    for group in parcel.groups:
        this = groups.c.id == group.id
        query = sa.select(groups.c.node, groups.c.revision, groups.c.images).where(this)
        old = connection.execute(query).first()
        if old and old.node != node:
            continue  # already counted under another name, and not this node's to change
        if old and group.images and (not old.images or old.revision >= group.revision):
            continue
        values: dict[str, Any] = {**EMPTY, "untold": False, "revision": group.revision}
        if group.images:
            round_id = round_id or _round(connection, node, parcel.round)
            values |= {
                "class_id": classes.find_or_create(connection, group.label),
                "round": round_id,
                "images": group.images,
                "vectors": len(retained[group.id].vectors),
                "data": retained[group.id].to_bytes(),
            }
        if old:
            connection.execute(groups.update().where(this), values)
            corrected |= old.images > 0
        else:
            connection.execute(
                groups.insert(), values | {"id": group.id, "node": node, "change": change}
            )
            added |= group.images > 0
    if corrected:
        classes.remove_empty(connection)
        count_change(connection, "forced")
    elif added:
        count_change(connection)
    if not parcel.more:
        connection.execute(schema.store.update().values(wanted=schema.store.c.change))


def _round(connection: sa.Connection, node: int, token: int) -> int:
    query = sa.select(rounds.c.id).where(rounds.c.node == node, rounds.c.token == token)
    create = rounds.insert().values(node=node, token=token, received=time.time())
    found: int = connection.scalar(query) or connection.scalar(create.returning(rounds.c.id))
    return found


def _acknowledge(
    connection: sa.Connection, node: int, parcel: bytes, refusal: str | None
) -> pb.Receipt:
    change = marks(connection).change
    last = {"parcel": parcel, "change": change, "refusal": refusal}
    connection.execute(nodes.update().where(nodes.c.id == node), last)
    connection.execute(pieces.delete().where(pieces.c.node == node))
    return pb.Receipt(id=parcel, change=change, refusal=refusal or "")


def save_piece(
    connection: sa.Connection, node: int, parcel: bytes, start: int, data: bytes
) -> None:
    """Keep part of a parcel, so that a broken link resumes on any replica."""
    outdated = (pieces.c.parcel != parcel) | (pieces.c.start >= start)
    connection.execute(pieces.delete().where(pieces.c.node == node, outdated))
    connection.execute(pieces.insert().values(node=node, parcel=parcel, start=start, data=data))


def load_pieces(connection: sa.Connection, node: int) -> chunks.Assembler:
    arrived = chunks.Assembler()
    query = pieces.select().where(pieces.c.node == node).order_by(pieces.c.start)
    for piece in connection.execute(query):
        # A dying stream and its successor may both have saved the same stretch.
        if piece.start <= len(arrived.data):
            arrived.id = piece.parcel
            arrived.data[piece.start :] = piece.data
    return arrived

"""Taking a parcel into the store: whole, and once, however often it is sent."""

from typing import Any, NamedTuple

import sqlalchemy as sa
from google.protobuf.message import DecodeError

from fogsieve import limits
from fogsieve.coding import parcels
from fogsieve.coding.directions import Directions, UnknownDirectionsError
from fogsieve.errors import ConflictError, InvalidError, TooLargeError
from fogsieve.link import chunks, messages
from fogsieve.link.messages import FINGERPRINT_BYTES
from fogsieve.v1 import link_pb2 as pb
from server_service.store import nodes, schema, spaces
from server_service.store.founding import Store
from server_service.store.lessons import classes, directions, ledger, rounds
from server_service.store.marks import count_change, marks
from server_service.store.schema import covers, groups, pieces, summaries

# Faults of the parcel itself. Anything else is the server's, and the node must send it again.
REFUSALS = (InvalidError, TooLargeError, ConflictError)


class Unpacked(NamedTuple):
    parcel: pb.Parcel
    retained: dict[int, parcels.Retained]  # by group
    directions: Directions | None  # the node's, from now on; None if they stay as they were


def receive(store: Store, node: int, session: int, blob: bytes) -> pb.Receipt:
    receipt = pb.Receipt(id=chunks.blob_id(blob))
    with store.db.read() as connection:
        known = directions.of_node(connection, node)
    try:
        parcel, retained, extended = unpack(blob, known)
        with store.db.announce() as connection:
            name = nodes.require_session(connection, node, session)
            space = None
            if parcel.HasField("space"):
                space = spaces.admit(connection, messages.space_from_proto(parcel.space))
            intake = _Intake(connection, node, name, parcel, space)
            receipt.MergeFrom(intake.store(retained))
            if extended:
                directions.keep(connection, node, extended)
            _acknowledge(connection, node, receipt)
            if intake.met_foreign:
                nodes.call_for_ledger(connection, node)
    except UnknownDirectionsError:
        # It builds on a parcel that was refused, say. Comparing ledgers has it packed again.
        with store.db.announce() as connection:
            nodes.require_session(connection, node, session)
            nodes.call_for_ledger(connection, node)
        raise nodes.SupersededError from None
    except REFUSALS as error:
        receipt = pb.Receipt(id=receipt.id, refusal=str(error))
        with store.db.write() as connection:
            nodes.require_session(connection, node, session)
            _acknowledge(connection, node, receipt)
    return receipt


def unpack(blob: bytes, known: Directions | None = None) -> Unpacked:
    """`known` has the directions that the parcel's node sent before."""
    try:
        parcel = pb.Parcel.FromString(blob)
    except DecodeError:
        raise InvalidError("the parcel is malformed") from None
    if len({group.id for group in parcel.groups}) != len(parcel.groups):
        raise InvalidError("the parcel holds a group twice")
    if len(parcel.groups) > limits.PARCEL_IMAGES:
        raise TooLargeError(f"a parcel may have {limits.PARCEL_IMAGES:,} groups")
    for group in parcel.groups:
        _check(group)
    filled = [group for group in parcel.groups if group.images]
    images = [group.images for group in filled]
    if sum(images) > limits.PARCEL_IMAGES or max(images, default=0) > limits.GROUP_IMAGES:
        raise TooLargeError(
            f"a parcel may stand for {limits.PARCEL_IMAGES:,} images,"
            f" and a group for {limits.GROUP_IMAGES:,}"
        )
    if not (filled or parcel.HasField("space")):
        return Unpacked(parcel, {}, None)
    space = parcel.space
    if (
        not 0 < space.cells <= space.dimensions <= limits.DIMENSIONS
        or space.dimensions % space.cells
    ):
        raise InvalidError(f"a feature space cannot have {space.dimensions} dimensions")
    if not filled:
        return Unpacked(parcel, {}, None)
    decoded, extended = parcels.decode(parcel.payload, images, space.dimensions, known)
    return Unpacked(parcel, dict(zip((g.id for g in filled), decoded, strict=True)), extended)


def _check(group: pb.Group) -> None:
    size, rest = divmod(len(group.roster), FINGERPRINT_BYTES)
    if size > limits.GROUP_IMAGES:
        raise TooLargeError(f"a group may have {limits.GROUP_IMAGES:,} images")
    if (
        rest
        or group.missing > limits.GROUP_IMAGES
        or group.revision >= 2**63
        or group.fate not in (pb.LIVE, pb.DELETED, pb.DROPPED)
    ):
        raise InvalidError("a group is malformed")
    if group.fate == pb.LIVE and not (
        group.label.strip() if size else group.images or group.missing
    ):
        raise InvalidError("a group has no vectors, or no label")


class _Intake:
    """One parcel's way into the store, within one transaction."""

    def __init__(
        self, connection: sa.Connection, node: int, name: str, parcel: pb.Parcel, space: str | None
    ) -> None:
        """`space` is the fingerprint to keep its vectors under; None discards them."""
        self._connection, self._node, self._name, self._parcel = connection, node, name, parcel
        now = marks(connection)
        self._space, self._is_active = space, space == now.fingerprint
        self._change = now.change + 1
        self._receipt = pb.Receipt()
        self._edited: set[int] = set()  # groups whose pictures or vectors have changed
        self._added = False
        self.met_foreign = False  # a group that another node has sent, as when this one is a clone

    def store(self, retained: dict[int, parcels.Retained]) -> pb.Receipt:
        connection, sent = self._connection, self._parcel.groups
        query = sa.select(groups.c.id, groups.c.node, groups.c.fate, groups.c.revision)
        rows = connection.execute(query.where(groups.c.id.in_([group.id for group in sent])))
        stored = {row.id: row for row in rows}
        for place, group in enumerate(sent):
            if (old := stored.get(group.id)) is None:
                self._add(place, group, retained.get(group.id))
            elif old.node != self._node:
                self.met_foreign |= group.fate == pb.LIVE
            elif group.fate == old.fate == pb.LIVE:
                self._revise(group, old.revision, retained.get(group.id))
        for fate in (pb.DELETED, pb.DROPPED):
            if ids := [group.id for group in sent if group.fate == fate]:
                self._confirm(ids, fate)

        if self._edited:
            classes.recount(connection, ledger.count_covers(connection, self._edited))
            count_change(connection, "forced")
        elif self._added:
            count_change(connection)
        if not self._parcel.more:
            connection.execute(schema.store.update().values(wanted=schema.store.c.change))
        return self._receipt

    def _add(self, place: int, group: pb.Group, retained: parcels.Retained | None) -> None:
        if group.fate == pb.LIVE and not group.roster:
            return  # a revision of a group that was refused
        size = len(group.roster) // FINGERPRINT_BYTES
        row: dict[str, Any] = {"id": group.id, "node": self._node, "fate": group.fate}
        row |= {"revision": messages.digest_of(group.roster), "change": self._change}
        if size:
            self._receipt.round = self._receipt.round or rounds.find_or_add(
                self._connection, self._node, self._parcel.round
            )
            row |= {"round": self._receipt.round, "size": size, "roster": group.roster}
            self._added = True
        if group.fate == pb.LIVE:
            row |= {"class_id": self._class_of(place, group), "images": size}
            vectors = len(retained.vectors) if retained and self._is_active else 0
            classes.grow(self._connection, row["class_id"], size, vectors)
            if self._connection.scalar(sa.exists().where(covers.c.earlier == group.id).select()):
                self._edited.add(group.id)
        self._connection.execute(groups.insert(), row)
        if group.fate == pb.LIVE:
            self._summarise(group, retained)
        self._edited |= ledger.add_covers(self._connection, group)

    def _class_of(self, place: int, group: pb.Group) -> int:
        class_id, begun = classes.find_or_begin(self._connection, group.label)
        if begun:
            self._receipt.created.append(place)
            taught = None if group.known else self._parcel.opened
            if classes.note_revival(self._connection, class_id, self._name, taught):
                self._receipt.revived.append(place)
        return class_id

    def _revise(self, group: pb.Group, revision: int, retained: parcels.Retained | None) -> None:
        if group.roster and (new := messages.digest_of(group.roster)) != revision:
            # The first release sent no rosters, and took corrected pictures out of their groups.
            size = len(group.roster) // FINGERPRINT_BYTES
            values = {"revision": new, "roster": group.roster, "size": size}
            self._connection.execute(groups.update().where(groups.c.id == group.id), values)
            self._edited |= {group.id} | ledger.add_covers(self._connection, group)
        if self._summarise(group, retained) and self._is_active:
            self._edited.add(group.id)

    def _summarise(self, group: pb.Group, retained: parcels.Retained | None) -> bool:
        """Keep the group's vectors, or that there are none. Returns whether they are new."""
        if self._space is None or not (retained or group.missing):
            return False
        if group.missing:
            spaces.note_loss(self._connection, self._node)
        this = (summaries.c.group_id == group.id) & (summaries.c.space == self._space)
        old = self._connection.scalar(sa.select(summaries.c.revision).where(this))
        values: dict[str, Any] = {"revision": group.revision, "missing": group.missing}
        if retained:
            values |= {"vectors": len(retained.vectors), "data": retained.to_bytes()}
        if old is None:
            key = {"group_id": group.id, "space": self._space, "vectors": 0}
            self._connection.execute(summaries.insert(), key | values)
        else:
            self._connection.execute(summaries.update().where(this), values)
        return retained is not None and group.revision != old

    def _confirm(self, ids: list[int], fate: int) -> None:
        """The node has heard of these fates. If the store has not, it was restored."""
        its_own = groups.c.id.in_(ids) & (groups.c.node == self._node)
        ledger.take_back(self._connection, its_own, fate)
        told = groups.update().where(its_own, groups.c.fate == fate).values(untold=False)
        self._connection.execute(told)
        if not self._parcel.round:  # it is news of fates alone, at which the node forgot them too
            directions.forget(self._connection, self._node)


def _acknowledge(connection: sa.Connection, node: int, receipt: pb.Receipt) -> None:
    receipt.change = marks(connection).change
    nodes.keep_receipt(connection, node, receipt)
    connection.execute(pieces.delete().where(pieces.c.node == node))

"""Backbones as ONNX files in the store, from which any replica serves the nodes that lack one."""

import hashlib
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import sqlalchemy as sa

from fogsieve.errors import FogsieveError
from fogsieve.feature_space import DEFAULT_BACKBONE, FeatureSpace
from fogsieve.link import messages
from fogsieve.service.database import Database
from fogsieve.v1 import link_pb2 as pb
from server_service.store import spaces
from server_service.store.schema import export_blocks, exports

log = logging.getLogger(__name__)

BLOCK_BYTES = 256 * 1024
LARGEST_PIECE = 4 * BLOCK_BYTES


class Export(Protocol):
    @property
    def space(self) -> FeatureSpace: ...
    @property
    def onnx(self) -> Path: ...
    @property
    def side(self) -> int: ...


class Exports:
    """`make` exports a backbone by its name. That code is the node's; the command supplies it."""

    def __init__(self, db: Database, make: Callable[[str], Export]) -> None:
        self._db, self._make = db, make
        self._making = threading.Lock()
        self._errors: dict[str, str] = {}

    def prepare(self, backbone: str) -> pb.Piece:
        """The header of the backbone's export, which is made and stored first if need be."""
        with self._making:
            try:
                export = self._make(backbone)
            except FogsieveError:
                # Its folder or the model hub may be gone since it was stored.
                with self._db.read() as connection:
                    if header := _header(connection, messages.unfixed(backbone)):
                        return header
                raise
            with self._db.write() as connection:
                return _header(connection, export.space) or _store(connection, export)

    def piece(self, want: pb.Want) -> pb.Piece:
        """Never waits for an export: that is begun, and the node asks again."""
        with self._db.read() as connection:
            fleet = spaces.current(connection)
            # Counting regions use the default network, whatever the fleet's backbone is.
            served = fleet.active, fleet.next, messages.unfixed(DEFAULT_BACKBONE)
            named = (each for each in served if each and each.backbone == want.backbone)
            if (space := next(named, None)) is None:
                return pb.Piece(error=f"the fleet does not use the backbone {want.backbone}")
            if piece := _header(connection, space):
                piece.data = _read(connection, piece.space.fingerprint, want)
                return piece
        if error := self._errors.pop(space.backbone, None):
            return pb.Piece(error=error)
        if not self._making.locked():
            threading.Thread(target=self._prepare_for_nodes, args=[space], daemon=True).start()
        return pb.Piece()

    def _prepare_for_nodes(self, space: FeatureSpace) -> None:
        log.info("exporting %s for a node that lacks it", space.backbone)
        try:
            made = messages.space_from_proto(self.prepare(space.backbone).space)
            if space.fingerprint:
                space.require(made)
        except FogsieveError as error:
            log.error("%s", error)
            self._errors[space.backbone] = f"the server cannot supply it: {error}"


def _header(connection: sa.Connection, space: FeatureSpace) -> pb.Piece | None:
    this = (
        exports.c.fingerprint == space.fingerprint
        if space.fingerprint
        else exports.c.backbone == space.backbone
    )
    stored = connection.scalar(sa.select(exports.c.header).where(this))
    if stored is None:
        return None
    header = pb.Piece.FromString(stored)
    header.space.backbone = space.backbone  # the same weights may go by other names
    return header


def _store(connection: sa.Connection, export: Export) -> pb.Piece:
    space = export.space
    with export.onnx.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
        header = pb.Piece(
            space=messages.space_to_proto(space), side=export.side, size=file.tell(), digest=digest
        )
        row = {"fingerprint": space.fingerprint, "backbone": space.backbone}
        connection.execute(exports.insert(), row | {"header": header.SerializeToString()})
        file.seek(0)
        for start in range(0, header.size, BLOCK_BYTES):
            block = {
                "fingerprint": space.fingerprint,
                "start": start,
                "data": file.read(BLOCK_BYTES),
            }
            connection.execute(export_blocks.insert(), block)
    return header


def _read(connection: sa.Connection, fingerprint: str, want: pb.Want) -> bytes:
    offset, length = min(want.offset, 2**62), min(want.length, LARGEST_PIECE)
    skipped = offset % BLOCK_BYTES
    query = sa.select(export_blocks.c.data).where(
        export_blocks.c.fingerprint == fingerprint,
        export_blocks.c.start.between(offset - skipped, offset + length - 1),
    )
    return b"".join(connection.scalars(query.order_by("start")))[skipped : skipped + length]

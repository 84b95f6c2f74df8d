"""The server's REST routes."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import fastapi
from fastapi import APIRouter, Body, Query, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from fogsieve.addresses import is_loopback, split_address
from fogsieve.link import counters
from fogsieve.replies import ClassRow, HeadRow, Invitation, NodeRow, Quality, RoundRow, ServerStatus
from server_service.api.fleet_status import FleetStatus
from server_service.store import backup, heads, nodes
from server_service.store.founding import Store
from server_service.store.lessons import classes, ledger, rounds

Id = Annotated[int, fastapi.Path(ge=0, lt=2**31)]
Name = Annotated[str, Body(embed=True)]
BINARY = "application/octet-stream"


def reading_routes(store: Store, scratch: Path) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["look"])
    read = store.db.read

    @router.get("/status")
    def status() -> ServerStatus:
        """The profile, the current head, training, and the fleet's totals."""
        with read() as connection:
            return FleetStatus(connection).status(store.terms)

    @router.get("/classes")
    def list_classes() -> list[ClassRow]:
        """`images` counts the accepted images that the stored `vectors` stand for."""
        with read() as connection:
            return classes.listing(connection)

    @router.get("/rounds")
    def list_rounds(limit: Annotated[int, Query(ge=1, lt=2**31)] = 100) -> list[RoundRow]:
        """The newest rounds first."""
        with read() as connection:
            return rounds.listing(connection, limit)

    @router.get("/nodes")
    def list_nodes() -> list[NodeRow]:
        """Every invited node, as it last reported."""
        with read() as connection:
            return [
                {
                    "id": node.id,
                    "name": node.name,
                    "online": node.online,
                    "revoked": node.revoked,
                    "problem": node.problem,
                    "last_seen": node.last_seen,
                    "head": node.readings["head.version"] or None,
                    "outbox": node.readings["outbox.depth"],
                    "regions": node.regions,
                    "outlets": {
                        name: node.readings[f"outlets.{name}"] for name in ("stuck", "set_aside")
                    },
                    **counters.totals(node.readings),
                }
                for node in nodes.listing(connection)
            ]

    @router.get("/heads")
    def list_heads() -> list[HeadRow]:
        """The kept heads, newest first."""
        with read() as connection:
            return heads.listing(connection)

    @router.get("/heads/{version}/safetensors", response_class=Response)
    def export_head(version: Id) -> Response:
        """A head's weights, with its labels in the metadata."""
        with read() as connection:
            return Response(heads.stored(connection, version), media_type=BINARY)

    @router.get("/quality")
    def quality() -> Quality:
        """Accuracy as the nodes measure it on images that the head was not trained on."""
        with read() as connection:
            return FleetStatus(connection).quality()

    @router.get("/backup", response_class=FileResponse)
    def download_backup() -> Response:
        """The whole store, with the link's private key, as a SQLite file."""
        scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="backup-", dir=scratch))
        try:
            file = backup.back_up(store.db, folder)
        except BaseException:
            shutil.rmtree(folder)
            raise
        tidy = BackgroundTask(shutil.rmtree, folder)
        return FileResponse(file, media_type=BINARY, filename=file.name, background=tidy)

    return router


def changing_routes(store: Store, default_address: str) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["change"])
    write = store.db.announce

    @router.post("/nodes")
    def invite(name: Name, address: Annotated[str | None, Body()] = None) -> Invitation:
        """A join token for a new node, or a new one for a known node."""
        address = address or default_address
        token = nodes.invite(store, name, address)
        return {
            "token": token,
            "address": address,
            "loopback": is_loopback(split_address(address)[0]),
        }

    @router.post("/nodes/{id}/revoke", status_code=204)
    def revoke(id: Id) -> None:
        """Turn a node out. What it taught stays."""
        with write() as connection:
            nodes.revoke(connection, id)

    @router.delete("/nodes/{id}/rounds", status_code=204)
    def drop_node(id: Id) -> None:
        """Retrain without anything that a node sent."""
        with write() as connection:
            ledger.drop_node(connection, id)

    @router.delete("/rounds/{id}", status_code=204)
    def drop_round(id: Id) -> None:
        """Put everything back as it was without a round, earlier labels included."""
        with write() as connection:
            ledger.drop_round(connection, id)

    @router.delete("/classes/{id}", status_code=204)
    def delete_class(id: Id) -> None:
        """Retrain without a class."""
        with write() as connection:
            ledger.delete_class(connection, id)

    @router.patch("/classes/{id}", status_code=204)
    def rename_class(id: Id, name: Name) -> None:
        """Rename a class. The old name stays as an alias."""
        with write() as connection:
            classes.rename(connection, id, name)

    @router.post("/classes/{id}/merge", status_code=204)
    def merge_class(id: Id, into: Annotated[int, Body(embed=True, ge=0, lt=2**31)]) -> None:
        """Give a class's images and names to another."""
        with write() as connection:
            classes.merge(connection, id, into)

    @router.post("/heads/{version}/rollback", status_code=204)
    def roll_back(version: Id) -> None:
        """Put every node on an earlier head, and hold it there."""
        with write() as connection:
            heads.roll_back(connection, version)

    @router.post("/heads/release", status_code=204)
    def release() -> None:
        """End a rollback: train on all that the store now holds."""
        with write() as connection:
            heads.release(connection)

    return router

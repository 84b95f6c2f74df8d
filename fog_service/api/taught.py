"""The routes of taught pictures: seeing what a class holds, and relabelling or removing one."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Body, Query, Response

from fog_service.api.teaching import Round
from fog_service.features import scenes
from fog_service.inbox import labelling
from fog_service.inbox.inbox import Inbox
from fog_service.node import Node
from fog_service.pictures import Picture
from fog_service.store import catalogue, taught
from fogsieve import labels, limits
from fogsieve.errors import NotFoundError
from fogsieve.replies import TaughtClass, TaughtPicture, TaughtPictures, Upload

Labels = Annotated[dict[str, str | None], Body(embed=True, max_length=limits.REQUEST_FILES)]
MOST_LISTED = 1_000


def routes(node: Node, inbox: Inbox) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["taught pictures"])

    @router.get("/taught")
    def list_classes() -> list[TaughtClass]:
        """Every class that this node knows or has been taught, by name."""
        learned, own = {c.name: c.images for c in node.head.classes.values()}, Counter[str]()
        with node.db.read() as connection:
            for label, count in taught.counts(connection).items():
                own[node.head.name_of(label)] += count
        return [
            {"name": name, "pictures": own[name], "images": learned.get(name, 0)}
            for name in sorted(learned.keys() | own.keys(), key=labels.key)
        ]

    @router.get("/pictures")
    def list_pictures(
        label: str | None = None,
        before: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
        limit: Annotated[int, Query(ge=1, le=MOST_LISTED)] = 100,
    ) -> TaughtPictures:
        """The pictures of which the node has a copy, newest first: of one class, or of all."""
        key = labels.key(label or "")
        known = node.head.classes.get(key)
        keys = known.aliases if known else [key] if key else None
        with node.db.read() as connection:
            found = taught.listing(connection, keys, before, limit + 1)
        pictures = [
            TaughtPicture(id=row.hash.hex(), name=row.name, label=node.head.name_of(row.label))
            for row in found[:limit]
        ]
        return {"pictures": pictures, "next": found[limit - 1].number if found[limit:] else None}

    @router.get("/pictures/{id}", response_class=Response)
    def picture(id: str) -> Response:
        """A small JPEG of a taught picture."""
        with node.db.read() as connection:
            return jpeg_reply(catalogue.copy(connection, require_id(id), catalogue.IS_LABELLED))

    @router.post("/pictures/labels")
    async def relabel(labels: Labels, round: Round = None) -> Upload:
        """Give taught pictures other labels, in the open round. null removes one."""
        node.backbone.require_ready()
        given = {require_id(id): label for id, label in cleaned(labels).items()}
        return await labelling.relabel(node, inbox, given, round)

    return router


def cleaned(given: dict[str, str | None]) -> dict[str, str | None]:
    return {id: None if label is None else labels.clean(label) for id, label in given.items()}


def require_id(id: str) -> bytes:
    if hash := taught.from_id(id):
        return hash
    raise NotFoundError(f"there is no picture {id!r:.80}")


def jpeg_reply(picture: Picture) -> Response:
    # A picture that has been removed must not live on in a browser's cache.
    headers = {"Cache-Control": "no-store"}
    return Response(scenes.viewable(picture), media_type="image/jpeg", headers=headers)

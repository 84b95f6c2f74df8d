"""The routes of taught pictures: seeing what a class holds, and relabelling or removing one."""

from collections import Counter, defaultdict
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Body, Query, Response

from fog_service.api.teaching import Round
from fog_service.cameras.site import Site
from fog_service.features import copies
from fog_service.inbox import labelling
from fog_service.inbox.inbox import Inbox
from fog_service.node import Node
from fog_service.store import taught
from fogsieve import labels, limits, wire_names
from fogsieve.errors import FullError, NotFoundError, TooLargeError
from fogsieve.replies import TaughtClass, TaughtPictures, Upload

Labels = Annotated[dict[str, str | None], Body(embed=True, max_length=limits.REQUEST_FILES)]
MOST_LISTED = 1_000


def routes(node: Node, inbox: Inbox, site: Site) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["taught pictures"])

    def shown(label: str) -> str:
        """The class's name today."""
        classifier = node.head.classifier
        known = classifier.by_key.get(labels.key(label)) if classifier else None
        return known.name if known else label

    @router.get("/taught")
    def list_classes() -> list[TaughtClass]:
        """Every class that this node knows or has been taught, by name."""
        classifier, own = node.head.classifier, Counter[str]()
        learned = {each.name: each.images for each in classifier.head.classes} if classifier else {}
        with node.db.read() as connection:
            for label, count in taught.counts(connection).items():
                own[shown(label)] += count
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
        classifier, key = node.head.classifier, label and labels.key(label)
        known = classifier.by_key.get(key or "") if classifier else None
        keys = known.aliases if known else [key] if key else None
        with node.db.read() as connection:
            found = taught.listing(connection, keys, before, limit + 1)
        return {
            "pictures": [
                {
                    "id": p.hash.hex(),
                    "name": p.name and wire_names.shown(p.name),
                    "label": shown(p.label),
                }
                for p in found[:limit]
            ],
            "next": found[limit - 1].number if found[limit:] else None,
        }

    @router.get("/pictures/{id}", response_class=Response)
    def picture(id: str) -> Response:
        """A small JPEG of a taught picture."""
        with node.db.read() as connection:
            return jpeg_reply(taught.copy(connection, require_id(id)))

    @router.post("/pictures/labels")
    async def relabel(labels: Labels, round: Round = None) -> Upload:
        """Give taught pictures other labels, in the open round. null removes one."""
        node.backbone.require_ready()
        ticket = round or node.rounds.shared_ticket()
        given = {require_id(id): label for id, label in cleaned(labels).items()}
        edited = await node.rounds.edit(ticket, given)
        with suppress(FullError):  # the labels themselves are stored
            places = await labelling.follow_edit(node, inbox, given)
            places += [  # taught at a region itself, and so unknown to the inbox
                labelling.Place(camera, region, id, given[hash])
                for camera, region, id in site.listing_pictures()
                if (hash := taught.hash_of(id)) in given
            ]
            await follow_in_regions(site, places)
        return Upload(
            accepted=len(given) - edited.duplicate,
            duplicate=edited.duplicate,
            corrected=edited.moved.total(),
            rejected=[],
            round=ticket,
        )

    return router


async def follow_in_regions(site: Site, places: list[labelling.Place]) -> None:
    """The regions' lists of classes follow the labels of their pictures."""
    given = defaultdict[tuple[str, str], dict[str, str | None]](dict)
    for camera, region, picture, label in places:
        given[camera, region][picture] = label
    for (camera, region), own in given.items():
        with suppress(NotFoundError, TooLargeError):  # it is gone, or its list is full
            await site.follow_labels(camera, region, own)


def cleaned(given: dict[str, str | None]) -> dict[str, str | None]:
    return {id: None if label is None else labels.clean(label) for id, label in given.items()}


def require_id(id: str) -> bytes:
    if hash := taught.hash_of(id):
        return hash
    raise NotFoundError(f"there is no picture {id!r:.80}")


def jpeg_reply(copy: bytes) -> Response:
    # A picture that has been removed must not live on in a browser's cache.
    headers = {"Cache-Control": "no-store"}
    return Response(copies.viewable(copy), media_type="image/jpeg", headers=headers)

"""The routes of the inbox: filling it, looking at it, and labelling what it holds."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.responses import JSONResponse

from fog_service.api.receiving import Receiver, form_schema
from fog_service.api.taught import Labels, cleaned, jpeg_reply, require_id
from fog_service.api.teaching import Round
from fog_service.inbox import intake, labelling
from fog_service.inbox.inbox import Inbox
from fog_service.node import Node
from fog_service.store import catalogue, waiting
from fogsieve import limits
from fogsieve.replies import InboxOffer, Upload

Video = Annotated[
    str | None,
    Query(max_length=1024, description="The video that these are frames of; it needs fewer kept."),
]
Ids = Annotated[list[str], Body(embed=True, max_length=limits.REQUEST_FILES)]


def routes(node: Node, inbox: Inbox) -> APIRouter:
    router = APIRouter(prefix="/v1/inbox", tags=["inbox"])
    receiver = Receiver(node.settings.data)

    @router.post("", response_model=Upload, openapi_extra=form_schema())
    async def add_pictures(request: Request, video: Video = None) -> Response:
        """Add unlabelled pictures, or archives of them."""
        inbox.require()
        stream = f"video:{video}" if video else intake.FILES
        async with receiver.receive(request) as form:
            reply = await inbox.add(form.batches(labelled=False), receiver.room_for(form), stream)
        return JSONResponse(reply, 200 if reply["accepted"] or reply["duplicate"] else 422)

    @router.get("")
    async def offer(limit: Annotated[int, Query(ge=0)] = 20, sample: bool = False) -> InboxOffer:
        """The best set of that size to label next; with `sample`, the random sample alone."""
        inbox.require()
        return await inbox.offer(min(limit, waiting.MOST_WAITING), sample)

    @router.get("/{id}/picture", response_class=Response)
    async def picture(id: str) -> Response:
        """A small JPEG of a picture that waits."""
        inbox.require()
        found = await node.db.reading(catalogue.copy, require_id(id), waiting.WAITS)
        return await asyncio.to_thread(jpeg_reply, found)

    @router.post("/labels", response_model=Upload)
    async def label_pictures(labels: Labels, round: Round = None) -> Response:
        """Label pictures by their ids; they join the open round. null dismisses one."""
        inbox.require()
        reply = await labelling.label(node, inbox, cleaned(labels), round)
        is_useless = labels and len(reply["rejected"]) == len(labels)
        return JSONResponse(reply, 422 if is_useless else 200)

    @router.post("/undo")
    async def undo(ids: Ids, round: Round = None) -> Upload:
        """Have labelled or dismissed pictures wait again. `accepted` counts those that do."""
        inbox.require()
        return await labelling.undo(node, inbox, ids, round)

    return router

"""The routes that teach: uploading labelled pictures, and closing rounds."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from fog_service.api.receiving import Receiver, form_schema
from fog_service.node import Node
from fog_service.pipeline import learn, round_result
from fogsieve.replies import Closing, Upload

LONGEST_WAIT = 3600


def routes(node: Node) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["teach"])
    receiver = Receiver(node.settings.data)
    label = {"type": "array", "items": {"type": "string"}}

    @router.post("/images", response_model=Upload, openapi_extra=form_schema(label=label))
    async def upload_images(request: Request) -> Response:
        """Teach images, or archives of class folders. `label` comes once, or once per file."""
        node.backbone.require_ready()
        async with receiver.receive(request) as form:
            reply = await learn.learn(node, form.batches(labelled=True), receiver.room_for(form))
        return JSONResponse(reply, 200 if reply["accepted"] or reply["duplicate"] else 422)

    @router.post("/rounds")
    async def close_round(wait: Annotated[float, Query(ge=0)] = 0) -> Closing:
        """Close the open round, and wait up to `wait` seconds for it to be learned."""
        return await round_result.close_and_wait(node, min(wait, LONGEST_WAIT))

    return router

"""The routes that teach: uploading labelled pictures, and closing rounds."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import JSONResponse

from fog_service.api.receiving import Receiver, form_schema
from fog_service.node import Node
from fog_service.pipeline import learn, round_result
from fogsieve.replies import Closing, Upload

LONGEST_WAIT = 3600
ROUND_ID = r"^[A-Za-z0-9_-]{1,64}$"

Round = Annotated[str | None, Query(pattern=ROUND_ID, description="An id of your own choosing.")]
Wait = Annotated[float, Query(ge=0)]


def routes(node: Node) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["teach"])
    receiver = Receiver(node.settings.data)
    label = {"type": "array", "items": {"type": "string"}}

    @router.post("/images", response_model=Upload, openapi_extra=form_schema(label=label))
    async def upload_images(
        request: Request,
        round: Round = None,
        encoding: str | None = None,
        columns: str | None = None,
    ) -> Response:
        """Teach images, or archives of class folders. `label` comes once, or once per file."""
        node.backbone.require_ready()
        async with receiver.receive(request) as form:
            batches = form.batches(labelled=True, encoding=encoding, columns=columns)
            reply = await learn.learn(node, batches, receiver.room_for(form), round)
        return JSONResponse(reply, 200 if reply["accepted"] or reply["duplicate"] else 422)

    @router.post("/rounds")
    async def close_round(wait: Wait = 0, round: Round = None) -> Closing:
        """Close that round, or every open one, and wait up to `wait` seconds for it."""
        return await round_result.close_and_wait(node, round, min(wait, LONGEST_WAIT))

    @router.get("/rounds/{round}")
    async def wait_for_round(
        round: Annotated[str, Path(pattern=ROUND_ID)], wait: Wait = 0
    ) -> Closing:
        """How a round stands, after waiting up to `wait` seconds for it. This closes nothing."""
        return await round_result.wait(node, round, min(wait, LONGEST_WAIT))

    return router

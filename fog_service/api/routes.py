"""The node's REST routes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from fog_service.node import Node
from fog_service.pipeline import learn, round_result
from fog_service.uploads import pictures
from fogsieve import limits
from fogsieve.errors import BusyError
from fogsieve.link import quality

LONGEST_WAIT = 3600
BATCHES_AT_ONCE = 3  # of all large requests to one route together


def _form(**more: Any) -> dict[str, Any]:
    """The OpenAPI description of a body that is parsed as it streams, out of FastAPI's sight."""
    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    schema = {"type": "object", "properties": {"files": files, **more}, "required": ["files"]}
    content = {"multipart/form-data": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}


def routes(node: Node) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["node"])
    places = {route: asyncio.Semaphore(limits.REQUESTS_AT_ONCE) for route in ("images", "predict")}
    room = {route: asyncio.Semaphore(BATCHES_AT_ONCE) for route in places}

    @asynccontextmanager
    async def receive(request: Request, route: str) -> AsyncIterator[pictures.Upload]:
        if places[route].locked():
            raise BusyError("the node is working on too many requests; try again shortly")
        async with places[route], pictures.receive(request, node.settings.data) as upload:
            yield upload

    label = {"type": "array", "items": {"type": "string"}}

    @router.post("/images", response_model=learn.UploadReply, openapi_extra=_form(label=label))
    async def upload_images(request: Request) -> Response:
        """Teach images, or archives of class folders. `label` comes once, or once per file."""
        node.extractor()
        async with receive(request, "images") as upload:
            reply = await learn.learn(node, upload, room["images"])
        return JSONResponse(asdict(reply), 200 if reply.accepted or reply.duplicate else 422)

    @router.post("/rounds")
    async def close_round(wait: Annotated[float, Query(ge=0)] = 0) -> round_result.RoundReply:
        """Close the open round, and wait up to `wait` seconds for it to be learned."""
        return await round_result.close_and_wait(node, min(wait, LONGEST_WAIT))

    @router.post("/predict", openapi_extra=_form())
    async def predict(request: Request, top: Annotated[int, Query(ge=1)] = 5) -> Response:
        """Label images, in request order."""
        node.require_classifier()
        async with receive(request, "predict") as upload:
            reply = await learn.predict(node, upload, room["predict"], top)
        return Response(reply, media_type="application/json")

    @router.get("/status")
    def status() -> dict[str, Any]:
        """Totals, the head, the outbox and the link."""
        return node.status()

    @router.get("/quality")
    def node_quality() -> quality.Quality:
        """Accuracy on this node's images that the head was not trained on."""
        return quality.assess(node.require_classifier().head.classes, {"this node": node.scores()})

    @router.get("/model.onnx", response_class=Response)
    def export_classifier() -> Response:
        """The backbone and the head as one ONNX model."""
        from fog_service.classifier.onnx_export import classifier_onnx  # onnx is slow to import

        model = classifier_onnx(node.extractor().onnx, node.require_classifier().head)
        return Response(model, media_type="application/octet-stream")

    return router

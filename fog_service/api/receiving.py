"""Taking in requests that carry files: a bounded number at once, in bounded memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from fastapi import Request

from fog_service.uploads import multipart_spool
from fog_service.uploads.pictures import UploadedForm
from fogsieve import limits
from fogsieve.errors import BusyError, TooLargeError

BATCHES_AT_ONCE = 3  # of all large requests to one route together
PICTURE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"image/jpeg": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class Receiver:
    """One route's share of the node, so that a flood of uploads shuts out no prediction."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._places = asyncio.Semaphore(limits.REQUESTS_AT_ONCE)
        self._room = asyncio.Semaphore(BATCHES_AT_ONCE)

    @asynccontextmanager
    async def receive(
        self, request: Request, from_camera: bool = False
    ) -> AsyncIterator[UploadedForm]:
        """Take in the whole request, which stays readable inside the block."""
        async with self._spooled(request, from_camera) as form:
            yield UploadedForm(form)

    @asynccontextmanager
    async def receive_picture(self, request: Request) -> AsyncIterator[bytes]:
        """A camera's picture: the largest, where it adds a cut-out such as a number plate."""
        too_large = TooLargeError(f"a frame may weigh at most {limits.FRAME_BYTES:,} bytes")
        if int(request.headers.get("content-length", 0)) > limits.FRAME_BYTES:
            raise too_large
        async with self._spooled(request, from_camera=True) as form:
            file = max(form.files, key=lambda file: (form.is_picture(file), file.size))
            if file.size > limits.FRAME_BYTES:
                raise too_large
            yield form.open(file).read()

    @asynccontextmanager
    async def _spooled(
        self, request: Request, from_camera: bool
    ) -> AsyncIterator[multipart_spool.Form]:
        if self._places.locked():
            raise BusyError("the node is working on too many requests; try again shortly")
        async with self._places:
            with closing(multipart_spool.Form(self._scratch)) as form:
                await multipart_spool.fill(form, request, from_camera)
                yield form

    def room_for(self, form: UploadedForm) -> asyncio.Semaphore | None:
        """The places that batches take while in memory, unless these are there already."""
        return None if form.light else self._room


def form_schema(**more: Any) -> dict[str, Any]:
    """The OpenAPI description of a body that is parsed as it streams, out of FastAPI's sight."""
    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    schema = {"type": "object", "properties": {"files": files, **more}, "required": ["files"]}
    content = {"multipart/form-data": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}

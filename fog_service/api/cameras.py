"""The routes of cameras and their regions."""

import asyncio
import hmac
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import with_config

from fog_service.api import counting
from fog_service.api.receiving import PICTURE_BODY, Receiver
from fog_service.api.teaching import Round
from fog_service.cameras.camera import Camera
from fog_service.cameras.site import Site
from fog_service.features.likeness import is_blank
from fog_service.node import Node
from fog_service.pictures import WHOLE, Picture
from fog_service.pipeline import marking
from fog_service.pipeline.learn import learn_region
from fog_service.uploads.multipart_spool import OnlyNotesError
from fogsieve import labels
from fogsieve.errors import InvalidError, NotFoundError, UnauthorizedError
from fogsieve.replies import (
    CameraRow,
    CameraSpec,
    FrameAnswers,
    Mark,
    MarksLesson,
    RegionEdit,
    RegionLesson,
    RegionSpec,
)

# A mistyped field would else be taken for one left out.
with_config(extra="forbid")(CameraSpec)
with_config(extra="forbid")(RegionSpec)
with_config(extra="forbid")(RegionEdit)


def routes(node: Node, site: Site) -> APIRouter:
    router = APIRouter(prefix="/v1/cameras", tags=["cameras"])
    receiver = Receiver(node.settings.data)

    async def take_frame(camera: Camera, request: Request) -> FrameAnswers:
        node.backbone.require_ready()
        try:
            async with receiver.receive_picture(request) as data:
                return await camera.post(data)
        except OnlyNotesError:  # a heartbeat, which a camera would send again if it were refused
            return camera.states()

    @router.get("")
    async def list_cameras() -> list[CameraRow]:
        """Each camera, with its regions' states."""
        rows = site.rows(await node.judge.get())
        await site.events.store()  # so that whoever sees a state can find its event
        return rows

    @router.put("/{name}")
    async def put_camera(name: str, spec: CameraSpec) -> CameraRow:
        """Add or change a camera; fields left out keep their values. A failure is in `error`."""
        return await site.put(name, spec)

    @router.delete("/{name}", status_code=204)
    async def delete_camera(name: str) -> None:
        """Forget a camera. Its events stay."""
        await site.delete(name)

    @router.put("/{name}/confirmed")
    async def confirm_regions(name: str) -> CameraRow:
        """Say that the regions of a camera that has moved are right as they are drawn."""
        camera = site.camera(name)
        boxes = {name: RegionSpec(box=list(each.box)) for name, each in camera.regions.items()}
        return await site.put(camera.name, {"regions": boxes})

    @router.put("/{name}/regions/{region}")
    async def put_region(name: str, region: str, spec: RegionEdit) -> CameraRow:
        """Add, change or rename one region, and keep the others."""
        return await site.put_region(name, region, spec)

    @router.delete("/{name}/regions/{region}")
    async def delete_region(name: str, region: str) -> CameraRow:
        """Remove one region. Without any, a camera looks at its whole frame."""
        return await site.put_region(name, region, None)

    @router.post("/{name}/frames", openapi_extra=PICTURE_BODY)
    async def post_frame(name: str, request: Request) -> FrameAnswers:
        """One picture, as the body or in multipart. Its answers become the regions' states."""
        return await take_frame(site.camera(name), request)

    @router.post("/{name}/frames/{secret}", openapi_extra=PICTURE_BODY)
    async def post_frame_with_secret(name: str, secret: str, request: Request) -> FrameAnswers:
        """The same without the API key: this is the camera's `post_path`."""
        with suppress(NotFoundError):
            camera = site.camera(name)
            if hmac.compare_digest(secret.encode(), camera.secret.encode()):
                return await take_frame(camera, request)
        raise UnauthorizedError("no camera has this URL; `fogsieve camera list` shows each one's")

    @router.get("/{name}/picture", response_class=Response)
    async def picture(
        name: str,
        region: str | None = None,
        side: Annotated[int | None, Query(ge=16)] = None,
        glance: Annotated[bool, Query(description="Do not hold the frame for a lesson.")] = False,
    ) -> Response:
        """The last frame looked at, or one region of it, as a JPEG of at most `side` pixels.

        The header `Frame-Id` names the frame, for a lesson about it.
        """
        part = None if region is None else site.region(name, region)
        camera, frame = site.camera(name), site.frame(name)
        box = part.place(frame.shift) if part else WHOLE
        data = await asyncio.to_thread(frame.jpeg, box, side)
        if not glance:
            site.shown.add(camera.name, frame)
        headers = {"Cache-Control": "no-store", "Frame-Id": frame.id}
        return Response(data, media_type="image/jpeg", headers=headers)

    @router.post("/{name}/regions/{region}/teach")
    async def teach(
        name: str,
        region: str,
        label: Annotated[str | None, Body()] = None,
        things: Annotated[list[Mark] | None, Body()] = None,
        frame: Annotated[str | None, Body(description="A picture's `Frame-Id`.")] = None,
        round: Round = None,
    ) -> RegionLesson | MarksLesson:
        """Teach what the region shows in that frame, or now. Its classes join the region's list.

        A counting region takes `things`, which are all that are in it. Any other takes `label`.
        """
        if site.region(name, region).counting:
            if things is None or label is not None:
                raise InvalidError(f"{region} counts things: give `things`, and no `label`")
            marks = marking.checked(things)
            scene = await counting.scene(node, site, name, region, frame)
            return await marking.mark(node, scene, marks, round)
        if label is None or things is not None:
            raise InvalidError(f"give `label`; {region} takes `things` only once it has `count`")
        label, (place, box, seen) = labels.clean(label), site.lesson(name, region, frame)
        pixels = await asyncio.to_thread(seen.pixels)
        seen.release()
        origin, blank = place.origin, is_blank(pixels)
        picture = Picture(str(origin), box.cut(pixels), label, origin, blank=blank)
        reply = await learn_region(node, picture, round)
        await site.camera(name).reconsider()
        await site.events.store()
        return reply

    return router

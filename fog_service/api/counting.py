"""The routes of a counting region's frames: seeing them, their marks, and taking marks back."""

import asyncio
import time

from fastapi import APIRouter, Request, Response

from fog_service.api.receiving import PICTURE_BODY, Receiver
from fog_service.api.teaching import Round
from fog_service.cameras.frames import Still
from fog_service.cameras.region import thing_row
from fog_service.cameras.site import Site
from fog_service.features import scenes
from fog_service.features.likeness import is_blank
from fog_service.node import Node
from fog_service.pictures import Origin, Picture, Thing
from fog_service.pipeline import marking
from fog_service.pipeline.count import count
from fog_service.store import event_pictures, marks, taught
from fogsieve.errors import ConflictError, NotFoundError
from fogsieve.replies import MarkedFrame, Upload

STORED_ID_CHARACTERS = 32  # a `Frame-Id` has fewer


def routes(node: Node, site: Site) -> APIRouter:
    router = APIRouter(prefix="/v1/cameras/{name}/regions/{region}/frames", tags=["counting"])
    receiver = Receiver(node.settings.data)

    def row(picture: Picture, things: list[Thing], id: str, marked: bool) -> MarkedFrame:
        assert picture.scene
        return {
            "frame": id,
            "box": list(picture.scene.place),
            "marked": marked,
            "kept": picture.copy is not None,
            "things": list(map(thing_row, things)),
        }

    async def marked_things(origin: Origin) -> dict[bytes, list[Thing]]:
        frames = await node.db.reading(marks.standing, origin)
        return {
            frame: [Thing(mark.box, node.head.name_of(mark.label)) for mark in own]
            for frame, own in frames.items()
        }

    @router.get("")
    async def list_marked_frames(name: str, region: str) -> list[MarkedFrame]:
        """The region's marked frames, the newest first."""
        origin, rows = _origin(site, name, region), []
        for hash, things in (await marked_things(origin)).items():
            if picture := await node.db.reading(node.finders.picture, origin, hash):
                rows.append(row(picture, things, hash.hex(), marked=True))
        return rows

    @router.post("", openapi_extra=PICTURE_BODY)
    async def show_frame(name: str, region: str, request: Request) -> MarkedFrame:
        """Hand over a saved frame of this camera, to be marked. It changes no state."""
        camera = site.camera(_origin(site, name, region).camera)
        async with receiver.receive_picture(request) as data:
            frame = Still(data, time.monotonic())
        frame.shift = camera.view.shift
        site.shown.add(camera.name, frame)
        return row(await scene(node, site, name, region, frame.id), [], frame.id, marked=False)

    @router.get("/{frame}")
    async def frame_things(name: str, region: str, frame: str) -> MarkedFrame:
        """A frame's marks. If it has none, the node proposes some, from all its marks so far.

        `frame` is a `Frame-Id`, the id of a marked frame or of an inbox's picture, or `event-ID`.
        """
        picture = await scene(node, site, name, region, frame)
        things = (await marked_things(_origin(site, name, region))).get(picture.hash)
        if things is not None:
            return row(picture, things, frame, marked=True)
        await node.finders.catch_up()
        picture = await count(node, await node.judge.get(), picture)
        return row(picture, [*picture.scene.things] if picture.scene else [], frame, marked=False)

    @router.get("/{frame}/picture", response_class=Response)
    async def frame_picture(name: str, region: str, frame: str) -> Response:
        """The region in that frame, as a JPEG with no boxes."""
        picture = await scene(node, site, name, region, frame)
        headers = {"Cache-Control": "no-store"}
        return Response(picture.copy, media_type="image/jpeg", headers=headers)

    @router.delete("/{frame}")
    async def unmark_frame(name: str, region: str, frame: str, round: Round = None) -> Upload:
        """Take a marked frame back. Its things are taken out of their classes, in that round."""
        node.backbone.require_ready()
        return await marking.unmark(node, _origin(site, name, region), taught.from_id(frame), round)

    return router


async def scene(node: Node, site: Site, camera: str, region: str, id: str | None) -> Picture:
    """A counting region's picture in the frame with that id, or in the last one."""
    node.backbone.require_ready()
    origin = _origin(site, camera, region)
    if id and id.startswith("event-"):
        event = id.removeprefix("event-")
        is_id = event.isascii() and event.isdigit() and len(event) < 19
        found = await node.db.reading(event_pictures.find, int(event)) if is_id else None
    elif id and len(id) == STORED_ID_CHARACTERS:
        found = await node.db.reading(node.finders.picture, origin, taught.from_id(id))
    else:
        _, place, frame = site.lesson(camera, region, id)
        pixels = await asyncio.to_thread(frame.pixels)
        frame.release()
        picture = Picture(str(origin), place.cut(pixels), origin=origin, blank=is_blank(pixels))
        found = await asyncio.to_thread(scenes.of, picture, place)
    if found and found.origin == origin and found.scene and found.copy:
        return found
    raise NotFoundError(f"the node has no picture {id!r:.80} of {origin.region}")


def _origin(site: Site, camera: str, name: str) -> Origin:
    if not (region := site.region(camera, name)).counting:
        raise ConflictError(f"{name} does not count things; give it `count`, or `--count`")
    return region.origin

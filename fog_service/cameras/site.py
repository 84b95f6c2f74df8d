"""All of a node's cameras, and where their events go."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress

from fog_service.cameras import outlines, storage
from fog_service.cameras.camera import Camera
from fog_service.cameras.class_list import Given
from fog_service.cameras.frames import Frame
from fog_service.cameras.looking import Looker
from fog_service.cameras.region import Region
from fog_service.cameras.sources.kinds import Source
from fog_service.events.log import EventLog
from fog_service.events.outlet import Outlet
from fog_service.inbox.inbox import Inbox
from fog_service.node import Node
from fog_service.store import camera_schema
from fogsieve import labels, limits
from fogsieve.errors import ConflictError, InvalidError, NotFoundError, TooLargeError
from fogsieve.replies.cameras import CameraRow, CameraSpec, RegionSpec
from fogsieve.service.database import Sqlite
from fogsieve.service.tasks import race

FIRST_FRAME_SECONDS = 9  # a little longer than an attempt that gets no answer
GAUGE_SECONDS = 5  # an overload ends with no sign


class Site:
    def __init__(self, node: Node, inbox: Inbox) -> None:
        self._node = node
        self.db = Sqlite(node.settings.data / "cameras" / "cameras.db")
        self.db.migrate(camera_schema.FORMAT)
        self.events = EventLog(self.db)
        self.outlets = self._outlets()
        self._looker = Looker(node, inbox.notice_regions)
        inbox.guesser.allowed_in = self._class_ids
        self._editing = asyncio.Lock()
        self._running = asyncio.Event()
        self._cameras: dict[str, Camera] = {}
        for name, source, secret, regions in storage.load(self.db):
            camera = self._cameras[name] = Camera(name, secret, self._looker, self.events)
            camera.source = Source(source) if source else None
            camera.regions = {region.name: region for region in regions}
            for region in regions:
                region.classes.follow(node.head.classifier)
                if source:  # the scene may have changed while the node was down
                    region.settled = None

    async def run(self) -> None:
        """Watch the cameras, once the backbone is ready."""
        try:
            for camera in self._cameras.values():
                camera.start()
            self._running.set()
            outlets = (outlet.run() for outlet in self.outlets)
            await race(self._follow_head(), self._gauge(), self.events.keep_retrying(), *outlets)
        finally:
            for camera in self._cameras.values():
                camera.stop()

    def rows(self) -> list[CameraRow]:
        return [camera.row() for _, camera in sorted(self._cameras.items())]

    def camera(self, name: str) -> Camera:
        with suppress(KeyError, InvalidError):
            return self._cameras[labels.clean(name)]
        raise NotFoundError(f"there is no camera {name!r}; `fogsieve camera list` shows them all")

    def region(self, camera: str, name: str) -> Region:
        regions = self.camera(camera).regions
        with suppress(KeyError, InvalidError):
            return regions[labels.clean(name)]
        raise NotFoundError(f"camera {camera} has no region {name!r}, only {', '.join(regions)}")

    def frame(self, name: str) -> Frame:
        """The last that was looked at."""
        camera = self.camera(name)
        if camera.frame is None:
            reason = camera.error or "none has come since the node started"
            raise ConflictError(f"there is no picture from {camera.name}: {reason}")
        return camera.frame

    async def put(self, name: str, spec: CameraSpec) -> CameraRow:
        """Add or change a camera. A new source is tried before this returns."""
        name = outlines.checked_name(name, "a camera")
        self._node.backbone.require_ready()
        await self._running.wait()
        async with self._editing:
            old = self._cameras.get(name)
            if not old and len(self._cameras) >= limits.CAMERAS:
                raise TooLargeError(f"a node may have at most {limits.CAMERAS} cameras")
            camera = old or Camera(name, secrets.token_urlsafe(18), self._looker, self.events)
            old_text = _source_text(camera)
            text = spec.get("source", old_text)
            source = None if text is None else Source(text)
            regions = spec.get("regions", outlines.unchanged(camera))
            await self._save(camera, text, outlines.of(regions, camera))
            is_retry = "source" in spec and camera.error is not None
            if dials := not old or text != old_text or is_retry:
                await camera.restart(source)
        if dials and source:
            await self.events.bell.until(lambda: camera.online or camera.error, FIRST_FRAME_SECONDS)
        return camera.row()

    async def delete(self, name: str) -> None:
        async with self._editing:
            camera = self.camera(name)
            await asyncio.to_thread(storage.delete, self.db, camera.name)
            del self._cameras[camera.name]
            camera.stop()
        self.events.note_change()

    async def put_region(self, camera_name: str, name: str, spec: RegionSpec) -> CameraRow:
        """Add or change one region. The first replaces the camera's whole frame."""
        name = outlines.checked_name(name, "a region")
        async with self._editing_camera(camera_name) as camera:
            if "box" not in spec and name not in camera.regions:
                known = ", ".join(camera.regions)
                raise InvalidError(f"a new region needs a box; {camera.name} has {known}")
            others = {} if outlines.is_undivided(camera) else outlines.unchanged(camera)
            regions = outlines.of(others | {name: spec}, camera)
            await self._save(camera, _source_text(camera), regions)
        return camera.row()

    async def delete_region(self, camera_name: str, name: str) -> CameraRow:
        async with self._editing_camera(camera_name) as camera:
            others = outlines.unchanged(camera)
            del others[self.region(camera_name, name).name]
            await self._save(camera, _source_text(camera), outlines.of(others, camera))
        return camera.row()

    def listing_pictures(self) -> Iterator[tuple[str, str, str]]:
        """The camera, region and id of each picture whose label has put a class on a list."""
        for camera in self._cameras.values():
            for region in camera.regions.values():
                for entry in region.classes.entries:
                    yield from ((camera.name, region.name, id) for id in entry.pictures)

    async def follow_labels(self, camera_name: str, name: str, given: Given) -> None:
        """Have the region's list of classes, if it has one, follow its pictures' labels."""
        async with self._editing_camera(camera_name) as camera:
            region = self.region(camera_name, name)
            if (classes := region.classes.after(given)).entries != region.classes.entries:
                regions = outlines.relisted(camera, region, classes)
                await self._save(camera, _source_text(camera), regions)

    @asynccontextmanager
    async def _editing_camera(self, name: str) -> AsyncIterator[Camera]:
        self._node.backbone.require_ready()
        await self._running.wait()
        async with self._editing:
            yield self.camera(name)

    async def _save(
        self, camera: Camera, source: str | None, regions: list[storage.Outline]
    ) -> None:
        await asyncio.to_thread(storage.save, self.db, camera.name, source, camera.secret, regions)
        self._cameras[camera.name] = camera
        await camera.redraw(regions)

    def _class_ids(self, camera: str, name: str) -> frozenset[int] | None:
        """Of the classes that can appear in a region; None for all, and if it is gone."""
        with suppress(KeyError):
            ids = self._cameras[camera].regions[name].classes.ids
            return None if ids is None else frozenset(ids)
        return None

    def _outlets(self) -> list[Outlet]:
        settings = self._node.settings
        outlets: list[Outlet] = []
        # Imported late, since most nodes have no use for one or both.
        if settings.mqtt:
            from fog_service.events.mqtt import Mqtt

            outlets.append(Mqtt(settings.mqtt, self.events, self.rows))
        if settings.webhook:
            from fog_service.events.webhook import Webhook

            outlets.append(Webhook(settings.webhook, self.events))
        return outlets

    async def _follow_head(self) -> None:
        head = self._node.head
        while True:
            applied = head.digest
            await asyncio.gather(*(camera.reconsider() for camera in self._cameras.values()))
            await self._node.bell.until_changed(lambda: head.digest, applied)

    async def _gauge(self) -> None:
        while True:
            cameras, seen = self._cameras.values(), self.events.changes
            self._node.totals.set(
                {
                    "cameras.total": len(cameras),
                    "cameras.online": sum(camera.online for camera in cameras),
                    "cameras.offline": sum(camera.error is not None for camera in cameras),
                    "cameras.overloaded": self._looker.turns.overloaded,
                }
            )
            await self.events.bell.until_changed(lambda: self.events.changes, seen, GAUGE_SECONDS)


def _source_text(camera: Camera) -> str | None:
    return camera.source.text if camera.source else None

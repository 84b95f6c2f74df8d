"""All of a node's cameras."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fog_service.cameras import outlines
from fog_service.cameras.camera import Camera
from fog_service.cameras.frames import Frame
from fog_service.cameras.knocks import Shift
from fog_service.cameras.looking import Looker, Noticer
from fog_service.cameras.region import Region
from fog_service.cameras.shown import ShownFrames
from fog_service.cameras.sources.kinds import Source
from fog_service.cameras.view import View
from fog_service.classifier.judge import Judge
from fog_service.events.log import EventLog
from fog_service.node import Node
from fog_service.pictures import Box, Origin
from fog_service.store import cameras as stored
from fogsieve import labels, limits
from fogsieve.errors import ConflictError, InvalidError, NotFoundError, TooLargeError
from fogsieve.link.counters import PROBLEMS
from fogsieve.replies.cameras import CameraRow, CameraSpec, RegionEdit
from fogsieve.service.tasks import race

FIRST_FRAME_SECONDS = 9  # a little longer than an attempt that gets no answer
GAUGE_SECONDS = 2  # an overload ends, and a silence begins, with no sign
WIPING_TRIES = 25  # of 0.2 s each; after those the clean-up does it


class Site:
    def __init__(self, node: Node, inbox: Noticer) -> None:
        self._node = node
        self.events = EventLog(node.db)
        self._looker = Looker(node, inbox)
        self.shown = ShownFrames()
        self._editing = asyncio.Lock()
        self._running = asyncio.Event()
        self._cameras: dict[str, Camera] = {}
        space = node.head.classifier.head.space if node.head.classifier else None
        with node.db.read() as connection:
            for row, regions in stored.load(connection):
                camera = self._cameras[row.name] = self._new_camera(row.name, row.secret)
                camera.source = Source(row.source) if row.source else None
                camera.view = View(row.reference, *(Shift(*each) for each in row.shifts or ()))
                camera.longest_silence = row.longest_silence
                for each in regions:
                    region = Region(Origin(row.name, each.name), Box(*each.box), each.hold)
                    region.drawn_at, region.counting = Shift(*each.drawn_at or ()), each.counting
                    region.state, region.since, waits = stored.state_of(each)
                    picture = stored.last_picture(connection, each, space)
                    region.settled, region.rival = (None, picture) if waits else (picture, None)
                    camera.regions[each.name] = region
                    camera.view.blank |= bool(picture and picture.blank)

    async def run(self) -> None:
        """Watch the cameras, once the backbone is ready."""
        try:
            for camera in self._cameras.values():
                camera.start()
            self._running.set()
            fitting = self.events.keep_within(self._node.disk_budget)
            await race(self._follow_judge(), self._gauge(), self.events.run(), fitting)
        finally:
            for camera in self._cameras.values():
                camera.stop()

    def rows(self, judge: Judge) -> list[CameraRow]:
        return [camera.row(judge) for _, camera in sorted(self._cameras.items())]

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

    def lesson(
        self, camera_name: str, name: str, frame_id: str | None
    ) -> tuple[Region, Box, Frame]:
        """A region, and where it is in the frame with that id, or in the last one."""
        camera, region = self.camera(camera_name), self.region(camera_name, name)
        frame = self.shown.get(camera.name, frame_id) if frame_id else self.frame(camera_name)
        if not region.is_in_view(frame.shift):
            raise ConflictError(f"{camera.name} has moved: redraw or confirm its regions first")
        return region, region.place(frame.shift), frame

    async def put(self, name: str, spec: CameraSpec) -> CameraRow:
        """Add or change a camera. A new source is tried before this returns."""
        name = outlines.checked_name(name, "a camera")
        async with self._edit():
            old = self._cameras.get(name)
            if not old and len(self._cameras) >= limits.CAMERAS:
                raise TooLargeError(f"a node may have at most {limits.CAMERAS} cameras")
            camera = old or self._new_camera(name, secrets.token_urlsafe(18))
            whole = _spec_of(camera) | spec
            old_text, text = camera.source_text, whole["source"]
            source = None if text is None else Source(text)
            outlines.checked_seconds(whole["longest_silence"], "longest_silence")
            await camera.redraw(whole)
            self._cameras[name] = camera
            is_retry = "source" in spec and camera.error is not None
            if dials := not old or text != old_text or is_retry:
                await camera.restart(source)
        if old_text not in (None, text):
            await self.wipe_password()
        if dials and source:
            await self.events.bell.until(lambda: camera.online or camera.error, FIRST_FRAME_SECONDS)
        return camera.row(await self._node.judge.get())

    async def delete(self, name: str) -> None:
        async with self._editing:
            camera = self.camera(name)
            await self._node.db.writing(stored.delete, camera.name)
            self._cameras.pop(camera.name).stop()
        self.events.note_change()
        await self.wipe_password()

    async def put_region(self, camera_name: str, name: str, spec: RegionEdit | None) -> CameraRow:
        """Add, change or, with None, delete one region."""
        async with self._edit():
            camera = self.camera(camera_name)
            if spec is None:
                regions = outlines.unchanged(camera.regions)
                del regions[self.region(camera_name, name).origin.region]
            else:
                regions = outlines.with_region(camera.regions, name, spec)
            new_name = outlines.checked_name((spec or {}).get("name", name), "a region")
            is_renamed = new_name != labels.clean(name)
            if is_renamed and new_name in camera.regions:
                raise ConflictError(f"camera {camera.name} has a region {new_name!r} already")
            await camera.redraw(_spec_of(camera) | {"regions": regions})
            if is_renamed:
                await camera.rename(self.region(camera_name, name), new_name)
        return camera.row(await self._node.judge.get())

    @asynccontextmanager
    async def _edit(self) -> AsyncIterator[None]:
        self._node.backbone.require_ready()
        await self._running.wait()
        async with self._editing:
            yield
        self.events.note_change()

    def _new_camera(self, name: str, secret: str) -> Camera:
        return Camera(name, secret, self._node, self._looker, self.events)

    async def wipe_password(self) -> None:
        """From the database's log, which still holds the URL that was just replaced."""
        await asyncio.to_thread(lambda: any(self._node.db.wipe_log() for _ in range(WIPING_TRIES)))

    async def _follow_judge(self) -> None:
        while True:
            applied = self._node.judge.basis()
            await asyncio.gather(*(camera.reconsider() for camera in self._cameras.values()))
            await self._node.bell.until_changed(self._node.judge.basis, applied)

    async def _gauge(self) -> None:
        told: dict[str, str | None] = {}
        while True:
            cameras = self._cameras.values()
            if (problems := {each.name: each.problem for each in cameras if each.problem}) != told:
                told = dict(problems)
                self.events.note_change()
                self._node.link.report_soon()
            self.shown.forget_old()
            seen, kinds = self.events.changes, list(told.values())
            self._node.totals.set(
                {
                    "cameras.total": len(cameras),
                    "cameras.online": sum(camera.online for camera in cameras),
                    "cameras.offline": sum(camera.error is not None for camera in cameras),
                    "cameras.overloaded": self._looker.turns.overloaded,
                    **{f"cameras.{kind}": kinds.count(kind) for kind in PROBLEMS},
                }
            )
            await self.events.bell.until_changed(lambda: self.events.changes, seen, GAUGE_SECONDS)


def _spec_of(camera: Camera) -> CameraSpec:
    """One that changes nothing."""
    regions = outlines.unchanged(camera.regions)
    return {
        "source": camera.source_text,
        "regions": regions,
        "longest_silence": camera.longest_silence,
    }

"""One camera: frames in, events out."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote

from fog_service.cameras import outlines
from fog_service.cameras.frames import Frame, Still
from fog_service.cameras.knocks import Shift
from fog_service.cameras.looking import Looker
from fog_service.cameras.recording import Recording
from fog_service.cameras.region import Region, reply_for, row_of
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.kinds import Source
from fog_service.cameras.view import View
from fog_service.cameras.watching import Watch
from fog_service.classifier.judge import Judge
from fog_service.events.log import EventLog
from fog_service.node import Node
from fog_service.pictures import Box, Origin, Picture
from fog_service.store import cameras as stored
from fogsieve.errors import ConflictError
from fogsieve.replies.cameras import CameraRow, CameraSpec, FrameAnswers, Problem, RegionRow

log = logging.getLogger(__name__)

HOLD_TICK_SECONDS = 0.2


class Camera:
    def __init__(
        self, name: str, secret: str, node: Node, looker: Looker, events: EventLog
    ) -> None:
        self.name, self.secret = name, secret
        self.source: Source | None = None
        self.regions: dict[str, Region] = {}
        self.view = View()
        self.longest_silence: float | None = None
        self.online = False
        self.error: str | None = None
        self.frame: Frame | None = None  # the last that was looked at
        self._node, self._looker, self._events = node, looker, events
        self._lock = asyncio.Lock()  # held by whoever changes the regions
        self._watch: Watch | None = None
        self._holding: asyncio.Task[None] | None = None

    @property
    def source_text(self) -> str | None:
        return self.source.text if self.source else None

    @property
    def has_moved(self) -> bool:
        return any(region.has_moved(self.view.shift) for region in self.regions.values())

    @property
    def problem(self) -> Problem | None:
        """Why it cannot be trusted. One that is offline has an `error` instead."""
        view, silence = self.view, None if self.source else self.longest_silence
        if self.error:
            return None
        if silence and view.silent_seconds > silence:
            return "silent"
        if self.has_moved:
            return "moved"
        if view.blank and not any(region.latest.is_known for region in self.regions.values()):
            return "covered"
        return "frozen" if view.is_frozen else None

    def row(self, judge: Judge) -> CameraRow:
        post_path = f"/v1/cameras/{quote(self.name, safe='')}/frames/{self.secret}"
        return {
            "name": self.name,
            "address": str(self.source) if self.source else None,
            "post_path": None if self.source else post_path,
            "online": self.online,
            "error": self.error,
            "problem": self.problem,
            "longest_silence": self.longest_silence,
            "overloaded": self._looker.turns.overloaded,
            "regions": {name: self._row(region, judge) for name, region in self.regions.items()},
        }

    def _row(self, region: Region, judge: Judge) -> RegionRow:
        known = judge.of(region.origin)
        return {
            **row_of(region.state, region.counting),
            "count": region.counting,
            "waiting": self._node.finders.obstacle(known) if region.counting else None,
            "since": region.since,
            "box": list(region.box),
            "classes": None if known.names is None else list(known.names),
            "shift": region.followed(self.view.shift),
            "hold": region.hold,
            "lessons": dict(known.lessons),
            "lapsed": dict(known.lapsed),
        }

    def start(self, is_new_source: bool = False, at_once: bool = False) -> None:
        has_state = any(region.settled or region.since for region in self.regions.values())
        # A camera that has posted a picture is not expected to post another.
        self.online = has_state and not self.source
        if self.source:
            viewer = Viewer(self._looker.turns, self._wants_every_frame, self._count_bytes)
            has_worked = not is_new_source and (has_state or self.view.reference is not None)
            self._watch = Watch(self.source, viewer, self, has_worked, at_once)
        self._events.note_change()

    async def restart(self, source: Source | None) -> None:
        """Take frames from this source from now on, or wait for posted ones."""
        async with self._changing():
            self.stop()
            if self.source and not source:  # nothing may ever come to replace the stream's states
                for region in self.regions.values():
                    region.go_offline()
            had_source = self.source is not None
            self.source, self.frame, self.error = source, None, None
            self.start(is_new_source=True, at_once=had_source)

    def stop(self) -> None:
        if self._watch:
            self._watch.stop()
        if self._holding:
            self._holding.cancel()

    async def post(self, data: bytes) -> FrameAnswers:
        """Take one picture. It sets the states at once, except in regions that have a hold."""
        if self.source:
            raise ConflictError(
                f"the node reads {self.name} from {self.source}; set its source to null to post"
            )
        frame = Still(data, time.monotonic())
        async with self._changing():
            regions = list(self.regions.values())
            pictures = await self._looker.look_once(frame, self.view, regions)
            for region, picture in zip(regions, pictures, strict=True):
                region.see_posted(picture, frame.time)
            self._count_bytes(len(data))
            self._saw(frame)
        await self._events.store()
        pairs = zip(regions, pictures, strict=True)
        return {"regions": {r.origin.region: reply_for(p, r.counting) for r, p in pairs}}

    def states(self) -> FrameAnswers:
        """As the answers to a frame that brings no news."""
        return {
            "regions": {
                name: reply_for(region.settled or Picture("", answer=region.state), region.counting)
                for name, region in self.regions.items()
            }
        }

    async def reconsider(self) -> None:
        """Apply the node's present judge. A fault here is this camera's alone."""
        try:
            async with self._changing():
                await self._looker.reconsider(list(self.regions.values()))
        except Exception:
            log.exception("applying the model to camera %s failed", self.name)

    async def redraw(self, spec: CameraSpec) -> None:
        """Store and take up a whole spec. Regions keep their states, until they are judged anew."""
        async with self._changing():
            old, view = self.regions, self.view
            drawn = outlines.of(spec["regions"], old, await self._node.judge.get(), view.shift)
            facts = {"source": spec["source"], "longest_silence": spec["longest_silence"]}
            await self._node.db.writing(
                stored.save, self.name, facts | {"secret": self.secret}, drawn
            )
            self._node.judge.note_edit()
            self.longest_silence, self.regions, moved = spec["longest_silence"], {}, []
            for name, box, _, hold, drawn_at, counting in drawn:
                region = old.get(name) or Region(Origin(self.name, name), Box(*box))
                region.set_hold(hold)
                is_turned, region.counting = counting != region.counting, counting
                if is_turned:
                    region.go_offline()
                if name not in old or is_turned or (box, drawn_at) != (region.box, region.drawn_at):
                    region.move(Box(*box), Shift(*drawn_at))
                    moved.append(region)
                self.regions[name] = region
            if moved and not self.has_moved:
                view.reference = None  # the next frame is a fresher one
            await self._looker.reconsider(list(self.regions.values()))
            if moved and self.frame and not self.source:
                pictures = await self._looker.look_once(self.frame, view, moved)
                for region, picture in zip(moved, pictures, strict=True):
                    region.settle(picture)
        await self._events.store()

    async def rename(self, region: Region, name: str) -> None:
        async with self._changing():
            await self._events.store()
            new = Origin(self.name, name)
            await self._node.db.writing(stored.rename_region, region.origin, new)
            self._node.judge.note_edit()
            region.rename(new)
            self.regions = {each.origin.region: each for each in self.regions.values()}

    async def start_afresh(self) -> None:
        async with self._changing():
            for region in self.regions.values():
                region.start_afresh()

    async def look(self, frame: Frame) -> None:
        async with self._changing():
            await self._looker.look(frame, self.view, list(self.regions.values()))
            self._saw(frame)

    async def go_offline(self, reason: str) -> None:
        if reason != self.error:
            log.warning("camera %s is offline: %s", self.name, reason)
        async with self._changing():
            for region in self.regions.values():
                region.go_offline()
            self.frame, self.online, self.error = None, False, reason
        self._events.note_change()

    async def _wait_out_holds(self) -> None:
        """A posted picture stands until the next, so its answer counts once the hold is over."""
        while any(region.changing for region in self.regions.values()):
            await asyncio.sleep(HOLD_TICK_SECONDS)
            async with self._changing():
                for region in self.regions.values():
                    if region.rival:
                        region.see_posted(region.rival, time.monotonic())

    def _wants_every_frame(self) -> bool:
        return any(region.wants_every_frame for region in self.regions.values())

    def _count_bytes(self, size: int) -> None:
        self._node.totals.add({"bytes.video": size})

    def _saw(self, frame: Frame) -> None:
        if not self.online:
            log.info("camera %s is online", self.name)
            self._events.note_change()
        self.view.note(frame)
        self.frame, self.online, self.error = frame, True, None

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        """Hold the regions, and afterwards record an event for each whose state has changed."""
        async with self._lock:
            was_online, had_failed, problem = self.online, self.error is not None, self.problem
            recording = Recording(self._node, self._events, self.view, self.regions.values())
            try:
                yield
            finally:
                is_gone, is_back = was_online and bool(self.error), had_failed and self.online
                recording.view(self.name, self.view)
                for region in self.regions.values():
                    # With no model, no state is on its way to tell that the camera is back.
                    is_news = is_gone or (is_back and not region.changing)
                    recording.region(region, not self.source, self.online, is_news)
                is_waiting = self._holding and not self._holding.done()
                if not self.source and not is_waiting:
                    self._holding = asyncio.create_task(self._wait_out_holds())
                if self.problem != problem:
                    self._events.note_change()

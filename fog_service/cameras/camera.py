"""One camera: frames in, events out."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from fog_service.cameras import outlines
from fog_service.cameras.frames import Box, Frame, Still
from fog_service.cameras.looking import Looker
from fog_service.cameras.region import Region
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.kinds import Source
from fog_service.cameras.watching import Watch
from fog_service.classifier.judge import Judge
from fog_service.events.log import EventLog
from fog_service.node import Node
from fog_service.pictures import NO_ANSWER, Answer, Origin, Picture
from fog_service.store import cameras as stored
from fogsieve.errors import ConflictError
from fogsieve.replies.cameras import CameraRow, FrameAnswers, RegionRow, RegionSpec

log = logging.getLogger(__name__)


class Camera:
    def __init__(
        self, name: str, secret: str, node: Node, looker: Looker, events: EventLog
    ) -> None:
        self.name, self.secret = name, secret
        self.source: Source | None = None
        self.regions: dict[str, Region] = {}
        self.online = False
        self.error: str | None = None
        self.frame: Frame | None = None  # the last that was looked at
        self._node, self._looker, self._events = node, looker, events
        self._lock = asyncio.Lock()  # held by whoever changes the regions
        self._watch: Watch | None = None
        self._wants_every_frame = False

    @property
    def source_text(self) -> str | None:
        return self.source.text if self.source else None

    def row(self, judge: Judge) -> CameraRow:
        post_path = f"/v1/cameras/{quote(self.name, safe='')}/frames/{self.secret}"
        return {
            "name": self.name,
            "address": str(self.source) if self.source else None,
            "post_path": None if self.source else post_path,
            "online": self.online,
            "error": self.error,
            "overloaded": self._looker.turns.overloaded,
            "regions": {name: _row(region, judge) for name, region in self.regions.items()},
        }

    def start(self) -> None:
        # A camera that has posted a picture is not expected to post another.
        has_posted = any(region.settled or region.since for region in self.regions.values())
        self.online = has_posted and not self.source
        if self.source:
            viewer = Viewer(self._looker.turns, lambda: self._wants_every_frame, self._count_bytes)
            self._watch = Watch(self.source, viewer, self)
        self._events.note_change()

    async def restart(self, source: Source | None) -> None:
        """Take frames from this source from now on, or wait for posted ones."""
        async with self._changing():
            self.stop()
            if self.source and not source:  # nothing may ever come to replace the stream's states
                for region in self.regions.values():
                    region.go_offline()
            self.source, self.frame, self.error = source, None, None
            self.start()

    def stop(self) -> None:
        if self._watch:
            self._watch.stop()

    async def post(self, data: bytes) -> FrameAnswers:
        """Take one picture, which is steady by itself."""
        if self.source:
            raise ConflictError(
                f"the node reads {self.name} from {self.source}; set its source to null to post"
            )
        frame = Still(data, time.monotonic())
        async with self._changing():
            await self._looker.look_once(frame, list(self.regions.values()))
            self._count_bytes(len(data))
            self._saw(frame)
            answers = {name: region.row() for name, region in self.regions.items()}
        await self._events.store()
        return {"regions": answers}

    async def reconsider(self) -> None:
        """Apply the node's present judge. A fault here is this camera's alone."""
        try:
            async with self._changing():
                await self._looker.reconsider(list(self.regions.values()))
        except Exception:
            log.exception("applying the model to camera %s failed", self.name)

    async def redraw(self, source: str | None, specs: Mapping[str, RegionSpec] | None) -> None:
        """Store and take up these regions. Those that stay keep their states, until judged anew."""
        async with self._changing():
            drawn = outlines.of(specs, self.regions, await self._node.judge.get())
            await self._node.db.writing(stored.save, self.name, source, self.secret, drawn)
            self._node.judge.note_edit()
            old, self.regions, moved = self.regions, {}, []
            for name, box, _ in drawn:
                region = old.get(name) or Region(Origin(self.name, name), Box(*box))
                if name not in old or region.box != box:
                    region.move(Box(*box))
                    moved.append(region)
                self.regions[name] = region
            await self._looker.reconsider(list(self.regions.values()))
            if moved and self.frame and not self.source:
                await self._looker.look_once(self.frame, moved)
        await self._events.store()

    async def start_afresh(self) -> None:
        async with self._changing():
            for region in self.regions.values():
                region.start_afresh()

    async def look(self, frame: Frame) -> None:
        async with self._changing():
            await self._looker.look(frame, list(self.regions.values()))
            self._saw(frame)

    async def go_offline(self, reason: str) -> None:
        if reason != self.error:
            log.warning("camera %s is offline: %s", self.name, reason)
        async with self._changing():
            for region in self.regions.values():
                region.go_offline()
            self.frame, self.online, self.error = None, False, reason
        self._events.note_change()

    def _count_bytes(self, size: int) -> None:
        self._node.totals.add({"bytes.video": size})

    def _saw(self, frame: Frame) -> None:
        if not self.online:
            log.info("camera %s is online", self.name)
            self._events.note_change()
        self.frame, self.online, self.error = frame, True, None

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        """Hold the regions, and afterwards record an event for each whose state has changed."""
        async with self._lock:
            was_online, had_failed = self.online, self.error is not None
            before = {region: (region.state, region.settled) for region in self.regions.values()}
            try:
                yield
            finally:
                self._wants_every_frame = any(each.changing for each in self.regions.values())
                is_gone, is_back = was_online and bool(self.error), had_failed and self.online
                for region in self.regions.values():
                    # With no model, no state is on its way to tell that the camera is back.
                    is_news = is_gone or (is_back and not region.changing)
                    self._record(region, *before.get(region, (NO_ANSWER, None)), is_news)

    def _record(self, region: Region, old: Answer, last: Picture | None, is_news: bool) -> None:
        """`old` and `last` are the state and the picture that it had before."""
        is_event = is_news or not region.state.agrees_with(old)
        # A posted picture may be the last for days, and new heads are applied to it.
        picture = None if self.source else region.settled
        if is_event or (not self.source and picture is not last):
            if picture and not self._node.keeps_pictures:
                picture = replace(picture, copy=None)
            facts = region.origin, region.state, region.since, picture
            self._events.note_state(region.origin, lambda db: stored.save_state(db, *facts))
        if is_event:
            self._node.totals.add({"cameras.events": 1})
            self._events.record(self._event(region, old.label))

    def _event(self, region: Region, previous: str | None) -> dict[str, Any]:
        return {
            **region.origin._asdict(),
            **region.row(),
            "time": region.since or time.time(),
            "previous": previous,
            "head": region.state.head,
            "online": self.online or region.state != NO_ANSWER,
        }


def _row(region: Region, judge: Judge) -> RegionRow:
    names = judge.lists.get(region.origin)
    classes = None if names is None else list(names)
    return {**region.row(), "since": region.since, "box": list(region.box), "classes": classes}

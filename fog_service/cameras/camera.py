"""One camera: frames in, events out."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Hashable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import quote

import sqlalchemy as sa

from fog_service.cameras import storage
from fog_service.cameras.answers import NO_ANSWER, Answer
from fog_service.cameras.class_list import Entry
from fog_service.cameras.frames import Frame, Still
from fog_service.cameras.looking import Looker
from fog_service.cameras.region import Region, Sighting
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.kinds import Source
from fog_service.events.log import EventLog
from fogsieve.errors import ConflictError, FogsieveError, UnauthorizedError
from fogsieve.replies.cameras import CameraRow, FrameAnswers

log = logging.getLogger(__name__)

# Between attempts to connect: at first, and at most. One that gets no answer takes 7 s itself.
PAUSE_SECONDS = (0.5, 4)
# A camera that fails is offline once its last frame is this old, so one that is back at the next
# attempts makes no events. Frames come 2 s apart, and so may the first after connecting.
GRACE_SECONDS = 7
REFUSED_PAUSE_SECONDS = 12  # cameras lock an account that fails to log in often


class _Snapshot(NamedTuple):
    """What is stored of a region."""

    state: Answer
    settled: Sighting | None
    classes: list[Entry]

    @classmethod
    def of(cls, region: Region) -> "_Snapshot":
        return cls(region.state, region.settled, list(region.classes.entries))


class Camera:
    def __init__(self, name: str, secret: str, looker: Looker, events: EventLog) -> None:
        self.name, self.secret = name, secret
        self.source: Source | None = None
        self.regions: dict[str, Region] = {}
        self.online = False
        self.error: str | None = None
        self.frame: Frame | None = None  # the last that was looked at
        self._looker, self._events = looker, events
        self._lock = asyncio.Lock()  # held by whoever changes the regions
        self._watching: asyncio.Task[None] | None = None
        self._giving_up: asyncio.Task[None] | None = None
        self._last_seen = -math.inf
        self._wants_every_frame = False

    def row(self) -> CameraRow:
        post_path = f"/v1/cameras/{quote(self.name, safe='')}/frames/{self.secret}"
        return {
            "name": self.name,
            "address": str(self.source) if self.source else None,
            "post_path": None if self.source else post_path,
            "online": self.online,
            "error": self.error,
            "overloaded": self._looker.turns.overloaded,
            "regions": {name: region.row() for name, region in self.regions.items()},
        }

    def start(self) -> None:
        # A camera that has posted a picture is not expected to post another.
        has_posted = any(region.settled or region.since for region in self.regions.values())
        self.online = has_posted and not self.source
        if self.source:
            self._watching = asyncio.create_task(self._watch(self.source))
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
        for task in filter(None, (self._watching, self._giving_up)):
            task.cancel()
        self._giving_up, self._last_seen = None, -math.inf

    async def post(self, data: bytes) -> FrameAnswers:
        """Take one picture, which is steady by itself."""
        if self.source:
            raise ConflictError(
                f"the node reads {self.name} from {self.source}; set its source to null to post"
            )
        frame = Still(data, time.monotonic())
        async with self._changing():
            await self._looker.look_once(self.name, frame, list(self.regions.values()))
            self._looker.count_bytes(len(data))
            self._saw(frame)
            return {"regions": {name: each.answer_row() for name, each in self.regions.items()}}

    async def reconsider(self) -> None:
        """Apply the node's present head."""
        async with self._changing():
            regions = list(self.regions.values())
            if self.frame and (outdated := self._looker.of_another_backbone(regions)):
                with suppress(FogsieveError):  # they are then unknown until the next frame
                    await self._looker.look_once(self.name, self.frame, outdated)
            await self._looker.reconsider(regions)

    async def redraw(self, outlines: Sequence[storage.Outline]) -> None:
        """Replace the regions. Those that keep their names keep their states, until judged anew."""
        async with self._changing():
            regions, moved, relisted = {}, [], []
            for name, box, classes in outlines:
                region = regions[name] = self.regions.get(name) or Region(name, box, classes)
                if name not in self.regions or region.box != box:
                    region.move(box)
                    moved.append(region)
                if name not in self.regions or region.classes is not classes:
                    region.classes = classes
                    relisted.append(region)
            self.regions = regions
            await self._looker.reconsider(relisted)
            if moved and self.frame and not self.source:
                await self._looker.look_once(self.name, self.frame, moved)
        self._events.note_change()

    async def _watch(self, source: Source) -> None:
        looker, pause = self._looker, PAUSE_SECONDS[0]
        viewer = Viewer(looker.turns, lambda: self._wants_every_frame, looker.count_bytes)
        while True:
            async with self._changing():
                for region in self.regions.values():
                    region.start_afresh()
            try:
                async with aclosing(source.frames(viewer)) as frames:
                    async for frame in frames:
                        async with self._changing():
                            await looker.look(self.name, frame, list(self.regions.values()))
                            self._saw(frame)
                        pause = PAUSE_SECONDS[0]
            except FogsieveError as error:
                # The traceback is in a cycle with the connection's frames, and would keep them.
                self._failed(str(error.with_traceback(None)))
                pause = REFUSED_PAUSE_SECONDS if isinstance(error, UnauthorizedError) else pause
            except Exception as error:  # a fault of ours must not end the watch for good
                log.exception("looking at camera %s failed", self.name)
                self._failed(f"looking at it failed ({type(error).__name__})")
            await asyncio.sleep(pause)
            pause = min(2 * pause, PAUSE_SECONDS[1])

    def _saw(self, frame: Frame) -> None:
        if not self.online:
            log.info("camera %s is online", self.name)
            self._events.note_change()
        if self._giving_up:
            self._giving_up.cancel()
        self._giving_up, self._last_seen = None, time.monotonic()
        self.frame, self.online, self.error = frame, True, None

    def _failed(self, reason: str) -> None:
        if not self._giving_up or self._giving_up.done():
            self._giving_up = asyncio.create_task(self._go_offline(reason))

    async def _go_offline(self, reason: str) -> None:
        await asyncio.sleep(max(0, self._last_seen + GRACE_SECONDS - time.monotonic()))
        if reason != self.error:
            log.warning("camera %s is offline: %s", self.name, reason)
        async with self._changing():
            for region in self.regions.values():
                region.go_offline()
            self.frame, self.online, self.error = None, False, reason
        self._events.note_change()

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        """Hold the regions, and afterwards store an event for each whose state has changed."""
        async with self._lock:
            was_online, had_failed = self.online, self.error is not None
            before = {name: _Snapshot.of(region) for name, region in self.regions.items()}
            try:
                yield
            finally:
                self._wants_every_frame = any(each.changing for each in self.regions.values())
                is_gone, is_back = was_online and bool(self.error), had_failed and self.online
                await self._store_changes(before, is_gone, is_back)

    async def _store_changes(
        self, before: dict[str, _Snapshot], is_gone: bool, is_back: bool
    ) -> None:
        events: list[dict[str, Any]] = []
        updates: dict[Hashable, sa.Executable] = {}
        for name, region in self.regions.items():
            old = before.get(name, _Snapshot(NO_ANSWER, None, []))
            # With no model, no state is on its way to tell that the camera is back.
            is_news = is_gone or (is_back and not region.changing)
            if is_event := is_news or not region.state.agrees_with(old.state):
                events.append(self._event(region, old.state.label))
            # A posted picture may be the last for days, and new heads are applied to it.
            if is_event or (not self.source and region.settled is not old.settled):
                updates[self.name, name, "state"] = storage.state_update(self.name, region)
            if region.classes.entries != old.classes:
                updates[self.name, name, "classes"] = storage.classes_update(self.name, region)
        if updates:
            self._looker.count_events(len(events))
            await self._events.record(events, updates)

    def _event(self, region: Region, previous: str | None) -> dict[str, Any]:
        return region.state._asdict() | {
            "time": region.since or time.time(),
            "camera": self.name,
            "region": region.name,
            "previous": previous,
            "online": self.online or region.state != NO_ANSWER,
        }

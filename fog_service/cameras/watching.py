"""Staying connected to one camera: when to try again, and when to call it offline."""

import asyncio
import logging
import math
import time
from contextlib import aclosing
from typing import Protocol

from fog_service.cameras.frames import Frame
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.kinds import Source
from fogsieve.errors import FogsieveError, UnauthorizedError

log = logging.getLogger(__name__)

# Between attempts to connect: at first, and at most. One that gets no answer takes 7 s itself.
PAUSE_SECONDS = (0.5, 4)
# Cameras lock a client out after five wrong logins in half an hour, and one attempt may make two.
REFUSED_PAUSE_SECONDS = 30 * 60
# These come first for a login that has worked, since some cameras refuse all while they start.
DOUBTED_PAUSE_SECONDS = (15, 5 * 60)


class Watched(Protocol):
    name: str

    async def start_afresh(self) -> None:
        """The frames to come are of a new connection."""

    async def look(self, frame: Frame) -> None: ...

    async def go_offline(self, reason: str) -> None: ...


class Watch:
    """It runs from when it is made until it is stopped, whatever fails."""

    def __init__(
        self, source: Source, viewer: Viewer, camera: Watched, has_worked: bool = False
    ) -> None:
        """`has_worked` says that the source gave frames before the node was last started."""
        self._source, self._viewer, self._camera = source, viewer, camera
        # A password that can be read in two ways makes two wrong logins a try, so it has fewer.
        early_pauses = DOUBTED_PAUSE_SECONDS[len(source.logins) - 1 :]
        self._doubted_pauses = iter(early_pauses if has_worked else ())
        self._last_seen = -math.inf
        self._giving_up: asyncio.Task[None] | None = None
        self._watching = asyncio.create_task(self._watch())

    def stop(self) -> None:
        self._watching.cancel()
        self._keep_hoping()

    async def _watch(self) -> None:
        pause = PAUSE_SECONDS[0]
        while True:
            try:
                await self._camera.start_afresh()
                async with aclosing(self._source.frames(self._viewer)) as frames:
                    async for frame in frames:
                        await self._camera.look(frame)
                        self._keep_hoping()
                        self._last_seen, pause = time.monotonic(), PAUSE_SECONDS[0]
                        self._doubted_pauses = iter(DOUBTED_PAUSE_SECONDS)
            except UnauthorizedError as error:
                pause = next(self._doubted_pauses, REFUSED_PAUSE_SECONDS)
                self._failed(f"{error.with_traceback(None)}; {_next_login(pause)}")
            except FogsieveError as error:
                # The traceback is in a cycle with the connection's frames, and would keep them.
                self._failed(str(error.with_traceback(None)))
            except Exception as error:
                log.exception("looking at camera %s failed", self._camera.name)
                self._failed(f"looking at it failed ({type(error).__name__})")
            await asyncio.sleep(pause)
            pause = min(2 * pause, PAUSE_SECONDS[1])

    def _keep_hoping(self) -> None:
        if self._giving_up:
            self._giving_up.cancel()
        self._giving_up = None

    def _failed(self, reason: str) -> None:
        self._keep_hoping()
        self._giving_up = asyncio.create_task(self._give_up(reason))

    async def _give_up(self, reason: str) -> None:
        """Once the next frame is overdue, so that a camera that is soon back makes no event."""
        overdue = self._last_seen + self._source.pace.usual_wait
        await asyncio.sleep(max(0, overdue - time.monotonic()))
        await self._camera.go_offline(reason)


def _next_login(pause: float) -> str:
    wait = f"{pause / 60:.0f} minutes" if pause >= 120 else f"{pause:.0f} s"
    return (
        f"so that the camera does not lock the node out, the next try is after {wait},"
        " or at once when you change the source or give it again"
    )

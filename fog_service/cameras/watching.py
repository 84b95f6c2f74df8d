"""Staying connected to one camera: when to try again, and when to call it offline."""

import asyncio
import logging
import math
import time
from contextlib import aclosing
from typing import Protocol

from fog_service.cameras.frames import Frame
from fog_service.cameras.sources import hosts
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.kinds import Source
from fogsieve.errors import FogsieveError, UnauthorizedError

log = logging.getLogger(__name__)

# Between attempts to connect: at first, and at most. One that gets no answer takes 7 s itself.
PAUSE_SECONDS = (0.5, 4)
TURN_SECONDS = 15  # the longest that a camera waits for its turn before it is offline


class Watched(Protocol):
    name: str

    async def start_afresh(self) -> None:
        """The frames to come are of a new connection."""

    async def look(self, frame: Frame) -> None: ...

    async def go_offline(self, reason: str) -> None: ...


class Watch:
    """It runs from when it is made until it is stopped, whatever fails."""

    def __init__(
        self,
        source: Source,
        viewer: Viewer,
        camera: Watched,
        has_worked: bool = False,
        at_once: bool = False,
    ) -> None:
        """`has_worked` says that the source gave frames before the node was last started.

        With `at_once`, the first try does not wait for the other cameras at its address.
        """
        self._source, self._viewer, self._camera = source, viewer, camera
        self._host, self._at_once = source.host, at_once
        self._host.join(camera.name)
        self._login = hosts.Login(source.login_text, has_worked)
        # A password that can be read in two ways makes two wrong logins a try, so it has fewer.
        early_pauses = hosts.DOUBTED_PAUSE_SECONDS[len(source.logins) - 1 :]
        self._doubted_pauses = iter(early_pauses if has_worked else ())
        self._last_seen = -math.inf
        self._giving_up: asyncio.Task[None] | None = None
        self._watching = asyncio.create_task(self._watch())

    def stop(self) -> None:
        self._watching.cancel()
        self._keep_hoping()
        self._host.leave(self._camera.name)

    async def _watch(self) -> None:
        name, pause = self._camera.name, PAUSE_SECONDS[0]
        while True:
            await self._wait_for_turn()
            try:
                await self._camera.start_afresh()
                async with aclosing(self._source.frames(self._viewer)) as frames:
                    is_first = True
                    async for frame in frames:
                        if is_first:
                            self._accepted()
                        is_first = False
                        await self._camera.look(frame)
                        self._keep_hoping()
                        self._last_seen, pause = time.monotonic(), PAUSE_SECONDS[0]
            except UnauthorizedError as error:
                tries = len(self._source.logins)
                self._host.note_refused(name, self._login, tries)
                pause = next(self._doubted_pauses, hosts.REFUSED_PAUSE_SECONDS)
                wait = max(pause, self._host.pause_left(self._login, tries))
                self._failed(f"{error.with_traceback(None)}; {_next_login(wait)}")
            except FogsieveError as error:
                # The traceback is in a cycle with the connection's frames, and would keep them.
                self._failed(str(error.with_traceback(None)))
            except Exception as error:
                log.exception("looking at camera %s failed", name)
                self._failed(f"looking at it failed ({type(error).__name__})")
            self._host.end_turn(name)
            await asyncio.sleep(pause)
            pause = min(2 * pause, PAUSE_SECONDS[1])

    async def _wait_for_turn(self) -> None:
        """Until the other cameras at its address leave it room for a wrong login."""
        host, began, told_pause = self._host, time.monotonic(), 0.0
        while not self._at_once:
            pause = host.pause_left(self._login, len(self._source.logins))
            if not pause and host.take_turn(self._camera.name, self._login, began):
                break
            if pause > told_pause:
                self._failed(
                    f"{self._source} refused the user name or password; {_next_login(pause)}"
                )
            elif not self._giving_up and time.monotonic() - began > TURN_SECONDS:
                self._failed(f"{self._source} does not answer the other cameras that it serves")
            told_pause = pause
            await asyncio.sleep(PAUSE_SECONDS[0])
        self._at_once = False

    def _accepted(self) -> None:
        self._login = self._login._replace(has_worked=True)
        self._doubted_pauses = iter(hosts.DOUBTED_PAUSE_SECONDS)
        self._host.note_accepted(self._login)
        self._host.end_turn(self._camera.name)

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

"""What the cameras at one address share, such as a recorder's channels: a limit on wrong logins.

A device locks a client out after five wrong logins in half an hour, whichever channels made them.
"""

import asyncio
import math
import time
from typing import NamedTuple
from weakref import WeakValueDictionary

from fogsieve.errors import UnavailableError

REFUSED_PAUSE_SECONDS = 30 * 60
# These come first, since some devices refuse all logins while they start.
DOUBTED_PAUSE_SECONDS = (15, 5 * 60)
VERDICT_SECONDS = 5  # within which a device refuses a login, if it is going to
SPARE_SNAPSHOTS = 4  # a second, beside each camera's one: for a region that seems to be changing


class Login(NamedTuple):
    text: str
    has_worked: bool  # a new channel may be refused for its path, which says nothing of the others


class Host:
    def __init__(self) -> None:
        self._cameras: set[str] = set()
        self._refusals: list[tuple[str, Login]] = []  # one for each wrong login, with its camera
        self._last_refusal = -math.inf
        self._accepted: dict[str, float] = {}  # when each login last was
        self._trying, self._verdict_due = "", -math.inf  # the camera whose turn it is
        self._next_snapshot = -math.inf

    def join(self, camera: str) -> None:
        self._cameras.add(camera)

    def leave(self, camera: str) -> None:
        self._cameras.discard(camera)
        self.end_turn(camera)
        if not self._cameras:
            self._refusals.clear()

    def pause_left(self, login: Login, tries: int = 1) -> float:
        """Seconds until the login may be tried. One camera's refusals are its own affair."""
        is_refused = any(login == refused for _, refused in self._refusals)
        if not is_refused or len({camera for camera, _ in self._refusals}) < 2:
            return 0
        pauses = DOUBTED_PAUSE_SECONDS[len(self._refusals) + tries - 3 :]
        pause = next(iter(pauses), REFUSED_PAUSE_SECONDS)
        return max(0, self._last_refusal + pause - time.monotonic())

    def take_turn(self, camera: str, login: Login, waiting_since: float) -> bool:
        """Cameras connect one at a time, until their login has been accepted."""
        if self._accepted.get(login.text, -math.inf) >= waiting_since:
            return True
        if time.monotonic() < self._verdict_due:
            return False
        self._trying, self._verdict_due = camera, time.monotonic() + VERDICT_SECONDS
        return True

    def end_turn(self, camera: str) -> None:
        if camera == self._trying:
            self._verdict_due = -math.inf

    def note_accepted(self, login: Login) -> None:
        self._accepted[login.text] = time.monotonic()
        self._refusals = [each for each in self._refusals if each[1].text != login.text]

    def note_refused(self, camera: str, login: Login, tries: int) -> None:
        if time.monotonic() - self._last_refusal > 2 * REFUSED_PAUSE_SECONDS:
            self._refusals.clear()  # those logins are no longer in use
        self._refusals += tries * [(camera, login)]
        self._last_refusal = time.monotonic()
        self._accepted.pop(login.text, None)

    async def before_snapshot(self, login: Login) -> None:
        """Each one is a login. They are spread out, so that a refusal stops those after it."""
        start = max(time.monotonic(), self._next_snapshot)
        self._next_snapshot = start + 1 / (len(self._cameras) + SPARE_SNAPSHOTS)
        await asyncio.sleep(start - time.monotonic())
        if self.pause_left(login):
            raise UnavailableError("the camera refused the user name or password")


_hosts: WeakValueDictionary[str, Host] = WeakValueDictionary()


def host_at(address: str) -> Host:
    return _hosts.setdefault(address, Host())

"""How long to wait for a camera. Most give many frames a second, and some give two a minute."""

import time
from statistics import median_low

from fogsieve.errors import UnavailableError

SHORTEST_WAIT_SECONDS = 7
ORDINARY_WAIT_SECONDS = 17  # at most, since an ordinary camera that stalls is offline within 20 s
LONGEST_WAIT_SECONDS = 35  # for a stream's start, or frames 30 s apart, with some to spare
BURST_SECONDS = 0.5  # frames that come closer together count as one
GAPS_WAITED = 2.5  # so that one frame may be lost
GAPS_REMEMBERED = 240
SLOW_GAPS = 3  # of the last five, make a slow camera; fewer are an ordinary one's hiccups


class Pace:
    """One source's, through all its connections. One thread may note frames while another asks."""

    def __init__(self) -> None:
        self._gaps: tuple[float, ...] = ()  # between bursts, newest first
        self._bursts = 0  # of this connection
        self._burst_began = self._last = time.monotonic()
        self._may_be_slow = False

    def connect(self) -> None:
        """The frames to come are of a new connection."""
        if self._bursts:
            self._may_be_slow = self._bursts < SLOW_GAPS and self.is_overdue
        self._bursts, self._last = 0, time.monotonic()

    def note_frame(self) -> None:
        now = time.monotonic()
        if not self._bursts:
            self._may_be_slow |= now - self._last > ORDINARY_WAIT_SECONDS
            self._bursts, self._burst_began = 1, now
        elif now - self._burst_began >= BURST_SECONDS:
            self._gaps = (now - self._last, *self._gaps)[:GAPS_REMEMBERED]
            self._bursts, self._burst_began = self._bursts + 1, now
        self._last = now

    @property
    def usual_wait(self) -> float:
        """The longest silence that the frames so far make likely."""
        gaps = self._gaps or (0,)
        longest, usual = max(gaps), median_low(gaps[: 2 * SLOW_GAPS - 1])
        return max(
            SHORTEST_WAIT_SECONDS,
            min(GAPS_WAITED * longest, ORDINARY_WAIT_SECONDS),
            min(GAPS_WAITED * usual, LONGEST_WAIT_SECONDS),
        )

    @property
    def patience(self) -> float:
        """The longest silence to put up with now. A new connection may have another pace."""
        is_new = self._bursts <= SLOW_GAPS
        if not self._bursts or (is_new and self._may_be_slow):
            return LONGEST_WAIT_SECONDS
        return max(self.usual_wait, ORDINARY_WAIT_SECONDS if is_new else 0)

    @property
    def seconds_left(self) -> float:
        return self._last + self.patience - time.monotonic()

    @property
    def is_overdue(self) -> bool:
        return self.seconds_left <= 0

    @property
    def has_begun(self) -> bool:
        return self._bursts > 0

    def silent(self) -> UnavailableError:
        return UnavailableError(f"the camera has sent nothing for {self.patience:.0f} s")

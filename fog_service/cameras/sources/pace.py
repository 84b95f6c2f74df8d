"""How long to wait for a camera. Most give many frames a second, and some give two a minute."""

import time

from fogsieve.errors import UnavailableError

SHORTEST_WAIT_SECONDS = 7
LONGEST_WAIT_SECONDS = 35  # for a stream's start, or frames 30 s apart, with some to spare
# While the pace is not known. An ordinary camera that stalls must be offline within 20 s.
TRIAL_WAIT_SECONDS = 17
TRIAL_FRAMES, TRIAL_SECONDS = 4, 0.5  # fewer or quicker frames may be a restream's stored ones
GAPS_WAITED = 2.5  # so that one frame may be lost
MEMORY_SECONDS = 120  # of the longest gap between frames


class Pace:
    """One source's, through all its connections. One thread may note frames while another asks."""

    def __init__(self) -> None:
        self._gap, self._gap_noted = 0.0, 0.0
        self._frames = 0
        self._first = self._last = time.monotonic()
        self._may_be_slow = False

    def connect(self) -> None:
        """The frames to come are of a new connection."""
        if self._frames:
            self._may_be_slow = self._is_on_trial and self.is_overdue
        self._frames, self._last = 0, time.monotonic()

    def note_frame(self) -> None:
        now = time.monotonic()
        if not self._frames:
            self._first = now
        elif (gap := now - self._last) >= self._gap / 2:
            self._gap, self._gap_noted = max(gap, self._gap), now
        elif now - self._gap_noted > MEMORY_SECONDS:
            self._gap = gap
        self._last = now
        self._frames += 1

    @property
    def usual_wait(self) -> float:
        """The longest silence that the frames so far make likely."""
        return min(max(SHORTEST_WAIT_SECONDS, GAPS_WAITED * self._gap), LONGEST_WAIT_SECONDS)

    @property
    def patience(self) -> float:
        """The longest silence to put up with now."""
        if not self._frames or (self._is_on_trial and self._may_be_slow):
            return LONGEST_WAIT_SECONDS
        return max(self.usual_wait, TRIAL_WAIT_SECONDS if self._is_on_trial else 0)

    @property
    def seconds_left(self) -> float:
        return self._last + self.patience - time.monotonic()

    @property
    def is_overdue(self) -> bool:
        return self.seconds_left <= 0

    @property
    def has_begun(self) -> bool:
        return self._frames > 0

    def silent(self) -> UnavailableError:
        return UnavailableError(f"the camera has sent nothing for {self.patience:.0f} s")

    @property
    def _is_on_trial(self) -> bool:
        return self._frames < TRIAL_FRAMES or self._last - self._first < TRIAL_SECONDS

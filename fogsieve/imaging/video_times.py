"""When each frame of a video file is shown, whatever faults its timestamps have."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby, pairwise
from typing import NamedTuple

import av

# In formats that may be joined end to end, such as MPEG-TS, a longer step is a joint and no pause.
LONGEST_STEP_SECONDS = 65


class Shown(NamedTuple):
    frame: av.VideoFrame
    time: float  # seconds from the video's start
    until: float


class Timeline:
    """A frame has two timestamps: when to show it, and when it left the decoder.

    AVI files, and copies made from them, hold only the second truly. So both are followed, and the
    one that has been out of order less often counts.
    """

    def __init__(self, tick: float, usual_step: float, first_stamp: int, has_joints: bool) -> None:
        self._tick, self._usual_step, self._first_stamp = tick, usual_step, first_stamp
        longest_step = max(LONGEST_STEP_SECONDS, 3 * usual_step) if has_joints else float("inf")
        self._by_pts, self._by_dts = (_Clock(tick, usual_step, longest_step) for _ in range(2))
        self._start: float | None = None
        self._time = 0.0

    def place(self, frames: Iterable[av.VideoFrame | None]) -> Iterator[Shown]:
        """None stands for damage. A frame lasts until the next, but not across damage."""
        for _, run in groupby(frames, key=lambda frame: frame is None):
            timed = (
                (frame, self._read(frame, following))
                for frame, following in pairwise(chain(run, [None]))
                if frame is not None
            )
            steps = [self._usual_step]
            for (frame, time), following in pairwise(chain(timed, [None])):  # type: ignore[misc]
                if following:
                    steps = [steps[-1], following[1] - time]
                    yield Shown(frame, time, following[1])
                else:
                    yield Shown(frame, time, time + max(min(steps), frame.duration * self._tick))

    def _read(self, frame: av.VideoFrame, following: av.VideoFrame | None) -> float:
        if self._start is None:  # later than 0 if the first frames are damaged
            lost = 0 if frame.pts is None else (frame.pts - self._first_stamp) * self._tick
            self._start = lost if 0 < lost < LONGEST_STEP_SECONDS else 0
        self._by_pts.read(frame.pts, following.pts if following else None)
        self._by_dts.read(frame.dts, following.dts if following else None)
        clock = min(self._by_pts, self._by_dts, key=lambda clock: clock.faults)
        self._time = max(self._time, round(self._start + clock.time, 6))
        return self._time


class _Clock:
    """Follows one kind of timestamp. A frame whose stamp is of no use comes at the usual step."""

    def __init__(self, tick: float, usual_step: float, longest_step: float) -> None:
        self._tick, self._usual_step, self._longest_step = tick, usual_step, longest_step
        self.time, self.faults = -usual_step, 0
        self._stamp: int | None = None  # the last that was of use
        self._stamp_time = 0.0

    def read(self, stamp: int | None, following: int | None) -> None:
        before, last = self._stamp, self.time
        self.time += self._usual_step
        if stamp is None or stamp == before or _is_stray(before, stamp, following):
            self.faults += 1
            return
        if before is not None:
            step = (stamp - before) * self._tick
            if 0 < step <= self._longest_step:
                self.time = max(last, self._stamp_time + step)
            else:  # another recording begins here
                self.faults += 1
        self._stamp, self._stamp_time = stamp, self.time


def _is_stray(before: int | None, stamp: int, following: int | None) -> bool:
    """Whether its neighbours are in order, and it is not between them."""
    if before is None or following is None:
        return False
    return before < following and not before <= stamp <= following

"""When a run of answers amounts to a change of state."""

import math

# A change is to be reported within 3 s. This long after the last look that lacked it leaves 0.3 s
# for a frame to arrive and be judged.
DEADLINE_SECONDS = 2.7
# What that leaves where looks are 2 s apart, as many cameras' key frames are.
SHORTEST_HOLD_SECONDS = 0.7
# Half of the 3 s that a change may last, so that one noticed late is still there at the end.
LONGEST_HOLD_SECONDS = 1.5


class Steadiness:
    """Follows one region's answers. A new one counts once every look for a while has given it."""

    def __init__(self) -> None:
        self.since = self.due = math.inf  # when the new answer was first seen, and when it counts
        self._candidate: str | None = None
        self._looked = -math.inf

    @property
    def waiting(self) -> bool:
        return self.due != math.inf

    def same(self, time: float) -> None:
        """This look gave the present state."""
        self.due, self._looked = math.inf, time

    def different(self, label: str | None, time: float) -> bool:
        """This look gave another answer (None for unknown). Returns whether that now counts."""
        if not self.waiting or label != self._candidate:
            hold = min(self._looked + DEADLINE_SECONDS - time, LONGEST_HOLD_SECONDS)
            self._candidate, self.since = label, time
            self.due = time + max(hold, SHORTEST_HOLD_SECONDS)
        self._looked = time
        if not self.is_due(time):
            return False
        self.due = math.inf
        return True

    def is_due(self, time: float) -> bool:
        return time >= self.due - 0.005  # frames' times are rounded to milliseconds

"""When a run of answers amounts to a change of state."""

import math
from collections import Counter
from collections.abc import Hashable

# A change is to be reported within 3 s. This long after the last look that lacked it leaves 0.3 s
# for a frame to arrive and be judged.
DEADLINE_SECONDS = 2.7
# What that leaves where looks are 2 s apart, as many cameras' key frames are.
SHORTEST_HOLD_SECONDS = 0.7
# Half of the 3 s that a change may last, so that one noticed late is still there at the end.
LONGEST_HOLD_SECONDS = 1.5
# Where other answers take turns and none holds, the commonest counts once the state has been
# missed for the first of these, and any counts after the second.
ABSENCE_SECONDS, LONGEST_ABSENCE_SECONDS = 2.2, 3


class Steadiness:
    """Follows one region's answers. A new one counts once every look for a while has given it.

    That while is as long as the deadline allows, but between the shortest and the longest hold.
    With a `hold`, the state instead ends once no look has given it for that many seconds.
    """

    def __init__(self, hold: float | None = None) -> None:
        self._hold = hold
        self.since = self.due = math.inf  # when the new answer was first seen, and when it counts
        self._candidate: Hashable = None
        self._looked = -math.inf
        self._left = math.inf  # when the present state was first missed
        self._votes = Counter[Hashable]()  # the answers since then

    @property
    def waiting(self) -> bool:
        return self.due != math.inf

    def same(self, time: float) -> None:
        """This look gave the present state."""
        self.due, self._looked = math.inf, time

    def different(self, answer: Hashable, time: float) -> bool:
        """This look gave another answer. Returns whether that now counts."""
        if not self.waiting:
            self._left, self._votes = time, Counter()
        self._votes[answer] += 1
        if self._hold is not None:
            self.since, self.due = self._left, self._left + self._hold
        elif not self.waiting or answer != self._candidate:
            hold = min(self._looked + DEADLINE_SECONDS - time, LONGEST_HOLD_SECONDS)
            self._candidate, self.since = answer, time
            self.due = time + max(hold, SHORTEST_HOLD_SECONDS)
        self._looked = time
        is_commonest = self._votes[answer] == max(self._votes.values())
        longest = ABSENCE_SECONDS if is_commonest else LONGEST_ABSENCE_SECONDS
        if self._hold is None and time - self._left >= longest:
            self.since = self._left
        elif not self.is_due(time):
            return False
        self.due = math.inf
        return True

    def is_due(self, time: float) -> bool:
        return time >= self.due - 0.005  # frames' times are rounded to milliseconds

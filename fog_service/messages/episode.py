"""When a condition that comes and goes is worth a message."""

import math
from typing import NamedTuple


class Timing(NamedTuple):
    seconds: float  # that the condition must last
    quiet: float  # from the end of one such spell to the next message, at least


class Episode(NamedTuple):
    """A spell in which the condition holds gets one message at most. Times are Unix seconds.

    Every spell that lasts long enough renews the quiet time, told or not. So a condition that
    flaps gets one message in all, and another if it then stays.
    """

    holds: bool | None = None  # at the last look; None if nobody could tell
    since: float | None = None  # when the spell began. Not being able to tell does not end it.
    told: bool = False
    quiet_until: float = 0
    event: int | None = None  # the last that showed the condition

    def due(self, timing: Timing) -> float:
        """When the message must go, if nothing changes."""
        if self.since is None or not self.holds or self.told:
            return math.inf
        return max(self.since + timing.seconds, self.quiet_until)

    def seeing(self, holds: bool | None, at: float, timing: Timing) -> "Episode":
        # After the clock was set back, no time lies further ahead than it could.
        since = None if self.since is None else min(self.since, at)
        quiet_until = min(self.quiet_until, at + timing.quiet)
        if holds is False:
            was_long = self.told or (since is not None and at - since >= timing.seconds)
            return Episode(False, quiet_until=at + timing.quiet if was_long else quiet_until)
        since = at if holds and since is None else since
        return self._replace(holds=holds, since=since, quiet_until=quiet_until)

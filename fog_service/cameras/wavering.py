"""Holding back a count that goes up and down by one."""

import math
from collections import Counter
from collections.abc import Hashable

from fog_service.pictures import Answer

MEMORY_SECONDS = 60  # a step that comes again within this is a waver,
LASTING_SECONDS = 20  # which counts only once it has lasted so long


class Wavering:
    """One region's. The first thing to come and the last to go are always news."""

    def __init__(self) -> None:
        self._steps: dict[Hashable, float] = {}  # when each step that was taken last came
        self._step: Hashable = None  # the one under way
        self._began = self._last = math.inf  # when the state was first missed, and the last look

    def holds_back(self, state: Answer, answer: Answer, at: float) -> bool:
        self._step = (state.gist, answer.gist) if _is_small_step(state, answer) else None
        self._steps = {step: t for step, t in self._steps.items() if at - t < MEMORY_SECONDS}
        self._began, self._last = min(self._began, at), at
        if self._step not in self._steps:
            return False
        self._steps[self._step] = at
        return at - self._began < LASTING_SECONDS

    def settle(self, state: Answer, answer: Answer) -> None:
        """The answer becomes the state, or bears it out."""
        if self._step == (state.gist, answer.gist):
            self._steps[self._step] = self._last
        self._step, self._began = None, math.inf


def _is_small_step(one: Answer, other: Answer) -> bool:
    """One thing has come or gone, or has got another name."""
    old, new = (Counter({**dict(each.counts or ()), "": each.unnamed}) for each in (one, other))
    changes = (new - old).total(), (old - new).total()
    return max(changes) == 1 and old.total() > 0 and new.total() > 0

"""The cameras' share of the CPU."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fogsieve.service.cores import cores

log = logging.getLogger(__name__)

LATE_SECONDS = 2  # the usual time between looks: a turn that takes longer costs one
OVERLOAD_SECONDS = 30  # for which one late turn is reported


class Turns:
    """As many cameras work at once as there are cores, in order of asking.

    So however many there are, a request to REST waits behind a few pictures at most, and a camera
    that has waited looks at its newest frame.
    """

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(cores())
        self._last_late = -math.inf

    @property
    def overloaded(self) -> bool:
        return time.monotonic() - self._last_late < OVERLOAD_SECONDS

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        asked = time.monotonic()
        async with self._places:
            yield
        if time.monotonic() - asked > LATE_SECONDS:
            if not self.overloaded:
                log.warning("the node is overloaded, and looks at its cameras less often")
            self._last_late = time.monotonic()

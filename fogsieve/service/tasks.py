"""The asyncio patterns that the services' loops are built from."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from fogsieve.errors import FogsieveError

log = logging.getLogger(__name__)

RETRY_SECONDS = 5


async def race(*coroutines: Coroutine[Any, Any, None]) -> None:
    """Run until the first one ends, cancel the rest, and end as it did."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


class Bell:
    """Wakes every waiter to look at its own condition again."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()
        self._rung = asyncio.Event()

    async def until(self, condition: Callable[[], object], seconds: float | None = None) -> None:
        """Wait for the condition, or for `seconds` if that is sooner."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self._rung.wait()

    async def until_changed(
        self, look: Callable[[], object], seen: object, seconds: float | None = None
    ) -> None:
        """Wait until `look` gives something other than `seen`."""
        await self.until(lambda: look() != seen, seconds)


async def persist(work: Callable[[], Awaitable[None]]) -> None:
    """Start the work again whenever it fails, as it does while the disk is full."""
    while True:
        try:
            await work()
        except Exception as error:
            log.error(
                "this will be retried: %s", error, exc_info=not isinstance(error, FogsieveError)
            )
            await asyncio.sleep(RETRY_SECONDS)

"""Working on the next batch of pictures while the last one's result is being used."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from typing import TypeVar

from fog_service.pictures import Item

T = TypeVar("T")
Batches = AsyncIterator[list[Item]]


async def prefetched(
    batches: Batches, work: Callable[[list[Item]], Awaitable[T]], room: asyncio.Semaphore | None
) -> AsyncGenerator[tuple[list[Item], T], None]:
    """Each batch with its result, in order; the next is begun early so that no core waits.

    A batch holds a place in `room` until it is done with, which bounds the memory of all callers
    that share the room. Batches that are in memory anyway need none.
    """
    room = room or asyncio.Semaphore(2)
    begun: deque[tuple[list[Item], asyncio.Future[T]]] = deque()

    async def begin() -> bool:
        with ExitStack() as undo:
            await room.acquire()
            undo.callback(room.release)
            if batch := await anext(batches, None):
                begun.append((batch, asyncio.ensure_future(work(batch))))
                undo.pop_all()
        return bool(batch)

    def end() -> None:
        batch, result = begun.popleft()
        result.cancel()
        batch.clear()  # whoever still refers to it
        room.release()

    try:
        while begun or await begin():
            if not room.locked():  # to wait for a place while holding one could deadlock
                await begin()
            yield begun[0][0], await begun[0][1]
            end()
    finally:
        while begun:
            end()

"""Every byte of the link passes through here, to be counted and held to the daily budget.

gRPC tells nothing of TLS, framing or pings, so it dials a loopback socket that this relays.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Iterator

from fog_service.store.totals import Totals
from fogsieve.addresses import split_address
from fogsieve.errors import UnavailableError
from fogsieve.service.tasks import race

DAY = 86_400
CONNECT_SECONDS = 8
READ_BYTES = 256 * 1024


class ByteMeter:
    def __init__(self, totals: Totals, daily_budget: int | None) -> None:
        self._totals = totals
        self._budget = daily_budget
        saved = totals.read()
        self._day, self._spent = saved["budget.day"], saved["budget.spent"]
        self.heard = time.monotonic()  # when bytes last came from the server
        self._backbone_bytes = 0  # how many of the next to be received are a backbone's

    def allowance(self) -> int:
        """How many bytes may cross next; 0 until the UTC day ends once the budget is spent."""
        if (today := int(time.time() // DAY)) != self._day:
            self._totals.add({"budget.day": today - self._day, "budget.spent": -self._spent})
            self._day, self._spent = today, 0
        if self._budget is None:
            return READ_BYTES
        return max(0, min(READ_BYTES, self._budget - self._spent))

    def left_of(self, share: float) -> float:
        """What is unspent of this share of today's budget."""
        self.allowance()
        return math.inf if self._budget is None else share * self._budget - self._spent

    @contextlib.contextmanager
    def carrying_backbone(self, size: int) -> Iterator[None]:
        """Count a piece of this size, and its framing, apart from learning's bytes."""
        self._backbone_bytes = size + size // 200 + 256
        try:
            yield
        finally:
            self._backbone_bytes = 0

    @contextlib.asynccontextmanager
    async def relay(self, address: str) -> AsyncIterator[str]:
        """Connect to the server, and yield the loopback address that leads to it, once."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                # Of a name's several addresses the first to answer wins: dead replicas are skipped.
                far_reader, far_writer = await asyncio.open_connection(
                    *split_address(address), happy_eyeballs_delay=0.5
                )
        except OSError as error:
            raise UnavailableError(f"cannot reach the server at {address}") from error
        self.heard = time.monotonic()

        near = asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]]()
        listener = await asyncio.start_server(lambda *ends: near.put_nowait(ends), "127.0.0.1", 0)

        async def carry() -> None:
            with contextlib.closing(listener):
                reader, writer = await near.get()
            with contextlib.suppress(OSError), contextlib.closing(writer):
                up = self._pump(reader, far_writer, "sent")
                await race(up, self._pump(far_reader, writer, "received"))

        carrying = asyncio.create_task(carry())
        try:
            yield f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        finally:
            carrying.cancel()
            far_writer.transport.abort()

    async def _pump(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, direction: str
    ) -> None:
        while (allowance := self.allowance()) and (data := await reader.read(allowance)):
            if direction == "received":
                self.heard = time.monotonic()
            if writer.is_closing():
                return
            self._spent += len(data)
            apart = min(len(data), self._backbone_bytes) if direction == "received" else 0
            self._backbone_bytes -= apart
            counts = {f"bytes.{direction}": len(data) - apart, "bytes.backbone": apart}
            self._totals.add(counts | {"budget.spent": len(data)})
            writer.write(data)
            await writer.drain()

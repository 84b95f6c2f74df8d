"""The node's half of one stream, from its Welcome until the link breaks."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import grpc

from fog_service import status
from fog_service.link.byte_meter import ByteMeter
from fog_service.node import Node
from fog_service.store import outbox
from fogsieve.coding import head_updates
from fogsieve.errors import InvalidError, UnavailableError
from fogsieve.link import chunks, counters, quality
from fogsieve.link.counters import Readings
from fogsieve.link.quality import Scores
from fogsieve.service.tasks import race
from fogsieve.v1 import link_pb2 as pb

Call = grpc.aio.StreamStreamCall[pb.Up, pb.Down]

# The server answers everything, so this long with an answer owed and no byte heard is a dead link.
SILENCE_SECONDS = 12
# While a round is on its way the node reports this often, for at most HURRY_LASTS.
HURRY_SECONDS, HURRY_LASTS = 10, 120
SETTLE_SECONDS = 0.3  # a report waits for the rest of a burst of news


class Download:
    """The head update that is arriving. It outlives streams, so that a broken one resumes."""

    def __init__(self) -> None:
        self.update = chunks.Assembler()
        self.start_over = False  # the last one did not fit this node's head: ask for a whole one


class NodeSession:
    def __init__(self, node: Node, call: Call, download: Download, meter: ByteMeter) -> None:
        self._node, self._link = node, node.link
        self._call = call
        self._download = download
        self._meter = meter
        self._writing = asyncio.Lock()
        self._owed: dict[str, float] = {}  # the kinds of answer awaited, and since when
        self._receipt: pb.Receipt | None = None
        self._unlearned: list[float] = []  # when each delivered parcel's first image came
        self._reported: Readings | None = None
        self._scores: Scores | None = None
        self._updates = 0
        self._news = True  # the server would want a report

    async def run(self, hello: pb.Hello, agree: Callable[[pb.Welcome], Awaitable[None]]) -> None:
        async def converse() -> None:
            self._owed["welcome"] = time.monotonic()
            await self._send(pb.Up(hello=hello))
            welcome = (await self._read()).welcome
            del self._owed["welcome"]
            await agree(welcome)
            await self._node.rounds.resume_after(welcome.last)
            self._link.welcomed(welcome.last)
            await race(
                self._listen(),
                self._deliver(welcome.parcel),
                self._keep_reporting(),
                self._time_learning(),
            )

        await race(converse(), self._watch())

    async def _watch(self) -> None:
        while True:
            now = time.monotonic()
            owed_since = max(min(self._owed.values(), default=now), self._meter.heard)
            if now - owed_since >= SILENCE_SECONDS:
                raise UnavailableError("the link fell silent")
            await asyncio.sleep(SILENCE_SECONDS - (now - owed_since))

    async def _listen(self) -> None:
        while True:
            message = await self._read()
            match message.WhichOneof("kind"):
                case "receipt":
                    self._receipt = message.receipt
                case "standing":
                    self._owed.pop("standing", None)
                    self._link.heard(message.standing)
                case "head":
                    await self._take(message.head)
                case "dropped":
                    await self._node.rounds.withdraw(list(message.dropped.groups))
            self._node.bell.ring()

    async def _take(self, chunk: pb.Chunk) -> None:
        self._owed["head"] = time.monotonic()
        download, node = self._download, self._node
        try:
            if (update := download.update.add(chunk)) is None:
                return
            del self._owed["head"]
            held = node.head.classifier
            base = held.head if held and not download.start_over else None
            head = await asyncio.to_thread(head_updates.patch, base, update) if update else None
        except InvalidError:
            download.update, download.start_over = chunks.Assembler(), True
            raise
        if head:
            head.space.require(node.backbone.space)
        node.rounds.note_regression(await node.head.install(head))
        download.start_over = False
        self._updates += 1
        self._link.received_head()
        self._news = True

    async def _time_learning(self) -> None:
        while True:
            await self._node.bell.until(lambda: self._unlearned and self._node.learned)
            self._node.totals.observe("upload_to_head", max(0, time.time() - min(self._unlearned)))
            self._unlearned.clear()
            self._news = True

    async def _deliver(self, arrived: pb.Partial) -> None:
        while True:
            await self._transfer(await self._node.rounds.next_parcel(), arrived)
            arrived = pb.Partial()

    async def _transfer(self, parcel: outbox.Waiting, arrived: pb.Partial) -> None:
        self._receipt = None
        self._owed["receipt"] = started = time.monotonic()
        for chunk in chunks.chunks(parcel.body, arrived):
            await self._send(pb.Up(parcel=chunk))
        await self._node.bell.until(lambda: self._receipt)
        del self._owed["receipt"]
        receipt = self._receipt
        if receipt is None or receipt.id != parcel.id:
            raise InvalidError("the server acknowledged a parcel that was not sent")
        await self._node.rounds.settle(receipt)
        self._link.delivered(receipt)
        self._node.totals.observe("transfer", time.monotonic() - started)
        self._news = True
        if parcel.opened:
            self._unlearned.append(parcel.opened)

    async def _keep_reporting(self) -> None:
        while True:
            await self._report()
            last = time.monotonic()
            while not self._news and time.monotonic() - last < self._interval():
                await self._node.bell.until(lambda: self._news, 1)
            await asyncio.sleep(SETTLE_SECONDS)

    def _interval(self) -> float:
        waited_for = not self._node.learned and time.monotonic() - self._link.wanted < HURRY_LASTS
        usual = self._node.settings.report_every
        return min(usual, HURRY_SECONDS) if waited_for else usual

    async def _report(self) -> None:
        news, self._news = self._news, False
        report = pb.Report(updates=self._updates)
        if news and (scores := await asyncio.to_thread(self._node.head.scores)) != self._scores:
            self._scores = scores
            report.quality.CopyFrom(quality.to_proto(scores))
        now = await asyncio.to_thread(status.readings, self._node)
        report.readings.update(counters.to_numbers(now, since=self._reported))
        self._reported = now
        self._owed.setdefault("standing", time.monotonic())
        await self._send(pb.Up(report=report))

    async def _read(self) -> pb.Down:
        message = await self._call.read()
        if not isinstance(message, pb.Down):
            raise UnavailableError("the server hung up")
        return message

    async def _send(self, message: pb.Up) -> None:
        async with self._writing:
            # If the call has ended, the next read says why.
            with suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
                await self._call.write(message)

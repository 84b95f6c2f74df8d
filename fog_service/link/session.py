"""The node's half of one stream, from its Hello until the link breaks."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import grpc

from fog_service import status
from fog_service.link.byte_meter import ByteMeter
from fog_service.link.export_fetcher import ExportFetcher
from fog_service.link.head_receiver import HeadReceiver
from fog_service.node import Node
from fog_service.store import summaries
from fog_service.store.sending import outbox, reconcile
from fogsieve.errors import FullError, InvalidError, UnavailableError
from fogsieve.link import chunks, counters, messages, quality, regions
from fogsieve.link.counters import Readings
from fogsieve.link.quality import Scores
from fogsieve.service.tasks import race
from fogsieve.v1 import link_pb2 as pb

log = logging.getLogger(__name__)

Call = grpc.aio.StreamStreamCall[pb.Up, pb.Down]

# The server answers everything, so this long with an answer owed and no byte heard is a dead link.
SILENCE_SECONDS = 12
# While a round is on its way the node reports this often, for at most HURRY_LASTS.
HURRY_SECONDS, HURRY_LASTS = 10, 120
SETTLE_SECONDS = 0.3  # a report waits for the rest of a burst of news
LEDGER_PAGE = 400  # entries; the thinnest link carries them within SILENCE_SECONDS


class NodeSession:
    def __init__(self, node: Node, call: Call, heads: HeadReceiver, meter: ByteMeter) -> None:
        self._node, self._link = node, node.link
        self._call, self._heads, self._meter = call, heads, meter
        self._writing = asyncio.Lock()
        self._owed: dict[str, float] = {}  # the kinds of answer awaited, and since when
        # What the server said waits here, so that reading it never waits for the disk or a head.
        self._ledger_news = asyncio.Queue[pb.Down]()
        self._installing = asyncio.Queue[asyncio.Future[None]]()
        self._receipts = asyncio.Queue[pb.Receipt]()
        self._pieces = asyncio.Queue[pb.Piece]()
        self._censuses = asyncio.Queue[pb.Space]()
        self._fetcher = ExportFetcher(node, meter, heads, self._ask_for_piece)
        self._reported: Readings | None = None
        self._report = pb.Report()  # the next one, so far
        self._regions = regions.Teller()
        self._updates = 0
        self._news = True  # the server would want a report

    async def run(self, hello: pb.Hello, agree: Callable[[pb.Welcome], Awaitable[None]]) -> None:
        async def converse() -> None:
            welcome = (await self._ask(pb.Up(hello=hello))).welcome
            await agree(welcome)
            if not await self._node.outbox.resume(welcome.last):
                await self._compare_ledgers(welcome.last)
            self._node.membership.note_name(welcome.name)
            self._link.welcomed(welcome.name)
            await race(
                self._listen(),
                self._heed(),
                self._count_heads(),
                self._deliver(welcome.parcel),
                self._fetcher.run(),
                self._keep_telling_of_fetching(),
                self._answer_censuses(),
                self._keep_scoring(),
                self._keep_reporting(),
            )

        await race(converse(), self._watch())

    async def _compare_ledgers(self, last: pb.Receipt) -> None:
        """The server sends nothing else until the first report, so each answer is a page."""
        mine = await self._node.db.reading(reconcile.inventory)
        theirs: list[pb.Entry] = []
        for start in range(0, len(mine) or 1, LEDGER_PAGE):
            end = start + LEDGER_PAGE
            page = pb.Ledger(entries=mine[start:end], more=end < len(mine))
            answer = (await self._ask(pb.Up(ledger=page))).ledger
            theirs += answer.entries
            while answer.more:
                answer = (await self._ask(None)).ledger
                theirs += answer.entries
        await self._node.outbox.reconcile(theirs, last)
        if mine or theirs:
            log.info(
                "link: compared ledgers: %d groups here, %d on the server", len(mine), len(theirs)
            )

    async def _ask(self, message: pb.Up | None) -> pb.Down:
        self._owed["answer"] = time.monotonic()
        if message:
            await self._send(message)
        answer = await self._read()
        del self._owed["answer"]
        return answer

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
            match kind := message.WhichOneof("kind"):
                case "receipt" | "standing" | "dropped":
                    self._owed.pop(kind, None)
                    self._ledger_news.put_nowait(message)
                case "spaces":  # at once, since the next head may be in a new one
                    fleet = messages.spaces_from_proto(message.spaces)
                    terms = replace(self._node.backbone.terms, backbone=fleet.active.backbone)
                    await self._node.backbone.follow(terms, fleet)
                case "census":
                    self._censuses.put_nowait(message.census)
                case "piece":
                    self._owed.pop("piece", None)
                    self._pieces.put_nowait(message.piece)
                case "head":
                    self._owed["head"] = time.monotonic()
                    if installed := self._heads.add(message.head):
                        del self._owed["head"]
                        self._installing.put_nowait(installed)
                case "roll_call":
                    self._report.present = True
                    self._note_news()

    async def _heed(self) -> None:
        """In the server's order, so that what it dropped is undone before a receipt counts."""
        while True:
            message = await self._ledger_news.get()
            match message.WhichOneof("kind"):
                case "receipt":
                    self._receipts.put_nowait(message.receipt)
                case "standing":
                    with suppress(FullError):  # the next standing says it again
                        await asyncio.to_thread(self._node.membership.hold, message.standing.held)
                    self._link.heard(message.standing)
                case "dropped":
                    await self._node.outbox.take_back(message.dropped)

    async def _count_heads(self) -> None:
        while True:
            await (await self._installing.get())
            self._updates += 1
            self._link.received_head()
            self._note_news()

    async def _deliver(self, arrived: pb.Partial) -> None:
        while True:
            await self._transfer(await self._node.outbox.next_parcel(), arrived)
            arrived = pb.Partial()

    async def _transfer(self, parcel: outbox.Waiting, arrived: pb.Partial) -> None:
        self._owed["receipt"] = started = time.monotonic()
        for chunk in chunks.chunks(parcel.body, arrived):
            await self._send(pb.Up(parcel=chunk))
        receipt = await self._receipts.get()
        if receipt.id != parcel.id:
            raise InvalidError("the server acknowledged a parcel that was not sent")
        await self._node.outbox.settle(receipt)
        self._link.delivered()
        self._node.totals.observe("transfer", time.monotonic() - started)
        self._note_news()

    async def _ask_for_piece(self, want: pb.Want) -> pb.Piece:
        self._owed["piece"] = time.monotonic()
        await self._send(pb.Up(want=want))
        return await self._pieces.get()

    async def _keep_telling_of_fetching(self) -> None:
        while True:
            self._report.fetching.CopyFrom(state := self._fetcher.state)
            self._note_news()
            await self._node.bell.until_changed(lambda: self._fetcher.state, state)

    async def _answer_censuses(self) -> None:
        node = self._node
        while True:
            space = messages.space_from_proto(await self._censuses.get())
            work, by_label = await node.db.reading(summaries.census, space.fingerprint)
            lacking = Counter[str]()
            for label, count in by_label.items():
                lacking[node.head.name_of(label)] += count
            has_export = bool(await asyncio.to_thread(node.backbone.find, space))
            self._report.holdings.CopyFrom(
                pb.Holdings(
                    fingerprint=space.fingerprint, has_export=has_export, work=work, lacking=lacking
                )
            )
            self._note_news()

    async def _keep_scoring(self) -> None:
        """After each head and each learned round, which also moves the node's timings."""
        node, told = self._node, Scores([(0, 0, 0)])  # unlike any real ones

        def progress() -> object:
            return node.head.assessed, node.rounds.learned_rank, node.link.urgent_reports

        while True:
            seen = progress()
            if (scores := await asyncio.to_thread(node.head.scores)) != told:
                told = scores
                self._report.quality.CopyFrom(quality.to_proto(scores))
            self._note_news()
            await node.bell.until_changed(progress, seen)

    def _note_news(self) -> None:
        self._news = True
        self._node.bell.ring()

    async def _keep_reporting(self) -> None:
        while True:
            await self._send_report()
            last = time.monotonic()
            while not self._news and time.monotonic() - last < self._interval():
                await self._node.bell.until(lambda: self._news, 1)
            await asyncio.sleep(SETTLE_SECONDS)

    def _interval(self) -> float:
        waited_for = not self._node.in_step and time.monotonic() - self._link.wanted < HURRY_LASTS
        usual = self._node.settings.report_every
        return min(usual, HURRY_SECONDS) if waited_for else usual

    async def _send_report(self) -> None:
        report, self._report, self._news = self._report, pb.Report(), False
        report.updates = self._updates
        now = await asyncio.to_thread(status.readings, self._node)
        report.readings.update(counters.to_numbers(now, since=self._reported))
        self._reported = now
        if news := self._regions.news(self._link.cameras(), time.time()):
            report.regions.CopyFrom(news)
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

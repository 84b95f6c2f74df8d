"""The server's half of one node's stream."""

import asyncio
import contextlib
import itertools
import logging
import secrets
import time
from collections.abc import Callable
from typing import Any

import grpc
import sqlalchemy as sa

from fogsieve.errors import ConflictError, FogsieveError, InvalidError, UnavailableError
from fogsieve.feature_space import FeatureSpace
from fogsieve.link import chunks, counters, messages, regions
from fogsieve.service.tasks import Bell, race
from fogsieve.v1 import link_pb2 as pb
from server_service.link.broadcast import Broadcast, News
from server_service.store import nodes, spaces
from server_service.store.exports import Exports
from server_service.store.founding import Store
from server_service.store.lessons import ingest, ledger, pieces

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[pb.Up, pb.Down]

HELLO_SECONDS = 30
# A parcel that takes longer is saved, and its sender told so, this often.
SAVE_SECONDS = 1.0
DROPS_AT_ONCE = 10_000
# How long a process has to show that it is still there, before another may take its place.
ROLL_CALL_SECONDS, ROLL_CALL_TICK = 6, 0.1


class ServerSession:
    def __init__(
        self,
        context: Context,
        store: Store,
        broadcast: Broadcast,
        exports: Exports,
        observe: Callable[[str, float], None],
    ) -> None:
        self._context = context
        self._store = store
        self._broadcast = broadcast
        self._exports = exports
        self._observe = observe
        self._session = secrets.randbits(63)
        self._writing = asyncio.Lock()
        self._bell = Bell()
        self._readings: dict[str, int] = {}
        self._regions = regions.Listener()
        self._told: News | None = None
        self._orders_seen: tuple[int, messages.Spaces] | None = None
        self._fates_told: dict[int, int] = {}
        self._ordering = asyncio.Lock()
        self._listed: set[int] = set()  # the groups of the node's ledger, while it is sending that
        self._reported = False  # until then the node may be comparing ledgers, and is told nothing
        self._updates_sent = self._updates_installed = 0
        self._saved_at = time.monotonic()

    async def run(self) -> None:
        if (first := await self._read(HELLO_SECONDS)) is None:
            return
        self._hello = first.hello
        self._head = self._hello.head
        await self._vet()
        welcome = await asyncio.to_thread(self._admit)
        self._broadcast.listeners.add(self._bell)
        try:
            await self._send(pb.Down(welcome=welcome))
            await race(self._listen(), self._inform())
        finally:
            self._broadcast.listeners.discard(self._bell)
            with contextlib.suppress(FogsieveError):
                await asyncio.shield(self._store.db.writing(self._leave))

    async def _vet(self) -> None:
        """Turn away a node that is too old, or a second process that claims to be a running one."""
        db, hello = self._store.db, self._hello
        if hello.protocol < messages.OLDEST_PROTOCOL:
            problem = await db.writing(nodes.note_outdated, hello)
            log.warning("%s", problem)
            raise UnavailableError(problem)

        def call_roll() -> bool:
            with db.announce() as connection:
                return nodes.call_roll(connection, hello)

        if not await asyncio.to_thread(call_roll):
            return
        for _ in range(round(ROLL_CALL_SECONDS / ROLL_CALL_TICK)):
            await asyncio.sleep(ROLL_CALL_TICK)
            node = await db.reading(nodes.identify, hello.secret)
            if node.online_until < time.time() or node.run == hello.run:
                return
            if not node.roll_call:
                log.warning("turned away a clone of the node %r", node.name)
                raise ConflictError(await db.writing(nodes.note_clone, hello))

    def _admit(self) -> pb.Welcome:
        with self._store.db.announce() as connection:
            node = nodes.admit(connection, self._hello, self._session)
            self._parcel = pieces.load(connection, node.id)
            terms, self._spaces = self._store.terms_now(connection), spaces.current(connection)
        self._node: int = node.id
        self._name: str = node.name
        last = pb.Receipt.FromString(node.receipt or b"")
        self._change = last.change
        self._saved = len(self._parcel.data)
        return pb.Welcome(
            terms=messages.terms_to_proto(terms),
            spaces=messages.spaces_to_proto(self._spaces),
            last=last,
            name=node.name,
            protocol=min(self._hello.protocol, messages.PROTOCOL),
            parcel=self._parcel.partial,
        )

    def _leave(self, connection: sa.Connection) -> None:
        self._save(connection)
        nodes.leave(connection, self._node, self._session)

    async def _listen(self) -> None:
        while message := await self._read(nodes.patience(self._hello)):
            match message.WhichOneof("kind"):
                case "parcel":
                    await self._take(message.parcel)
                case "report":
                    await self._record(message.report)
                case "ledger":
                    await self._compare(message.ledger)
                case "want":
                    piece = await asyncio.to_thread(self._exports.piece, message.want)
                    await self._send(pb.Down(piece=piece))
                case "hello":
                    raise InvalidError("a stream has one hello")

    async def _take(self, chunk: pb.Chunk) -> None:
        if chunk.offset == 0:
            self._saved, self._saved_at = 0, time.monotonic()
        if (blob := self._parcel.add(chunk)) is not None:
            if self._has_orders():  # a revoked node lands nothing more
                await self._pass_orders()
            started = time.perf_counter()
            receipt = await asyncio.to_thread(
                ingest.receive, self._store, self._node, self._session, blob
            )
            self._observe("ingest", time.perf_counter() - started)
            if receipt.refusal:
                log.warning("refused a parcel from %r: %s", self._name, receipt.refusal)
            self._change = receipt.change
            await self._pass_orders()  # a receipt says that all dropped before it has been told
            await self._send(pb.Down(receipt=receipt))
            self._bell.ring()
        elif time.monotonic() - self._saved_at > SAVE_SECONDS:
            await self._store.db.writing(self._save)
            await self._tell()

    async def _compare(self, page: pb.Ledger) -> None:
        revisions = {entry.id: entry.revision for entry in page.entries}
        self._listed.update(revisions)
        seen = None if page.more else self._listed
        for answer in await self._store.db.reading(ledger.entries, self._node, revisions, seen):
            await self._send(pb.Down(ledger=answer))
        if not page.more:
            self._listed = set()

    def _save(self, connection: sa.Connection) -> None:
        if fresh := bytes(self._parcel.data[self._saved :]):
            pieces.save(connection, self._node, self._parcel.id, self._saved, fresh)
            self._saved += len(fresh)
        self._saved_at = time.monotonic()

    async def _record(self, report: pb.Report) -> None:
        has_regions = report.HasField("regions")
        if has_regions or not self._reported:  # an older node never has any
            rows = self._regions.hear(report.regions, time.time()) if has_regions else None
            await self._store.db.writing(nodes.keep_regions, self._node, rows)
        self._updates_installed, self._reported = report.updates, True
        self._bell.ring()
        self._readings |= counters.from_numbers(report.readings)
        await self._store.db.writing(nodes.record, self._node, self._hello, self._readings, report)
        await self._tell()

    async def _inform(self) -> None:
        await self._bell.until(lambda: self._reported)
        while True:
            await self._bell.until(
                lambda: self._has_orders() or self._lacks_head() or self._is_behind()
            )
            if self._has_orders():
                await self._pass_orders()
            elif self._is_behind():
                await self._tell()
            else:
                await self._send_head()

    def _has_orders(self) -> bool:
        news = self._broadcast.news
        return (news.orders, news.spaces) != self._orders_seen

    def _lacks_head(self) -> bool:
        """A server that has not trained yet, as after a restore, leaves the node its head."""
        news = self._broadcast.news
        due = news.head != self._head and bool(news.head or news.emptied)
        return due and self._updates_installed == self._updates_sent

    def _is_behind(self) -> bool:
        """A training run that publishes nothing is news only to the nodes that wait for it."""
        news, told = self._broadcast.news, self._told
        return (
            told is None
            or (told.head, told.held, told.failing) != (news.head, news.held, news.failing)
            or told.trained < self._change <= news.trained
        )

    async def _pass_orders(self) -> None:
        def orders(
            connection: sa.Connection,
        ) -> tuple[sa.Row[Any], messages.Spaces, dict[int, int]]:
            node = nodes.identify(connection, self._hello.secret)
            nodes.require_session(connection, self._node, self._session)
            return node, spaces.current(connection), ledger.untold(connection, self._node)

        async with self._ordering:
            news = self._broadcast.news
            node, fleet, fates = await self._store.db.reading(orders)
            if node.roll_call:
                await self._send(pb.Down(roll_call=True))
            if fleet != self._spaces:
                self._spaces = fleet
                await self._send(pb.Down(spaces=messages.spaces_to_proto(fleet)))
            if node.census and self._has_orders():
                await self._send(
                    pb.Down(census=messages.space_to_proto(FeatureSpace(**node.census)))
                )
            fresh = iter(fates.items() - self._fates_told.items())
            while some := list(itertools.islice(fresh, DROPS_AT_ONCE)):
                dropped = pb.Dropped(
                    groups=[group for group, fate in some if fate == pb.DROPPED],
                    deleted=[group for group, fate in some if fate == pb.DELETED],
                )
                await self._send(pb.Down(dropped=dropped))
            self._orders_seen, self._fates_told = (news.orders, news.spaces), fates

    async def _send_head(self) -> None:
        news, begun = self._broadcast.news, self._hello.update
        resume = begun.head and news.head and not news.held
        base, self._head = self._head, begun.head if resume else news.head
        self._updates_sent += 1
        update: bytes | None = b""
        if self._head:
            update = await asyncio.to_thread(self._broadcast.update, base, self._head)
        if update is None:  # pruned meanwhile; the current one is next
            self._head, self._updates_sent = base, self._updates_sent - 1
        else:
            for chunk in chunks.chunks(update, begun, self._head):
                await self._send(pb.Down(head=chunk))
        self._hello.ClearField("update")

    async def _tell(self) -> None:
        if self._has_orders():
            await self._pass_orders()
        news = self._told = self._broadcast.news
        standing = pb.Standing(
            trained=news.trained, head=news.head, held=news.held, failing=news.failing
        )
        await self._send(pb.Down(standing=standing))

    async def _read(self, seconds: float) -> pb.Up | None:
        try:
            async with asyncio.timeout(seconds):
                message = await self._context.read()
        except TimeoutError:
            raise UnavailableError("the node fell silent") from None
        return message if isinstance(message, pb.Up) else None

    async def _send(self, message: pb.Down) -> None:
        async with self._writing:
            await self._context.write(message)

"""The server's half of one node's stream."""

import asyncio
import contextlib
import itertools
import logging
import secrets
import time
from collections.abc import Callable

import grpc
import sqlalchemy as sa

from fogsieve.errors import FogsieveError, InvalidError, UnavailableError
from fogsieve.link import chunks, counters, messages
from fogsieve.service.tasks import Bell, race
from fogsieve.v1 import link_pb2 as pb
from server_service.link.broadcast import Broadcast, News
from server_service.store import ingest, nodes, rounds
from server_service.store.founding import Store
from server_service.store.marks import marks

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[pb.Up, pb.Down]

HELLO_SECONDS = 30
# A parcel that takes longer is saved, and its sender told so, this often.
SAVE_SECONDS = 1.0
DROPS_AT_ONCE = 10_000


class ServerSession:
    def __init__(
        self,
        context: Context,
        store: Store,
        broadcast: Broadcast,
        observe: Callable[[str, float], None],
    ) -> None:
        self._context = context
        self._store = store
        self._broadcast = broadcast
        self._observe = observe
        self._session = secrets.randbits(63)
        self._writing = asyncio.Lock()
        self._bell = Bell()
        self._readings: dict[str, int] = {}
        self._told: News | None = None
        self._orders_seen: int | None = None
        self._updates_sent = self._updates_installed = 0
        self._saved_at = time.monotonic()

    async def run(self) -> None:
        if (first := await self._read(HELLO_SECONDS)) is None:
            return
        self._hello = first.hello
        self._head = self._hello.head
        welcome = await asyncio.to_thread(self._admit)
        self._broadcast.listeners.add(self._bell)
        try:
            await self._send(pb.Down(welcome=welcome))
            await race(self._listen(), self._inform())
        finally:
            self._broadcast.listeners.discard(self._bell)
            with contextlib.suppress(FogsieveError):
                await asyncio.shield(self._store.db.writing(self._leave))

    def _admit(self) -> pb.Welcome:
        with self._store.db.announce() as connection:
            node = nodes.admit(connection, self._hello, self._session)
            self._parcel = ingest.load_pieces(connection, node.id)
            space = marks(connection).space
        self._node: int = node.id
        self._name: str = node.name
        self._change: int = node.change
        self._saved = len(self._parcel.data)
        return pb.Welcome(
            terms=messages.terms_to_proto(self._store.terms),
            space=messages.space_to_proto(space) if space else None,
            last=pb.Receipt(id=node.parcel, change=node.change, refusal=node.refusal),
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
                case "hello":
                    raise InvalidError("a stream has one hello")

    async def _take(self, chunk: pb.Chunk) -> None:
        if chunk.offset == 0:
            self._saved, self._saved_at = 0, time.monotonic()
        if (blob := self._parcel.add(chunk)) is not None:
            if self._has_orders():  # a revoked node lands nothing more
                await self._pass_orders()
            started = time.perf_counter()
            receipt = await asyncio.to_thread(ingest.receive, self._store, self._node, blob)
            self._observe("ingest", time.perf_counter() - started)
            if receipt.refusal:
                log.warning("refused a parcel from %r: %s", self._name, receipt.refusal)
            self._change = receipt.change
            await self._send(pb.Down(receipt=receipt))
            self._bell.ring()
        elif time.monotonic() - self._saved_at > SAVE_SECONDS:
            await self._store.db.writing(self._save)
            await self._tell()

    def _save(self, connection: sa.Connection) -> None:
        if fresh := bytes(self._parcel.data[self._saved :]):
            ingest.save_piece(connection, self._node, self._parcel.id, self._saved, fresh)
            self._saved += len(fresh)
        self._saved_at = time.monotonic()

    async def _record(self, report: pb.Report) -> None:
        self._updates_installed = report.updates
        self._bell.ring()
        self._readings |= counters.from_numbers(report.readings)
        await self._store.db.writing(nodes.record, self._node, self._hello, self._readings, report)
        await self._tell()

    async def _inform(self) -> None:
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
        return self._broadcast.news.orders != self._orders_seen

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
        def orders(connection: sa.Connection) -> list[int]:
            nodes.identify(connection, self._hello.secret)
            return rounds.untold(connection, self._node)

        count = self._broadcast.news.orders
        dropped = iter(await self._store.db.reading(orders))
        self._orders_seen = count
        while some := list(itertools.islice(dropped, DROPS_AT_ONCE)):
            await self._send(pb.Down(dropped=pb.Dropped(groups=some)))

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

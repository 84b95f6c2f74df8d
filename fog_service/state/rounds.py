"""The node's rounds: taking pictures in, closing, and noting when each is learned."""

import asyncio
import secrets
import time
from collections.abc import Callable, Sequence

import sqlalchemy as sa

from fog_service.pictures import Picture
from fog_service.state.backbone import Backbone
from fog_service.state.head import CurrentHead
from fog_service.state.judge import CurrentJudge
from fog_service.state.link import LinkState
from fog_service.state.outbox import Outbox
from fog_service.store import lessons, rounds
from fog_service.store.round_writer import Accepted
from fog_service.store.totals import Totals
from fogsieve.replies import Upload
from fogsieve.service.database import Database
from fogsieve.service.tasks import Bell, persist, race

TICK_SECONDS = 1


class Rounds:
    """Callers know a round by its ticket. Uploads that bring none share one."""

    def __init__(
        self,
        db: Database,
        backbone: Backbone,
        head: CurrentHead,
        judge: CurrentJudge,
        link: LinkState,
        outbox: Outbox,
        totals: Totals,
        bell: Bell,
        idle_seconds: float,
    ) -> None:
        self._db, self._head, self._link, self._outbox = db, head, link, outbox
        self._backbone, self._judge = backbone, judge
        self._totals, self._bell, self._idle_seconds = totals, bell, idle_seconds
        self._shared, self._shared_used = _new_ticket(), time.monotonic()
        self._uploaded = asyncio.Event()
        self._confirmed_rank = self.learned_rank = 0
        with db.read() as connection:
            self._leftovers = bool(rounds.count_open(connection))
        self._starting = asyncio.Lock()

    def shared_ticket(self) -> str:
        """That of uploads which name no round. It ends when they pause, or it is closed."""
        if time.monotonic() - self._shared_used > self._idle_seconds:
            self._shared = _new_ticket()
        self._shared_used = time.monotonic()
        return self._shared

    async def teach(
        self,
        ticket: str | None,
        pictures: Sequence[Picture],
        also: Callable[[sa.Connection], None] = lambda connection: None,
        even_if_none: bool = False,
    ) -> Upload:
        """See `store.lessons.teach`. `also` is done first, in the same transaction.

        With no pictures, no round is opened unless `even_if_none`.
        """
        await self._close_leftovers()
        ticket, classes = ticket or self.shared_ticket(), self._head.classes

        def change(connection: sa.Connection) -> Accepted:
            also(connection)
            if pictures or even_if_none:
                return lessons.teach(connection, ticket, pictures, classes)
            return Accepted()

        accepted = await self._db.writing(change)
        if ticket == self._shared:
            self._shared_used = time.monotonic()
        if accepted.closed_another:
            self._outbox.pack_soon()
        if accepted.of_regions:
            self._judge.note_edit()
        self._uploaded.set()
        corrected = accepted.moved.total()
        return Upload(
            accepted=accepted.new + corrected,
            duplicate=accepted.duplicate,
            corrected=corrected,
            rejected=[],
            round=ticket,
        )

    async def close(self, ticket: str | None = None) -> list[str]:
        """Close the ticket's open round, or all open rounds, and return the tickets to wait on.

        Whoever closes them all waits on the shared round alone, if that was open: it closes last.
        """
        shared = self._shared

        def shut(connection: sa.Connection) -> list[str]:
            if ticket is not None:
                return rounds.end_ticket(connection, ticket)
            others = rounds.close(connection, rounds.not_of(shared))
            return rounds.close(connection) or others

        closed = await self._db.writing(shut)
        if ticket in (None, shared):
            self._shared = _new_ticket()
        if closed:
            self._outbox.pack_soon()
        return closed

    async def run(self) -> None:
        await race(persist(self._keep_closing), persist(self._keep_concluding))

    async def _close_leftovers(self) -> None:
        """If this disk is an old copy, the server may hold more of its open rounds than it does."""
        async with self._starting:
            if self._leftovers:
                await self.close()
                self._leftovers = False

    async def _keep_closing(self) -> None:
        await self._close_leftovers()
        while True:
            self._uploaded.clear()
            while await self._db.reading(rounds.count_open):
                ripe = rounds.ripe(self._idle_seconds)
                if await self._db.reading(rounds.count_open, ripe):
                    await self._db.writing(rounds.close, ripe)
                    self._outbox.pack_soon()
                await asyncio.sleep(TICK_SECONDS)
            await self._uploaded.wait()

    async def _keep_concluding(self) -> None:
        while True:
            await self._bell.until(
                lambda: self._has_unconfirmed() or self._trained_rank() > self.learned_rank
            )
            await (self._confirm() if self._has_unconfirmed() else self._conclude())

    def _has_unconfirmed(self) -> bool:
        # The server tells of all that it has dropped before its first standing.
        heard = self._link.connected and self._link.standing is not None
        return heard and self._outbox.delivered_rank > self._confirmed_rank

    def _trained_rank(self) -> int:
        trained = self._link.trained_into(self._head.assessed)
        return min(self._outbox.rank_within(trained), self._confirmed_rank)

    async def _confirm(self) -> None:
        rank, classifier = self._outbox.delivered_rank, self._head.classifier
        # An outdated head may take two classes for one, so then names must match exactly.
        current = classifier and self._link.is_current(classifier.head.digest)
        classes = classifier.by_key if classifier and current else {}
        can_pin = self._backbone.terms.profile.pins  # else teaching it again would not help
        head = classifier.head if classifier and current and can_pin else None
        tickets = set[str]()
        while await self._db.reading(lessons.has_repeats, rank):
            tickets.update(await self._db.writing(lessons.confirm_repeats, rank, classes, head))
        for ticket in tickets:
            await self._db.writing(rounds.close_ticket, ticket)
            self._outbox.pack_soon()
        self._confirmed_rank = rank

    async def _conclude(self) -> None:
        rank = self._trained_rank()
        version, regressions = self._head.version, self._head.take_regressions()
        began = await self._db.writing(rounds.conclude, rank, version, regressions)
        if began:
            self._totals.observe("upload_to_head", max(0, time.time() - min(began)))
        self.learned_rank = rank
        self._outbox.forget_up_to(rank)
        self._bell.ring()


def _new_ticket() -> str:
    return secrets.token_hex(8)

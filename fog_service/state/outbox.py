"""The outbox: packing what is due, and how far closed rounds have got towards the server."""

import asyncio
import logging
from collections import deque
from collections.abc import Sequence

from fog_service.state.backbone import Backbone
from fog_service.state.head import CurrentHead
from fog_service.store import ledger, rounds, summaries
from fog_service.store.sending import outbox, packing, reconcile
from fog_service.store.totals import Totals
from fogsieve.errors import FogsieveError
from fogsieve.feature_space import FeatureSpace
from fogsieve.service.database import Database
from fogsieve.service.tasks import Bell
from fogsieve.v1 import link_pb2 as pb

log = logging.getLogger(__name__)

RETRY_SECONDS = 5


class Outbox:
    """Rounds are packed and delivered in the order of their ranks, so one rank marks each stage."""

    def __init__(
        self, db: Database, backbone: Backbone, head: CurrentHead, totals: Totals, bell: Bell
    ) -> None:
        self._db, self._backbone, self._totals, self._bell = db, backbone, totals, bell
        self._head = head
        self._asked, self._done = 1, 0  # times that packing was asked for, and has been done
        self._looking = asyncio.Lock()
        self._packed: deque[tuple[int, int]] = deque()  # a rank, and the last parcel that it needs
        self._stored: deque[tuple[int, int]] = deque()  # a rank, and the server's change with it
        self.packed_rank = self.delivered_rank = 0
        self.error: str | None = None
        self.passes = 0
        self._spaces: list[FeatureSpace] = []  # that the last pass packed in
        self._followed: tuple[list[str], tuple[str, ...]] | None = None  # wanted and removed spaces
        with db.read() as connection:
            self._position = outbox.position(connection)

    @property
    def packed(self) -> bool:
        return self._done == self._asked and self._spaces == self._backbone.wanted

    @property
    def delivered(self) -> bool:
        return self.packed and not self._position.waiting

    @property
    def has_parcels(self) -> bool:
        return bool(self._position.waiting)

    @property
    def change(self) -> int:
        """The server's number for the last parcel delivered."""
        return self._position.change

    def rank_within(self, change: int) -> int:
        """The last round that the server had stored by this change of its own, or 0."""
        if self._spaces[:1] != self._backbone.wanted[:1]:
            return 0
        return max((rank for rank, needed in self._stored if needed <= change), default=0)

    def forget_up_to(self, rank: int) -> None:
        while self._stored and self._stored[0][0] <= rank:
            self._stored.popleft()

    def pack_soon(self) -> None:
        self._asked += 1
        self._bell.ring()

    async def next_parcel(self) -> outbox.Waiting:
        """The first in the outbox, as soon as there is one."""
        while True:
            await self._bell.until(lambda: self._position.waiting)
            if parcel := await self._db.reading(outbox.first):
                return parcel
            await self._look()

    async def resume(self, last: pb.Receipt) -> bool:
        """See `store.sending.outbox.resume`."""
        resumed = await self._db.writing(outbox.resume, last)
        await self._changed()
        return resumed

    async def reconcile(self, entries: Sequence[pb.Entry], last: pb.Receipt) -> None:
        spaces = [space.fingerprint for space in self._backbone.wanted] + [
            *self._backbone.fleet.kept
        ]
        await self._db.writing(reconcile.merge, entries, last, spaces)
        await self._changed()

    async def settle(self, receipt: pb.Receipt) -> None:
        await self._db.writing(outbox.settle, receipt)
        await (self._changed() if receipt.refusal else self._look())

    async def take_back(self, dropped: pb.Dropped) -> None:
        """Drops go first, since they may give pictures back to a class that is deleted."""
        for ids, fate in ((dropped.groups, pb.DROPPED), (dropped.deleted, pb.DELETED)):
            for some in await self._db.reading(ledger.in_parts, ids) if ids else ():
                await self._db.writing(ledger.take_back, some, fate)
        self.pack_soon()

    async def keep_pinning(self) -> None:
        """Mistakes were found with another head, and in another space, before a move."""

        def space() -> FeatureSpace | None:
            return self._head.classifier.head.space if self._head.classifier else None

        while True:
            await self._bell.until_changed(space, old := space())
            if old and (new := space()):
                await self._db.writing(summaries.judge_again, new.fingerprint)
                self.pack_soon()

    async def keep_packing(self) -> None:
        while True:
            await self._bell.until(lambda: self._backbone.wanted and not self.packed)
            try:
                await self._pack()
            except Exception as error:
                self.error = f"packing failed and will be retried: {error}"
                log.error("%s", self.error, exc_info=not isinstance(error, FogsieveError))
                await asyncio.sleep(RETRY_SECONDS)

    async def _pack(self) -> None:
        asked, spaces, classifier = self._asked, self._backbone.wanted, self._head.classifier
        if spaces[:1] != self._spaces[:1]:  # what was delivered has yet to be given in this space
            self.packed_rank = 0
            self._packed.clear()
            self._stored.clear()
        orders = [space.fingerprint for space in spaces], self._backbone.fleet.removed
        if orders != self._followed:  # between passes, so that no group is packed past it
            await self._db.writing(summaries.follow, *orders)
            self._followed = orders
        head = classifier.head if classifier else None
        packer = packing.Packer(self._db, self._backbone.terms, spaces, head, self._totals.observe)
        rank = await self._db.reading(rounds.last_rank)
        while await asyncio.to_thread(packer.pack_next):
            await self._look()
        unfinished = await self._db.reading(summaries.any_stale, spaces[0].fingerprint)
        await self._look(packed_rank=0 if unfinished else rank)
        self._done, self._spaces, self.error = asked, spaces, None
        self.passes += 1
        self._bell.ring()

    async def _changed(self) -> None:
        self.pack_soon()
        await self._look()

    async def _look(self, packed_rank: int = 0) -> None:
        """Read where the outbox stands, and move on the rounds whose parcels have all left it."""
        async with self._looking:
            position = self._position = await self._db.reading(outbox.position)
            if packed_rank > self.packed_rank:
                self.packed_rank = packed_rank
                self._packed.append((packed_rank, position.waiting.stop - 1))
            while self._packed and self._packed[0][1] not in position.waiting:
                self.delivered_rank, _ = self._packed.popleft()
                self._stored.append((self.delivered_rank, position.change))
        self._bell.ring()

"""The node's rounds, from a picture's acceptance until its parcel is delivered."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fog_service.state.backbone import Backbone
from fog_service.store import outbox, packing, rounds
from fog_service.store.totals import Totals
from fogsieve import labels, limits
from fogsieve.errors import FogsieveError
from fogsieve.head import HeadClass
from fogsieve.service.database import Database
from fogsieve.service.tasks import Bell
from fogsieve.v1 import link_pb2 as pb

log = logging.getLogger(__name__)

ROUND_SECONDS = 600  # the age at which a round closes although uploads go on
TICK_SECONDS = 1
RETRY_SECONDS = 5


@dataclass
class RoundNotes:
    """What has happened since an upload found everything learned."""

    new_keys: set[str] = field(default_factory=set)
    regression: str | None = None
    refusal: str | None = None


class Rounds:
    def __init__(
        self, db: Database, backbone: Backbone, totals: Totals, bell: Bell, idle_seconds: float
    ) -> None:
        self._db, self._backbone, self._totals, self._bell = db, backbone, totals, bell
        self._idle_seconds = idle_seconds
        self._last_upload = time.monotonic()
        self._open = False
        self._parcels_made = 0
        self.closes_asked, self.closes_done = 1, 0
        self.packing_error: str | None = None
        self.notes = RoundNotes()
        with db.write() as connection:
            # If this disk is an old copy, the server may hold more of these groups than it does.
            rounds.close(connection)
            self.delivered = not outbox.backlog(connection).depth

    @property
    def packed(self) -> bool:
        return self.closes_done == self.closes_asked

    def start_notes(self) -> None:
        if not self._open:
            self.notes = RoundNotes()

    def note_regression(self, regression: str | None) -> None:
        self.notes.regression = self.notes.regression or regression

    async def accept(
        self, arrivals: Sequence[rounds.Arrival], known: Mapping[str, HeadClass]
    ) -> Counter[str] | None:
        """See `store.rounds.accept`. `known` has the head's classes by the keys of their names."""
        outcome = await self._db.writing(rounds.accept, arrivals, lambda key: known.get(key, key))
        self.notes.new_keys |= {labels.key(arrival.label) for arrival in arrivals} - known.keys()
        self._open |= bool(outcome and (outcome["new"] or outcome["corrected"]))
        self._last_upload = time.monotonic()
        return outcome

    async def close(self) -> None:
        self._open = False
        try:
            await self._db.writing(rounds.close)
        except FogsieveError:
            self._open = True
            raise
        self.closes_asked += 1
        self._bell.ring()

    async def next_parcel(self) -> outbox.Waiting:
        """The first in the outbox, as soon as there is one."""
        while True:
            made = self._parcels_made
            if parcel := await self._db.reading(outbox.first):
                return parcel
            if made == self._parcels_made:
                self.delivered = True
                self._bell.ring()
                await self._bell.until(lambda: not self.delivered)

    async def resume_after(self, last: pb.Receipt) -> None:
        await self._db.writing(outbox.settle, last)
        self._note_parcel()

    async def settle(self, receipt: pb.Receipt) -> None:
        await self._db.writing(outbox.settle, receipt)
        self.notes.refusal = receipt.refusal or self.notes.refusal

    async def withdraw(self, dropped: Sequence[int]) -> None:
        await self._db.writing(outbox.withdraw, dropped)
        self._note_parcel()

    async def keep_closing(self) -> None:
        """Close rounds that have waited or grown enough, and pack every closed one."""
        while True:
            try:
                if self._open and await self._is_ripe():
                    await self.close()
                if not self.packed:
                    await self._pack()
                await self._bell.until(lambda: not self.packed, TICK_SECONDS)
            except Exception as error:
                expected = isinstance(error, FogsieveError)
                self.packing_error = f"packing failed and will be retried: {error}"
                log.error("%s", self.packing_error, exc_info=not expected)
                await asyncio.sleep(RETRY_SECONDS)

    async def _is_ripe(self) -> bool:
        current = await self._db.reading(rounds.open_round)
        return (
            time.monotonic() - self._last_upload > self._idle_seconds
            or time.time() - (current.opened or time.time()) > ROUND_SECONDS
            or current.images >= limits.ROUND_IMAGES
        )

    async def _pack(self) -> None:
        asked, backbone = self.closes_asked, self._backbone
        while await asyncio.to_thread(
            packing.pack_next, self._db, backbone.terms, backbone.space, self._totals.observe
        ):
            self._note_parcel()
        self.closes_done, self.packing_error = asked, None
        self._bell.ring()

    def _note_parcel(self) -> None:
        self._parcels_made += 1
        self.delivered = False
        self._bell.ring()

"""The backbones that the node runs: its head's, the fleet's, and the one the fleet moves to."""

import asyncio
import logging
import math
import time
from dataclasses import replace

from fog_service.features import backbones
from fog_service.features.backbones import Export, cache
from fog_service.features.backbones.received import Received
from fog_service.features.extractor import Extractor
from fog_service.selection.summarise import require_selector
from fog_service.settings import NodeSettings
from fog_service.state.link import LinkState
from fog_service.store.membership import Membership
from fog_service.store.totals import Totals
from fogsieve.errors import FogsieveError, InvalidError, UnavailableError
from fogsieve.feature_space import DEFAULT_BACKBONE, LAST_LAYER, FeatureSpace
from fogsieve.link.messages import Spaces, Terms
from fogsieve.service.tasks import Bell

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 10  # for the link, before a node that could export the backbone does so itself
RETRY_SECONDS = 60
RETIRE_SECONDS = 30  # for requests that began with the last head to end
FOR_FINDERS = FeatureSpace(DEFAULT_BACKBONE, "", 0)  # known by its name, whatever the fleet uses


class Backbone:
    """`space` and `extractor` are the head's, or the fleet's while there is no head."""

    terms: Terms  # these two are set by `start`
    fleet: Spaces
    space: FeatureSpace  # set once it is ready

    def __init__(
        self,
        settings: NodeSettings,
        membership: Membership,
        link: LinkState,
        totals: Totals,
        bell: Bell,
    ) -> None:
        self._settings, self._membership = settings, membership
        self._link, self._totals, self._bell = link, totals, bell
        self._cache = settings.cache or backbones.default_cache()
        self.received = Received(settings.data / "backbones")
        self._own: Export | None = None  # the one that --backbone names
        self._of_head: FeatureSpace | None = None
        self._loaded: dict[FeatureSpace, Extractor] = {}
        self._last_needed: dict[FeatureSpace, float] = {}
        self._next_try = 0.0
        self._not_served: FeatureSpace | None = None  # what the server could not give
        self._has_finders = False
        self.for_finders: Export | None = None  # of the default CNN, once it is needed and here
        self.ready = False
        self.wanted: list[FeatureSpace] = []  # those that groups are to be summarised in
        self.lacking: FeatureSpace | None = None  # what to ask the server for
        self.error: str | None = None

    @property
    def extractor(self) -> Extractor:
        self.require_ready()
        return self._loaded[self.space]

    def extractor_for(self, space: FeatureSpace) -> Extractor:
        if not self.has(space):
            raise UnavailableError("the node is changing its backbone; try again shortly")
        return self._loaded[space]

    def has(self, space: FeatureSpace) -> bool:
        return space in self._loaded

    def require_ready(self) -> None:
        if not self.ready:
            doing = (
                "getting its backbone from the server" if self.lacking else "loading its backbone"
            )
            raise UnavailableError(f"the node is {doing}; {self.error or 'try again shortly'}")

    def find(self, space: FeatureSpace) -> Export | None:
        """An export of the space, or of its name if that is all that is known. This may block."""

        if space is FOR_FINDERS:  # either form of the network has its middle stages
            names = (DEFAULT_BACKBONE, LAST_LAYER)
            found = (cache.cached(name, self._cache) or self.received.named(name) for name in names)
            return next(filter(None, found), None)

        def fits(export: Export | None) -> Export | None:
            same = export and space.fingerprint in ("", export.space.fingerprint)
            return export if same else None

        return (
            fits(self._own)
            or self.received.find(space)
            or fits(cache.cached(space.backbone, self._cache))
        )

    async def start(self) -> None:
        """Take up the terms last heard, once the node has joined."""
        self.terms, self.fleet = self._membership.load()[0].terms, self._membership.spaces()
        require_selector(self.terms.profile)
        if name := self._settings.backbone:
            self._own = await asyncio.to_thread(backbones.export, name, self._cache)

    async def follow(self, terms: Terms, fleet: Spaces) -> None:
        """Take up what the server says."""
        others = (*fleet.kept, *fleet.removed, fleet.next and fleet.next.fingerprint)
        if self._own and fleet.active.fingerprint and self._own.space.fingerprint not in others:
            fleet.active.require(self._own.space)
        await asyncio.to_thread(self._membership.adopt, terms, fleet)
        self.terms, self.fleet = terms, fleet
        self._note_wanted()

    def serve(self, of_head: FeatureSpace | None) -> None:
        """Answer in the head's space from now on, or in the fleet's for want of a head."""
        self._of_head = of_head
        if self.has(space := of_head or self._fixed(self.fleet.active)):
            self.space, self.ready = space, True

    def expect(self, of_head: FeatureSpace) -> None:
        """Before `start`: the stored head's space."""
        self._of_head = of_head

    async def need_for_finders(self) -> Export | None:
        """`for_finders`. If the node lacks that, it asks the server for it from now on."""
        if not self._has_finders:
            self.for_finders = await asyncio.to_thread(self.find, FOR_FINDERS)
            self._has_finders = True
            self._bell.ring()
        return self.for_finders

    def could_not_fetch(self, space: FeatureSpace, reason: str) -> None:
        self.error, self._not_served = reason, space
        self._bell.ring()

    async def run(self) -> None:
        """Load what is needed, in that order, and let go of what no longer is."""
        while True:
            needed, removed, has_finders = seen = self._orders()
            absent = [space for space in needed if not await self._load(space)]
            if has_finders and not self.for_finders:
                self.for_finders = await asyncio.to_thread(self.find, FOR_FINDERS)
            # The fleet's comes first, since a head in that makes an older one's needless.
            lacking = self.fleet.active if self.fleet.active in absent else next(iter(absent), None)
            if has_finders and not self.for_finders:
                lacking = lacking or FOR_FINDERS
            if lacking and not self.lacking:
                self._next_try = time.monotonic() + PATIENCE_SECONDS
            elif not lacking:
                self.error = self._not_served = None
            self.lacking = lacking
            await self._retire()
            unused = set(removed) - {space.fingerprint for space in needed}
            unused -= {self.for_finders.space.fingerprint} if self.for_finders else set()
            await asyncio.to_thread(self.received.remove, unused)
            self._bell.ring()
            busy = lacking or len(self._loaded) > len(set(map(self._fixed, needed)))
            await self._bell.until_changed(self._orders, seen, 1 if busy else None)

    def close(self) -> None:
        for extractor in self._loaded.values():
            extractor.close()

    def _needed(self) -> list[FeatureSpace]:
        return [space for space in (self._of_head, self.fleet.active, self.fleet.next) if space]

    def _orders(self) -> tuple[list[FeatureSpace], tuple[str, ...], bool]:
        return self._needed(), self.fleet.removed, self._has_finders

    def _fixed(self, space: FeatureSpace) -> FeatureSpace:
        """Before a fleet's first parcel its space is that of the export which bears its name."""
        named = (each for each in self._loaded if each.backbone == space.backbone)
        return space if space.fingerprint else next(named, space)

    async def _load(self, space: FeatureSpace) -> bool:
        """Returns whether it is running."""
        if not self.has(self._fixed(space)):
            export = await asyncio.to_thread(self.find, space) or await self._export_here(space)
            if export is None:
                return False
            try:
                extractor = await asyncio.to_thread(self._extractor, export)
            except InvalidError as error:
                if not self.ready:
                    raise
                self.error = str(error)
                await self._bell.until_changed(self._needed, self._needed(), RETRY_SECONDS)
                return False
            self._loaded[replace(export.space, backbone=space.backbone)] = extractor
            self._note_wanted()
        self.serve(self._of_head)
        return True

    def _extractor(self, export: Export) -> Extractor:
        device, precision = self._settings.device, self._settings.precision
        return Extractor(export, device=device, precision=precision, observe=self._totals.observe)

    async def _export_here(self, space: FeatureSpace) -> Export | None:
        """A node that has no backbone at all does not wait long for a server that cannot help."""
        out_of_reach = (
            self.lacking and not self._link.connected and time.monotonic() > self._next_try
        )
        last_hope = self._not_served == space == self.fleet.active
        if self.ready or not (last_hope or out_of_reach):
            return None
        try:
            await asyncio.to_thread(backbones.export, space.backbone, self._cache)
        except FogsieveError as error:
            if last_hope:
                raise
            log.warning("waiting for the server: %s", error)
        self._next_try = time.monotonic() + RETRY_SECONDS
        return await asyncio.to_thread(self.find, space)

    def _note_wanted(self) -> None:
        wanted = [self._fixed(space) for space in (self.fleet.active, self.fleet.next) if space]
        self.wanted = wanted if wanted[0].fingerprint else []
        self._bell.ring()

    async def _retire(self) -> None:
        now = time.monotonic()
        needed = set(map(self._fixed, self._needed())) | ({self.space} if self.ready else set())
        self._last_needed = {
            space: math.inf if space in needed else min(now, self._last_needed.get(space, now))
            for space in self._loaded
        }
        for space, when in self._last_needed.items():
            if now - when > RETIRE_SECONDS:
                await asyncio.to_thread(self._loaded.pop(space).close)

"""The backbone that the node runs, and the fleet's terms that chose it."""

import asyncio
from dataclasses import replace

from fog_service.features import backbones
from fog_service.features.extractor import Extractor
from fog_service.selection.summarise import require_selector
from fog_service.settings import NodeSettings
from fog_service.store.membership import Membership
from fog_service.store.totals import Totals
from fogsieve.errors import UnavailableError
from fogsieve.feature_space import FeatureSpace
from fogsieve.link.messages import Terms


class Backbone:
    terms: Terms  # these two are set once it has been ready
    space: FeatureSpace

    def __init__(self, settings: NodeSettings, membership: Membership, totals: Totals) -> None:
        self._settings, self._membership, self._totals = settings, membership, totals
        self._extractor: Extractor | None = None

    @property
    def ready(self) -> bool:
        return self._extractor is not None

    @property
    def extractor(self) -> Extractor:
        if self._extractor is None:
            raise UnavailableError("the node is loading its backbone; try again shortly")
        return self._extractor

    def require_ready(self) -> None:
        _ = self.extractor

    async def follow(self, terms: Terms) -> None:
        """Take up the server's terms, and load their backbone unless it is running already."""
        require_selector(terms.profile)
        if self.ready and terms == self.terms:
            return
        await asyncio.to_thread(self._membership.adopt, terms)
        if not self.ready or terms.backbone != self.terms.backbone:
            if old := self._extractor:
                self._extractor = None
                await asyncio.to_thread(old.close)
            self._extractor, self.space = await asyncio.to_thread(self._load, terms.backbone)
        self.terms = terms

    def close(self) -> None:
        if self._extractor:
            self._extractor.close()

    def _load(self, backbone: str) -> tuple[Extractor, FeatureSpace]:
        """Blocks for as long as an export takes."""
        extractor = Extractor(
            self._settings.backbone or backbone,
            cache=self._settings.cache or backbones.default_cache(),
            device=self._settings.device,
            precision=self._settings.precision,
            observe=self._totals.observe,
        )
        space = replace(extractor.space, backbone=backbone)
        self._membership.settle(space)
        return extractor, space

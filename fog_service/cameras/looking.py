"""Looking at a frame's regions, with the CNN only where they have changed."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from fog_service.cameras.answers import NO_ANSWER
from fog_service.cameras.frames import Frame, Thumbnail
from fog_service.cameras.region import Region, Sighting
from fog_service.cameras.turns import Turns
from fog_service.features.extractor import Copied
from fog_service.node import Node
from fogsieve.errors import InvalidError

# Told of all that the CNN sees: the camera, each region's picture, and the feature space.
Notice = Callable[[str, Mapping[str, Copied], str], None]


class Looker:
    """What the cameras have of the node: its CNN, its head, its cores and its counters."""

    def __init__(self, node: Node, notice: Notice = lambda camera, seen, space: None) -> None:
        self._node, self._notice = node, notice
        self.turns = Turns()

    async def look(self, camera: str, frame: Frame, regions: Sequence[Region]) -> None:
        """Show the regions one frame of a stream."""
        regions = [region for region in regions if frame.regular or region.changing]
        async with self.turns.take():
            thumbnails = await asyncio.to_thread(frame.thumbnails, [each.box for each in regions])
            changed = {}
            for region, thumbnail in zip(regions, thumbnails, strict=True):
                if known := region.recognise(thumbnail, frame.time, frame.regular):
                    region.see(known, frame.time)
                else:
                    changed[region] = thumbnail
            if changed:
                for region, sighting in await self._examine(camera, frame, changed, lean=True):
                    region.see(sighting, frame.time)
        frame.release()

    async def look_once(self, camera: str, frame: Frame, regions: Sequence[Region]) -> None:
        """Make the regions' answers for this frame their states."""
        async with self.turns.take():
            examined = await self._examine(camera, frame, dict.fromkeys(regions), lean=False)
        for region, sighting in examined:
            region.settle(sighting)
        frame.release()

    async def reconsider(self, regions: Sequence[Region]) -> None:
        """Apply the node's present head to what the regions last showed."""
        classifier = self._node.head.classifier

        def apply() -> None:
            for region in regions:
                region.reconsider(classifier)

        await asyncio.to_thread(apply)

    def of_another_backbone(self, regions: Sequence[Region]) -> list[Region]:
        """Those whose last vectors mean nothing to the node's head."""
        classifier = self._node.head.classifier
        space = classifier and classifier.head.space.fingerprint
        return [each for each in regions if space and each.settled and each.settled.space != space]

    def count_bytes(self, size: int) -> None:
        self._node.totals.add({"bytes.video": size})

    def count_events(self, number: int) -> None:
        self._node.totals.add({"cameras.events": number})

    async def _examine(
        self, camera: str, frame: Frame, thumbnails: Mapping[Region, Thumbnail | None], lean: bool
    ) -> list[tuple[Region, Sighting]]:
        """Run the CNN and the head on these regions."""
        backbone = self._node.backbone
        crops = await asyncio.to_thread(frame.crops, [region.box for region in thumbnails])
        extractor, space = backbone.extractor, backbone.space.fingerprint
        results = await asyncio.wrap_future(extractor.submit_with_copies(crops, urgent=True))
        seen = {}
        for region, result in zip(thumbnails, results, strict=True):
            if isinstance(result, InvalidError):
                raise result
            seen[region] = result
        self._notice(camera, {region.name: result for region, result in seen.items()}, space)
        classifier = self._node.head.classifier

        def judge() -> list[tuple[Region, Sighting]]:
            examined = []
            for region, thumbnail in thumbnails.items():
                sighting = Sighting(seen[region].vector, space, thumbnail, frame.time)
                sighting.answer = region.judge(sighting, classifier, lean)
                self._count(sighting)
                examined.append((region, sighting))
            return examined

        return await asyncio.to_thread(judge)

    def _count(self, sighting: Sighting) -> None:
        if sighting.answer != NO_ANSWER:
            self._node.totals.add(
                {"cameras.answers": 1, "cameras.unknown": sighting.answer.unknown}
            )

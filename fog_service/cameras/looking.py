"""Looking at a frame's regions, with the CNN only where they have changed."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from fog_service.cameras.frames import Frame
from fog_service.cameras.region import Region
from fog_service.cameras.turns import Turns
from fog_service.classifier.judge import Judge
from fog_service.node import Node
from fog_service.pictures import NO_ANSWER, Answer, Picture, sort_out
from fogsieve.errors import InvalidError

PIXELS_AT_ONCE = 32_000_000  # of one frame's regions, which the CNN's threads each copy


class Looker:
    """What the cameras have of the node: its CNN, its judge, its cores and its counters."""

    def __init__(self, node: Node, notice: Callable[[Sequence[Picture]], None]) -> None:
        self._node, self._notice = node, notice  # which is told of all that the CNN sees
        self.turns = Turns()

    async def look(self, frame: Frame, regions: Sequence[Region]) -> None:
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
                for region, picture in await self._examine(frame, changed, lean=True):
                    region.see(picture, frame.time)
        frame.release()

    async def look_once(self, frame: Frame, regions: Sequence[Region]) -> None:
        """Make the regions' answers for this frame their states."""
        async with self.turns.take():
            examined = await self._examine(frame, dict.fromkeys(regions, b""), lean=False)
        for region, picture in examined:
            region.settle(picture)
        frame.release()

    async def reconsider(self, regions: Sequence[Region]) -> None:
        """Apply the present judge to what the regions last showed, where it is new to them."""
        judge = await self._node.judge.get()
        outdated = [region for region in regions if region.basis != judge.basis(region.origin)]
        held = [(r, p) for r in outdated for p in (r.settled, r.rival) if p]
        pictures = [await self._readable(judge, picture) for _, picture in held]
        answered = await _answer(judge, pictures, [region.state for region, _ in held], lean=False)
        new = {old: picture for (_, old), picture in zip(held, answered, strict=True)}
        for region in outdated:
            region.revise(
                region.settled and new[region.settled], region.rival and new[region.rival]
            )
            region.basis = judge.basis(region.origin)

    async def _readable(self, judge: Judge, picture: Picture) -> Picture:
        """After a change of backbone, the CNN sees the picture's copy."""
        if judge.can_read(picture) or not (judge.classifier and picture.copy):
            return picture
        copy = replace(picture, data=picture.copy)
        seen, _ = sort_out(await self._node.backbone.extractor.see([copy], urgent=True))
        return seen[0] if seen else picture

    async def _examine(
        self, frame: Frame, thumbnails: Mapping[Region, bytes], lean: bool
    ) -> list[tuple[Region, Picture]]:
        """Run the CNN and the judge on these regions."""
        pixels, regions = await asyncio.to_thread(frame.pixels), list(thumbnails)
        crops = [
            Picture(str(r.origin), r.box.cut(pixels), origin=r.origin, time=frame.time, thumbnail=t)
            for r, t in thumbnails.items()
        ]
        largest = max(region.box.cut(pixels)[..., 0].size for region in regions)
        extractor, step = self._node.backbone.extractor, max(1, PIXELS_AT_ONCE // largest)
        items = []
        for start in range(0, len(crops), step):
            items += await extractor.see(crops[start : start + step], with_copies=True, urgent=True)
        seen, rejections = sort_out(items)
        if rejections:
            raise InvalidError(rejections[0]["reason"])
        self._notice(seen)
        judge, states = await self._node.judge.get(), [region.state for region in regions]
        answered = await _answer(judge, seen, states, lean)
        answers = [each.answer for each in answered if each.answer != NO_ANSWER]
        unknown = sum(answer.unknown for answer in answers)
        self._node.totals.add({"cameras.answers": len(answers), "cameras.unknown": unknown})
        return list(zip(regions, answered, strict=True))


async def _answer(
    judge: Judge, pictures: list[Picture], states: list[Answer], lean: bool
) -> list[Picture]:
    """A picture that cannot be read keeps its region's state. With `lean`, so does one in doubt."""
    answered = await asyncio.to_thread(judge.answer, pictures, states if lean else ())
    return [
        each if judge.can_read(each) else replace(each, answer=judge.carry_over(state, each.origin))
        for each, state in zip(answered, states, strict=True)
    ]

"""Looking at a frame's regions, with the CNN only where they have changed."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from fog_service.cameras.frames import Frame
from fog_service.cameras.region import Region
from fog_service.cameras.turns import Turns
from fog_service.cameras.view import View
from fog_service.classifier.judge import Judge
from fog_service.node import Node
from fog_service.pictures import NO_ANSWER, UNKNOWN, WHOLE, Picture, Pixels, sort_out
from fogsieve.errors import InvalidError

PIXELS_AT_ONCE = 32_000_000  # of one frame's regions, which the CNN's threads each copy


class Looker:
    """What the cameras have of the node: its CNN, its judge, its cores and its counters."""

    def __init__(self, node: Node, notice: Callable[[Sequence[Picture]], None]) -> None:
        self._node, self._notice = node, notice  # which is told of all that the CNN sees
        self.turns = Turns()

    async def look(self, frame: Frame, view: View, regions: Sequence[Region]) -> None:
        """Show the regions one frame of a stream."""
        due = [region for region in regions if frame.regular or region.wants_every_frame]
        async with self.turns.take():
            thumbnails = await asyncio.to_thread(
                frame.thumbnails, [r.place(view.shift) for r in due]
            )
            changed = {}
            for region, thumbnail in zip(due, thumbnails, strict=True):
                if known := region.recognise(thumbnail, frame.time, frame.regular):
                    region.see(known, frame.time)
                else:
                    changed[region] = thumbnail
            if changed:
                before = view.shift, view.blank
                pixels = await _inspect(frame, view, regions)
                if (view.shift, view.blank) != before:
                    changed = dict.fromkeys(regions, b"")
                pictures = await self._examine(frame, pixels, view, list(changed), lean=True)
                for (region, thumbnail), picture in zip(changed.items(), pictures, strict=True):
                    region.see(replace(picture, thumbnail=thumbnail), frame.time)
        frame.release()

    async def look_once(self, frame: Frame, view: View, regions: Sequence[Region]) -> list[Picture]:
        """What each region shows in a frame that stands by itself."""
        async with self.turns.take():
            pixels = await _inspect(frame, view, regions)
            frame.release()
            return await self._examine(frame, pixels, view, regions, lean=False)

    async def reconsider(self, regions: Sequence[Region]) -> None:
        """Apply the present judge to what the regions last showed, where it is new to them."""
        judge = await self._node.judge.get()
        outdated = [region for region in regions if region.basis != judge.basis(region.origin)]
        held = [(r, p) for r in outdated for p in (r.settled, r.rival) if p]
        pictures = [await self._readable(judge, picture) for _, picture in held]
        answered = await _answer(judge, pictures, [region for region, _ in held], lean=False)
        new = {old: picture for (_, old), picture in zip(held, answered, strict=True)}
        for region in outdated:
            region.revise(
                region.settled and new[region.settled], region.rival and new[region.rival]
            )
            region.basis = judge.basis(region.origin)

    async def _readable(self, judge: Judge, picture: Picture) -> Picture:
        """After a change of backbone, the CNN sees the picture's copy."""
        if picture.space == judge.space or not picture.copy:
            return picture
        copy = replace(picture, data=picture.copy)
        seen, _ = sort_out(await self._node.backbone.extractor.see([copy], urgent=True))
        return seen[0] if seen else picture

    async def _examine(
        self, frame: Frame, pixels: Pixels, view: View, regions: Sequence[Region], lean: bool
    ) -> list[Picture]:
        """Run the CNN and the judge on these regions. Those that are out of view are unknown."""
        results = {
            r: Picture(
                str(r.origin), origin=r.origin, time=frame.time, blank=view.blank, answer=UNKNOWN
            )
            for r in regions
        }
        if cuts := {
            r: r.place(view.shift).cut(pixels) for r in regions if r.is_in_view(view.shift)
        }:
            crops = [replace(results[r], data=cut, answer=NO_ANSWER) for r, cut in cuts.items()]
            seen = await self._see(crops, largest=max(cut[..., 0].size for cut in cuts.values()))
            answered = await _answer(await self._node.judge.get(), seen, list(cuts), lean)
            answers = [each.answer for each in answered if each.answer != NO_ANSWER]
            unknown = sum(answer.unknown for answer in answers)
            self._node.totals.add({"cameras.answers": len(answers), "cameras.unknown": unknown})
            results |= zip(cuts, answered, strict=True)
        return list(results.values())

    async def _see(self, crops: list[Picture], largest: int) -> list[Picture]:
        step, items = max(1, PIXELS_AT_ONCE // largest), []
        for start in range(0, len(crops), step):
            some = crops[start : start + step]
            items += await self._node.backbone.extractor.see(some, with_copies=True, urgent=True)
        seen, rejections = sort_out(items)
        if rejections:
            raise InvalidError(rejections[0]["reason"])
        self._notice(seen)
        return seen


async def _inspect(frame: Frame, view: View, regions: Sequence[Region]) -> Pixels:
    pixels = await asyncio.to_thread(frame.pixels)
    await view.inspect(pixels, follow=any(region.box != WHOLE for region in regions))
    return pixels


async def _answer(
    judge: Judge, pictures: list[Picture], regions: Sequence[Region], lean: bool
) -> list[Picture]:
    """A picture that cannot be read keeps its region's state. With `lean`, so may one in doubt."""
    leanings = list(map(Region.leaning, regions, pictures)) if lean else ()
    answered = await asyncio.to_thread(judge.answer, pictures, leanings)
    return [
        each if judge.can_read(each) else replace(each, answer=judge.carry_over(r.state, r.origin))
        for each, r in zip(answered, regions, strict=True)
    ]

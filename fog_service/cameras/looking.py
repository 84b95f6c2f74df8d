"""Looking at a frame's regions, with the CNN only where they have changed."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from fog_service.cameras.frames import Frame
from fog_service.cameras.region import Region
from fog_service.cameras.turns import Turns
from fog_service.cameras.view import View
from fog_service.classifier.judge import Judge
from fog_service.features import scenes
from fog_service.node import Node
from fog_service.pictures import NO_ANSWER, UNKNOWN, WHOLE, Picture, Pixels, sort_out
from fog_service.pipeline.count import count
from fog_service.pipeline.crops import see_crops


class Noticer(Protocol):
    """It is told of all that the CNN and the finders see."""

    def notice(self, pictures: Sequence[Picture]) -> None: ...
    def notice_frame(self, frame: Picture) -> None: ...


class Looker:
    """What the cameras have of the node: its CNN, its judge, its cores and its counters."""

    def __init__(self, node: Node, inbox: Noticer) -> None:
        self._node, self._inbox = node, inbox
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
                pixels = await _inspect(frame, view, regions, in_stream=True)
                if (view.shift, view.blank) != before:
                    changed = dict.fromkeys(regions, b"")
                pictures = await self._examine(frame, pixels, view, list(changed), lean=True)
                for (region, thumbnail), picture in zip(changed.items(), pictures, strict=True):
                    region.see(replace(picture, thumbnail=thumbnail), frame.time)
        frame.release()

    async def look_once(self, frame: Frame, view: View, regions: Sequence[Region]) -> list[Picture]:
        """What each region shows in a frame that stands by itself."""
        async with self.turns.take():
            pixels = await _inspect(frame, view, regions, in_stream=False)
            frame.release()
            return await self._examine(frame, pixels, view, regions, lean=False)

    async def reconsider(self, regions: Sequence[Region]) -> None:
        """Apply the present judge to what the regions last showed, where it is new to them."""
        judge = await self._node.judge.get()
        outdated = [region for region in regions if region.basis != judge.basis(region.origin)]
        held = [(r, p) for r in outdated for p in (r.settled, r.rival) if p]
        new = {p: await self._recount(judge, r, p) for r, p in held if r.counting}
        held = [(r, p) for r, p in held if not r.counting]
        pictures = [await self._readable(judge, picture) for _, picture in held]
        answered = await _answer(judge, pictures, [region for region, _ in held], lean=False)
        new |= {old: picture for (_, old), picture in zip(held, answered, strict=True)}
        for region in outdated:
            region.revise(
                region.settled and new[region.settled], region.rival and new[region.rival]
            )
            region.basis = judge.basis(region.origin)

    async def _recount(self, judge: Judge, region: Region, picture: Picture) -> Picture:
        """Without its copy, the region's state stands."""
        if picture.copy:
            return await count(self._node, judge, picture, before=picture)
        return replace(picture, answer=region.state)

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
        places = {r: r.place(view.shift) for r in regions if r.is_in_view(view.shift)}
        cuts = {r: replace(results[r], data=place.cut(pixels)) for r, place in places.items()}
        judge = await self._node.judge.get()
        for region in [region for region in cuts if region.counting]:
            scene = await asyncio.to_thread(scenes.of, cuts.pop(region), places[region])
            before = region.rival or region.settled
            results[region] = await count(self._node, judge, scene, before, lean)
            self._inbox.notice_frame(results[region])
        if cuts:
            crops = [replace(cut, answer=NO_ANSWER) for cut in cuts.values()]
            self._inbox.notice(seen := await see_crops(self._node, crops, with_copies=True))
            answered = await _answer(judge, seen, list(cuts), lean)
            answers = [each.answer for each in answered if each.answer != NO_ANSWER]
            unknown = sum(answer.unknown for answer in answers)
            self._node.totals.add({"cameras.answers": len(answers), "cameras.unknown": unknown})
            results |= zip(cuts, answered, strict=True)
        return list(results.values())


async def _inspect(frame: Frame, view: View, regions: Sequence[Region], in_stream: bool) -> Pixels:
    pixels = await asyncio.to_thread(frame.pixels)
    await view.inspect(pixels, any(region.box != WHOLE for region in regions), in_stream)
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

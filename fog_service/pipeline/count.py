"""From a counting region's picture to its things, their names and their counts."""

import asyncio
import math
from collections import Counter
from dataclasses import replace

from fog_service.classifier.judge import Judge
from fog_service.features import likeness, scenes
from fog_service.features.decoding import decode_whole
from fog_service.node import Node
from fog_service.pictures import NO_ANSWER, UNKNOWN, Answer, Box, Picture, Pixels, Scene
from fog_service.pipeline.crops import see_crops
from fogsieve import limits


async def count(
    node: Node, judge: Judge, picture: Picture, before: Picture | None = None, lean: bool = False
) -> Picture:
    """`before` is the region's last picture. With `lean`, its things are the more easily found.

    A covered lens is unknown, and so is a frame with more things than the limit.
    """
    assert picture.scene
    if not node.finders.stages:  # as just after a start
        await node.finders.catch_up()
    known, stages, place = judge.of(picture.origin), node.finders.stages, picture.scene.place
    picture = replace(picture, scene=Scene(place), crops=(), answer=NO_ANSWER)
    if not (known.finder and known.names and stages and picture.copy):
        return replace(picture, scene=Scene(place, doubt=0 if picture.blank else 1))
    pixels = await asyncio.to_thread(decode_whole, picture.copy)
    if picture.blank and not known.finder.has_seen_tone(pixels):
        return replace(picture, answer=UNKNOWN)
    old = [thing.box for thing in before.scene.things] if lean and before and before.scene else []
    scene = await asyncio.to_thread(known.finder.find, stages, pixels, place, old)
    if len(scene.things) > limits.THINGS:
        return replace(picture, answer=UNKNOWN)

    crops: list[Picture] = []
    things = [thing._replace(label=known.names[0]) for thing in scene.things]
    if len(known.names) > 1:
        crops = await asyncio.to_thread(_crops, picture, pixels, scene, before, judge.space)
        unseen = [crop for crop in crops if crop.vector is None]
        seen = dict(zip(unseen, await see_crops(node, unseen, with_copies=False), strict=True))
        crops = await asyncio.to_thread(judge.answer, [seen.get(crop, crop) for crop in crops])
        if not all(map(judge.can_read, crops)):  # the node is just changing its backbone
            return replace(picture, answer=before.answer if before else NO_ANSWER)
        things = [
            thing._replace(
                label=crop.answer.label,
                confidence=round(thing.confidence * (crop.answer.confidence or 0), 6),
            )
            for thing, crop in zip(things, crops, strict=True)
        ]
        doubt = sum(1 - (crop.answer.confidence or 0) for crop in crops)
        scene = scene._replace(doubt=scene.doubt + doubt)
    tally = Counter(thing.label for thing in things)
    answer = Answer(
        head=judge.classifier.head.version if judge.classifier else None,
        counts=tuple((name, tally[name]) for name in known.names),
        unnamed=tally[None],
    )
    return replace(picture, scene=scene._replace(things=(*things,)), crops=(*crops,), answer=answer)


def _crops(
    picture: Picture, pixels: Pixels, scene: Scene, before: Picture | None, space: str
) -> list[Picture]:
    """One for each thing. One that has not changed keeps its old crop, which has a vector."""

    def crop_at(place: Box) -> Picture:
        cut = scenes.cut(pixels, scene.place, place)
        return Picture(
            picture.name,
            cut,
            origin=picture.origin,
            thumbnail=likeness.thumbnail([cut]),
            scene=Scene(place),
        )

    old = {crop.scene.place: crop for crop in (before.crops if before else ()) if crop.scene}
    crops = []
    for thing in scene.things:
        near = (box for box in old if box.holds_centre_of(thing.box) and old[box].space == space)
        box = min(near, key=lambda each: math.dist(each, thing.box), default=None)
        change = (
            likeness.difference(old[box].thumbnail, crop_at(box).thumbnail) if box else math.inf
        )
        if box and change <= likeness.CHANGE_LEVELS:  # the region may have a new name by now
            crops.append(replace(old.pop(box), origin=picture.origin))
        else:
            crops.append(crop_at(thing.box))
    return crops

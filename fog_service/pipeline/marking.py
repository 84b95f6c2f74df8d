"""Teaching a counting region the things in one frame, and taking that back."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import sqlalchemy as sa

from fog_service.features import scenes
from fog_service.features.decoding import decode_whole
from fog_service.node import Node
from fog_service.pictures import Box, Origin, Picture, hash_of
from fog_service.pipeline.crops import see_crops
from fog_service.store import catalogue, marks
from fog_service.store.schema import images
from fogsieve import labels, limits
from fogsieve.errors import InvalidError, NotFoundError, TooLargeError
from fogsieve.replies import Mark, MarksLesson, Upload

OVERHANG = 0.5  # of the frame, by which a box may pass its edge. One in pixels passes it by more.
MOST_MIRRORED = 40  # of one frame's things; mirror images help only where marks are few


def checked(things: Sequence[Mark]) -> dict[Box, str]:
    """Each one's label, by its box within the frame."""
    if len(things) > limits.THINGS:
        raise TooLargeError(
            f"a frame may have at most {limits.THINGS} things in a region; split the region"
        )
    return {_box(thing["box"]): labels.clean(thing["label"]) for thing in things}


async def mark(
    node: Node, frame: Picture, things: Mapping[Box, str], ticket: str | None
) -> MarksLesson:
    """The things take the place of any that the frame had. Their crops join the round."""
    frame = await node.db.reading(_as_last_marked, node, frame)
    assert frame.origin and frame.scene and frame.copy
    origin, place = frame.origin, frame.scene.place
    for box in things:
        if not place.holds_centre_of(box):
            raise InvalidError(
                f"the thing at {list(box)} is outside {origin.region}, which is at {list(place)};"
                " boxes are fractions of the whole frame"
            )
    await asyncio.to_thread(node.disk_budget.make_room)
    pixels = await asyncio.to_thread(decode_whole, frame.copy)
    cuts = [
        Picture(frame.name, scenes.cut(pixels, place, box), label, origin, _hash(frame, box))
        for box, label in things.items()
    ]
    seen = await see_crops(node, cuts, with_copies=True)
    seen = await asyncio.to_thread((await node.judge.get()).answer, seen)
    crops = [_storable(node, replace(crop, size=len(crop.copy or b""))) for crop in seen]
    mirrors = [replace(cut, data=np.fliplr(np.asarray(cut.data))) for cut in cuts[:MOST_MIRRORED]]
    mirrors = await see_crops(node, mirrors, with_copies=False)
    new = list(map(marks.NewMark, things, crops, chain(mirrors, repeat(None))))
    gone = await node.db.reading(_removals, origin, frame.hash, {crop.hash for crop in crops})

    def keep(connection: sa.Connection) -> None:
        marks.keep(connection, _storable(node, frame), new)

    reply = await node.rounds.teach(ticket, [*crops, *gone], also=keep, even_if_none=True)
    node.finders.note_marks(origin, reply["round"], None if node.keeps_pictures else frame)
    return {**reply, "frame": frame.hash.hex()}


async def unmark(node: Node, origin: Origin, frame: bytes, ticket: str | None) -> Upload:
    """The region forgets the frame, and its things are taken out of their classes."""
    if frame not in await node.db.reading(marks.standing, origin):
        raise NotFoundError(f"{origin.region} has no marked frame {frame.hex()}")
    gone = await node.db.reading(_removals, origin, frame, ())
    reply = await node.rounds.teach(
        ticket, gone, also=lambda db: marks.unmark_empty(db, frame), even_if_none=True
    )
    await node.db.writing(catalogue.discard, images.c.hash == frame)
    node.finders.note_marks(origin, reply["round"])
    return reply | {"accepted": len(gone)}


def _as_last_marked(connection: sa.Connection, node: Node, frame: Picture) -> Picture:
    """The region's last marked frame, if this one shows the same. Its marks are then corrected."""
    assert frame.origin
    marked = marks.standing(connection, frame.origin)
    if not marked or frame.hash in marked:
        return frame
    last = node.finders.picture(connection, frame.origin, next(iter(marked)))
    return last if last and scenes.show_the_same(last, frame) else frame


def _box(edges: list[float]) -> Box:
    if len(edges) == 4 and all(-OVERHANG <= edge <= 1 + OVERHANG for edge in edges):
        box = Box(*(round(min(max(edge, 0.0), 1.0), 6) for edge in edges))
        if min(box.sides) > 0:
            return box
    raise InvalidError(
        f"a thing's box must be [left, top, right, bottom] as fractions of the frame, from 0 to 1,"
        f" with left < right and top < bottom, not {edges!r:.80}"
    )


def _hash(frame: Picture, box: Box) -> bytes:
    return hash_of(frame.hash + repr([*map(float, box)]).encode())


def _storable(node: Node, picture: Picture) -> Picture:
    return picture if node.keeps_pictures else replace(picture, copy=None)


def _removals(
    connection: sa.Connection, origin: Origin, frame: bytes, but: Collection[bytes]
) -> list[Picture]:
    """The frame's crops that have labels, now with none."""
    own = marks.standing(connection, origin).get(frame, [])
    return [Picture("", hash=mark.crop) for mark in own if mark.crop not in but]

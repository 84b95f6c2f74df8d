"""From labelled pictures to the open round."""

import asyncio
from contextlib import aclosing
from dataclasses import replace

from fog_service.node import Node
from fog_service.pictures import Item, Picture, Rejected, hash_of, sort_out
from fog_service.pipeline.prefetch import Batches, prefetched
from fog_service.store import catalogue
from fogsieve.errors import ConflictError, FullError, InvalidError
from fogsieve.replies import RegionLesson, Rejection, Upload
from fogsieve.replies.teaching import add_upload, no_upload


async def learn(
    node: Node, batches: Batches, room: asyncio.Semaphore | None = None, ticket: str | None = None
) -> Upload:
    """Put the pictures on disk, in the ticket's round or the shared one, and say how each fared."""
    reply = no_upload(ticket or node.rounds.shared_ticket())
    try:
        async with aclosing(prefetched(batches, lambda b: _extract(node, b), room)) as extracted:
            async for batch, (pictures, rejections) in extracted:
                try:
                    add_upload(reply, await node.rounds.teach(reply["round"], pictures))
                except ConflictError:  # one that the catalogue had has been forgotten since
                    pictures, rejections = await _extract(node, batch, trust_catalogue=False)
                    add_upload(reply, await node.rounds.teach(reply["round"], pictures))
                node.totals.add({"images.rejected": len(rejections)})
                reply["rejected"] += rejections
    except FullError:
        await node.rounds.close()  # what fills the node must be able to leave it
        raise
    return reply


async def learn_region(node: Node, picture: Picture, ticket: str | None) -> RegionLesson:
    """Teach the pixels of one region."""
    await asyncio.to_thread(node.disk_budget.make_room)
    (seen,) = await node.backbone.extractor.see([picture], with_copies=True, urgent=True)
    if isinstance(seen, Rejected):
        raise InvalidError(seen.reason)
    seen = replace(
        seen, size=len(seen.copy or b""), copy=seen.copy if node.keeps_pictures else None
    )
    known = (await node.db.reading(catalogue.records, [seen.hash], seen.space)).get(seen.hash)
    previous = (
        node.head.name_of(known.label) if known and known.label and known.is_labelled else None
    )
    reply = await node.rounds.teach(ticket, (await node.judge.get()).answer([seen]))
    return {**reply, "picture": seen.hash.hex(), "previous": previous}


async def _extract(
    node: Node, batch: list[Item], trust_catalogue: bool = True
) -> tuple[list[Picture], list[Rejection]]:
    """Run the CNN on the pictures of which the node lacks the vector, or a copy that it wants.

    They are answered before they are learned, which measures the head at no cost.
    """
    space, judge = node.backbone.space, await node.judge.get()

    def look_up() -> tuple[list[Item], list[int]]:
        items, hashes = list(batch), {}
        for n, item in enumerate(batch):
            if isinstance(item, Picture):
                hashes[n] = hash_of(bytes(item.data))
                items[n] = replace(
                    item, hash=hashes[n], size=len(item.data), space=space.fingerprint
                )
        with node.db.read() as connection:
            known = catalogue.records(connection, [*hashes.values()], space.fingerprint)
        held = {
            hash
            for hash, each in known.items()
            if each.is_labelled and each.has_vector and (each.has_copy or not node.keeps_pictures)
        }
        if unseen := [n for n, hash in hashes.items() if hash not in held or not trust_catalogue]:
            node.disk_budget.make_room()
        return items, unseen

    items, unseen = await asyncio.to_thread(look_up)
    extractor = node.backbone.extractor_for(space)
    seen = await extractor.see([items[n] for n in unseen], with_copies=node.keeps_pictures)
    for n, item in zip(unseen, seen, strict=True):
        items[n] = item
    pictures, rejections = sort_out(items)
    return await asyncio.to_thread(judge.answer, pictures), rejections

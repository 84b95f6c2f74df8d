"""From labelled pictures to the open round."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing

import numpy as np

from fog_service.classifier.answers import Classifier
from fog_service.features.extractor import Copied, Result
from fog_service.node import Node
from fog_service.pictures import Item, Picture, Rejected
from fog_service.pipeline.prefetch import Batches, prefetched
from fog_service.store import lessons
from fog_service.store.lessons import Arrival
from fog_service.store.round_writer import Accepted
from fogsieve import labels, wire_names
from fogsieve.errors import FullError, InvalidError
from fogsieve.feature_space import FeatureSpace
from fogsieve.replies import Upload
from fogsieve.replies.teaching import no_upload


async def learn(
    node: Node, batches: Batches, room: asyncio.Semaphore | None = None, ticket: str | None = None
) -> Upload:
    """Put the pictures on disk, in the ticket's round or the shared one, and say how each fared."""
    ticket = ticket or node.rounds.shared_ticket()
    reply = no_upload(ticket)
    try:
        async with aclosing(prefetched(batches, lambda b: _extract(node, b), room)) as extracted:
            async for batch, (arrivals, space, rejected) in extracted:
                while (accepted := await _accept(node, ticket, arrivals, space)) is None:
                    arrivals, space, rejected = await _extract(node, batch)
                node.totals.add({"images.rejected": len(rejected)})
                reply["accepted"] += accepted.new + accepted.moved.total()
                reply["duplicate"] += accepted.duplicate
                reply["corrected"] += accepted.moved.total()
                reply["rejected"] += [{"name": r.name, "reason": r.reason} for r in rejected]
    except FullError:
        await node.rounds.close()  # what fills the node must be able to leave it
        raise
    return reply


async def _extract(
    node: Node, batch: list[Item]
) -> tuple[list[Arrival], FeatureSpace, list[Rejected]]:
    """Run the CNN on the pictures of which the node lacks the vector, or a copy that it wants."""
    pictures = [item for item in batch if isinstance(item, Picture)]
    rejected = [item for item in batch if isinstance(item, Rejected)]
    space = node.backbone.space

    def look_up() -> tuple[list[Arrival], list[int]]:
        arrivals = [
            Arrival(
                p.hash or lessons.image_hash(p.data),
                p.label or "",
                p.size,
                name=wire_names.shown(p.name),
            )
            for p in pictures
        ]
        with node.db.read() as connection:
            known = lessons.remembered(
                connection, [arrival.hash for arrival in arrivals], space.fingerprint
            )
        held = {
            hash
            for hash, picture in known.items()
            if picture.has_vector and (picture.has_copy or not node.keeps_pictures)
        }
        if unseen := [n for n, arrival in enumerate(arrivals) if arrival.hash not in held]:
            node.disk_budget.make_room()
        return arrivals, unseen

    arrivals, unseen = await asyncio.to_thread(look_up)
    extractor, contents = node.backbone.extractor_for(space), [pictures[n].data for n in unseen]
    submit = extractor.submit_with_copies if node.keeps_pictures else extractor.submit
    results: Sequence[Result | Copied] = await asyncio.wrap_future(submit(contents))  # type: ignore[arg-type]
    unreadable = set()
    for n, result in zip(unseen, results, strict=True):
        if isinstance(result, InvalidError):
            rejected.append(Rejected(pictures[n].name, str(result)))
            unreadable.add(n)
        elif isinstance(result, Copied):
            arrivals[n].vector, arrivals[n].copy = result
        else:
            arrivals[n].vector = result
    return [arrival for n, arrival in enumerate(arrivals) if n not in unreadable], space, rejected


async def _accept(
    node: Node, ticket: str, arrivals: list[Arrival], space: FeatureSpace
) -> Accepted | None:
    if not arrivals:
        return Accepted()
    classifier = node.head.classifier
    known = classifier.by_key if classifier else {}
    if classifier and classifier.head.space == space:
        unseen = [a for a in arrivals if a.vector is not None and labels.key(a.label) in known]
        await asyncio.to_thread(_guess, classifier, unseen)
    return await node.rounds.accept(ticket, arrivals, space, known)


def _guess(classifier: Classifier, arrivals: list[Arrival]) -> None:
    """Score images of known classes before they are learned: accuracy for free."""
    if vectors := [arrival.vector for arrival in arrivals if arrival.vector is not None]:
        for arrival, best in zip(arrivals, classifier.best(np.stack(vectors)), strict=True):
            arrival.guess, arrival.guessed_with = best.aliases[0], classifier.images

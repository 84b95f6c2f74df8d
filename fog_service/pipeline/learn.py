"""An upload's way through the node: to the open round, or to an answer."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import ExitStack, aclosing
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from pydantic_core import to_json

from fog_service.classifier.answers import Classifier
from fog_service.node import Lesson, Node
from fog_service.pipeline import round_result
from fog_service.store import disk_budget, rounds
from fog_service.store.rounds import Arrival
from fog_service.uploads.pictures import Item, Picture, Rejected, Upload
from fogsieve import labels
from fogsieve.errors import FullError, InvalidError

T = TypeVar("T")


@dataclass
class UploadReply:
    accepted: int = 0  # corrections included
    duplicate: int = 0
    corrected: int = 0
    rejected: list[Rejected] = field(default_factory=list)


async def learn(node: Node, upload: Upload, room: asyncio.Semaphore) -> UploadReply:
    if node.learned and not node.round_open:
        node.lesson = Lesson()
    reply = UploadReply()
    batches = _ahead(upload, True, room, lambda batch: _extract(node, batch))
    try:
        async for batch, (arrivals, rejected) in batches:
            while (outcome := await asyncio.to_thread(_accept, node, arrivals)) is None:
                arrivals, rejected = await _extract(node, batch)
            node.round_open |= bool(outcome["new"] or outcome["corrected"])
            node.last_upload = time.monotonic()
            node.tally.add({"images.rejected": len(rejected)})
            reply.accepted += outcome["new"] + outcome["corrected"]
            reply.duplicate += outcome["duplicate"]
            reply.corrected += outcome["corrected"]
            reply.rejected += rejected
    except FullError:
        await round_result.close(node)  # what fills the node must be able to leave it
        raise
    finally:
        await batches.aclose()
    return reply


async def predict(node: Node, upload: Upload, room: asyncio.Semaphore, top: int) -> bytes:
    """The reply as JSON, written batch by batch: an archive's answers as objects would be huge."""
    classifier = node.require_classifier()

    async def answer(batch: list[Item]) -> bytes:
        files = [item.data for item in batch if isinstance(item, Picture)]
        results = await asyncio.wrap_future(node.extractor().submit(files, urgent=True))
        vectors = [result for result in results if not isinstance(result, InvalidError)]
        node.tally.add({"images.predicted": len(vectors)})
        answers = classifier.answers(np.stack(vectors), top) if vectors else iter(())
        found = (
            {"error": str(r)} if isinstance(r, InvalidError) else next(answers) for r in results
        )
        replies = [
            {"name": item.name}
            | (next(found) if isinstance(item, Picture) else {"error": item.reason})
            for item in batch
        ]
        return to_json(replies)[1:-1]

    async with aclosing(_ahead(upload, False, room, answer)) as batches:
        results = b",".join([some async for _, some in batches])
    return b'{"head":%d,"results":[%b]}' % (classifier.head.version, results)


async def _ahead(
    upload: Upload,
    labelled: bool,
    room: asyncio.Semaphore,
    work: Callable[[list[Item]], Awaitable[T]],
) -> AsyncGenerator[tuple[list[Item], T], None]:
    """Each batch with its result, in order; the next is begun early so that no core waits.

    A batch read from disk or from an archive holds a place in `room` until it is done with.
    """
    room = asyncio.Semaphore(2) if upload.light else room
    batches = upload.batches(labelled)
    begun: deque[tuple[list[Item], asyncio.Future[T]]] = deque()

    async def begin() -> bool:
        with ExitStack() as undo:
            await room.acquire()
            undo.callback(room.release)
            if batch := await anext(batches, None):
                begun.append((batch, asyncio.ensure_future(work(batch))))
                undo.pop_all()
        return bool(batch)

    def end() -> None:
        batch, result = begun.popleft()
        result.cancel()
        batch.clear()  # whoever still refers to it
        room.release()

    try:
        while begun or await begin():
            if not room.locked():  # to wait for a place while holding one could deadlock
                await begin()
            yield begun[0][0], await begun[0][1]
            end()
    finally:
        while begun:
            end()


async def _extract(node: Node, batch: list[Item]) -> tuple[list[Arrival], list[Rejected]]:
    """Run the CNN on the pictures that the node does not remember."""
    pictures = [item for item in batch if isinstance(item, Picture)]
    rejected = [item for item in batch if isinstance(item, Rejected)]

    def look_up() -> tuple[list[Arrival], list[int]]:
        arrivals = [
            Arrival(rounds.image_hash(p.data), p.label or "", len(p.data)) for p in pictures
        ]
        with node.db.read() as connection:
            known = rounds.remembered(connection, [arrival.hash for arrival in arrivals])
        if unseen := [n for n, arrival in enumerate(arrivals) if arrival.hash not in known]:
            disk_budget.make_room(node.db, node.disk_budget)
        return arrivals, unseen

    arrivals, unseen = await asyncio.to_thread(look_up)
    results = await asyncio.wrap_future(node.extractor().submit([pictures[n].data for n in unseen]))
    unreadable = set()
    for n, result in zip(unseen, results, strict=True):
        if isinstance(result, InvalidError):
            rejected.append(Rejected(pictures[n].name, str(result)))
            unreadable.add(n)
        else:
            arrivals[n].vector = result
    return [arrival for n, arrival in enumerate(arrivals) if n not in unreadable], rejected


def _accept(node: Node, arrivals: list[Arrival]) -> Counter[str] | None:
    classifier = node.classifier
    known = classifier.by_key if classifier else {}
    keys = {label: labels.key(label) for label in {arrival.label for arrival in arrivals}}
    if classifier and classifier.head.space == node.space:
        _guess(classifier, [a for a in arrivals if a.vector is not None and keys[a.label] in known])
    with node.db.write() as connection:
        outcome = rounds.accept(connection, arrivals, lambda key: known.get(key, key))
    node.lesson.new_keys.update(key for key in keys.values() if key not in known)
    return outcome


def _guess(classifier: Classifier, arrivals: list[Arrival]) -> None:
    """Score images of known classes before they are learned: accuracy for free."""
    if vectors := [arrival.vector for arrival in arrivals if arrival.vector is not None]:
        for arrival, best in zip(arrivals, classifier.best(np.stack(vectors)), strict=True):
            arrival.guess, arrival.guessed_with = best.aliases[0], classifier.images

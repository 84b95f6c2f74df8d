"""From pictures to answers."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import NamedTuple, cast

from fog_service.classifier.answers import Classifier
from fog_service.node import Node
from fog_service.pictures import Item, Picture, Rejected, sort_out, vectors_of
from fog_service.pipeline.prefetch import Batches, prefetched
from fogsieve.replies import Result

QUICK_GUESSES = 2000  # about 2 ms of work; more would keep other requests waiting


class Question(NamedTuple):
    top: int  # classes to list for each picture
    strictness: float  # see Head.predict
    notice: Callable[[Sequence[Picture]], None]  # told of the pictures that are classified
    with_copies: bool


async def predict(
    node: Node,
    classifier: Classifier,
    batches: Batches,
    asked: Question,
    room: asyncio.Semaphore | None = None,
) -> AsyncGenerator[list[Result], None]:
    """Each batch's results, in order."""
    ahead = prefetched(batches, lambda batch: answer(node, classifier, batch, asked), room)
    async with aclosing(ahead):
        async for _, results in ahead:
            yield results


async def answer(
    node: Node, classifier: Classifier, batch: list[Item], asked: Question
) -> list[Result]:
    """One result for each item: its `top` best classes, or why it has none."""
    extractor = node.backbone.extractor_for(classifier.head.space)
    items = await extractor.see(batch, with_copies=asked.with_copies, urgent=True)
    seen, _ = sort_out(items)
    asked.notice(seen)
    node.totals.add({"images.predicted": len(seen)})
    answers = (
        classifier.answers(vectors_of(seen), asked.top, asked.strictness) if seen else iter(())
    )

    def result(item: Item) -> Result:
        if isinstance(item, Rejected):
            return {"name": item.name, "error": item.reason}
        return cast(Result, {"name": item.name} | next(answers))

    if len(batch) * asked.top > QUICK_GUESSES:
        return await asyncio.to_thread(list, map(result, items))
    return list(map(result, items))

"""From pictures to answers."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import cast

import numpy as np

from fog_service.classifier.answers import Classifier
from fog_service.node import Node
from fog_service.pictures import Item, Picture, Rejected
from fog_service.pipeline.prefetch import Batches, prefetched
from fogsieve.errors import InvalidError
from fogsieve.replies import Result

QUICK_GUESSES = 2000  # about 2 ms of work; more would keep other requests waiting


async def predict(
    node: Node,
    classifier: Classifier,
    batches: Batches,
    top: int,
    room: asyncio.Semaphore | None = None,
) -> AsyncGenerator[list[Result], None]:
    """Each batch's results, in order."""
    ahead = prefetched(batches, lambda batch: answer(node, classifier, batch, top), room)
    async with aclosing(ahead):
        async for _, results in ahead:
            yield results


async def answer(node: Node, classifier: Classifier, batch: list[Item], top: int) -> list[Result]:
    """One result for each item: its `top` best classes, or why it has none."""
    pictures = [item.data for item in batch if isinstance(item, Picture)]
    extracted = await asyncio.wrap_future(
        node.backbone.extractor_for(classifier.head.space).submit(pictures, urgent=True)
    )
    vectors = [vector for vector in extracted if not isinstance(vector, InvalidError)]
    node.totals.add({"images.predicted": len(vectors)})
    answers = classifier.answers(np.stack(vectors), top) if vectors else iter(())
    outcomes = iter(extracted)

    def result(item: Item) -> Result:
        if isinstance(item, Rejected):
            return {"name": item.name, "error": item.reason}
        if isinstance(outcome := next(outcomes), InvalidError):
            return {"name": item.name, "error": str(outcome)}
        return cast(Result, {"name": item.name} | next(answers))

    if len(batch) * top > QUICK_GUESSES:
        return await asyncio.to_thread(list, map(result, batch))
    return list(map(result, batch))

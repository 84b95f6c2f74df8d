"""From pictures to answers."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import NamedTuple, cast

import numpy as np

from fog_service.classifier.answers import Classifier
from fog_service.features.extractor import Copied, Extractor
from fog_service.node import Node
from fog_service.pictures import Content, Item, Picture, Rejected
from fog_service.pipeline.prefetch import Batches, prefetched
from fogsieve.errors import InvalidError
from fogsieve.replies import Result

QUICK_GUESSES = 2000  # about 2 ms of work; more would keep other requests waiting


class Question(NamedTuple):
    top: int  # classes to list for each picture
    strictness: float  # see Head.predict
    # Told of the pictures that are classified, and of their feature space.
    notice: Callable[[Sequence[tuple[Picture, Copied]], str], Awaitable[None]]
    with_copies: bool  # else each copy that it is told of is empty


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
    pictures = [item for item in batch if isinstance(item, Picture)]
    extractor, space = node.backbone.extractor_for(classifier.head.space), classifier.head.space
    extracted = await _extract(extractor, [each.data for each in pictures], asked.with_copies)
    seen = [(p, e) for p, e in zip(pictures, extracted, strict=True) if isinstance(e, Copied)]
    await asked.notice(seen, space.fingerprint)
    vectors = [result.vector for _, result in seen]
    node.totals.add({"images.predicted": len(vectors)})
    answers = (
        classifier.answers(np.stack(vectors), asked.top, asked.strictness) if vectors else iter(())
    )
    outcomes = iter(extracted)

    def result(item: Item) -> Result:
        if isinstance(item, Rejected):
            return {"name": item.name, "error": item.reason}
        if isinstance(outcome := next(outcomes), InvalidError):
            return {"name": item.name, "error": str(outcome)}
        return cast(Result, {"name": item.name} | next(answers))

    if len(batch) * asked.top > QUICK_GUESSES:
        return await asyncio.to_thread(list, map(result, batch))
    return list(map(result, batch))


async def _extract(
    extractor: Extractor, contents: list[Content], with_copies: bool
) -> list[Copied | InvalidError]:
    if with_copies:
        return await asyncio.wrap_future(extractor.submit_with_copies(contents, urgent=True))
    results = await asyncio.wrap_future(extractor.submit(contents, urgent=True))
    return [each if isinstance(each, InvalidError) else Copied(each, b"") for each in results]

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from fog_service.pipeline.prefetch import prefetched
from fog_service.uploads.pictures import BATCH_PICTURES
from tests.pictures import class_files, picture, pictures, zipped


async def batches(made):
    """`made` shows how many of them are in memory."""
    for number in range(5):
        await asyncio.sleep(0)
        made.append([number])
        yield made[-1]


@pytest.mark.parametrize("places", [1, 3])
def test_large_requests_share_a_few_places_and_give_them_back(places):
    made, held = [], []

    async def work(batch):
        held.append(sum(map(bool, made)))
        await asyncio.sleep(0.001)
        return batch[0]

    async def request(room, fail_at):
        async def failing(batch):
            return await work(batch) / (batch[0] != fail_at)

        return [result async for _, result in prefetched(batches(made), failing, room)]

    async def many():
        room = asyncio.Semaphore(places)
        requests = [request(room, fail_at) for fail_at in [0, 2, 4, *[None] * 8]]
        return await asyncio.wait_for(asyncio.gather(*requests, return_exceptions=True), 30)

    results = asyncio.run(many())
    assert all(isinstance(result, ZeroDivisionError) for result in results[:3])
    assert results[3:] == [[0, 1, 2, 3, 4]] * 8
    assert max(held) == places


def test_archives_at_once_are_learned_and_answered_in_order(fleet):
    node = fleet.node
    archives = [zipped(class_files(["cat", "<b>猫"], 4, start)) for start in range(0, 20, 4)]
    with ThreadPoolExecutor(5) as pool:
        replies = pool.map(lambda archive: node.post("/v1/images", [archive]).json(), archives)
    assert [reply["accepted"] for reply in replies] == [8] * 5
    assert node.close_round()["state"] == "learned"

    junk = {f"{number}.txt": b"no" for number in range(BATCH_PICTURES)}
    files = [*pictures("cat", 2, 99), zipped(junk | {"last": picture("<b>猫", 99)}), b""]
    results = node.post("/v1/predict", files).json()["results"]
    labels = [result.get("label") for result in results]
    assert labels == ["cat", "cat", *[None] * len(junk), "<b>猫", None]
    assert results[-2]["name"] == "2.png/last"
    assert results[-1] == {"name": "3.png", "error": "the file is empty"}

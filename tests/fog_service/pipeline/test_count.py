import asyncio
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from fog_service.classifier.judge import Judge, Knowledge
from fog_service.classifier.region_model import RegionModel
from fog_service.features import scenes
from fog_service.pictures import WHOLE, Answer, Origin, Picture, Scene, Thing
from fog_service.pipeline.count import count

ORIGIN, NAMES = Origin("farm", "field"), ("sheep", "cow")
VECTORS = np.eye(2, dtype=np.float32)


def counted(space_of_cnn, before):
    """The answer for one sheep, from a judge that reads the space "old"."""

    async def see(crops, **_):
        return [replace(crop, space=space_of_cnn, vector=VECTORS[0]) for crop in crops]

    node = SimpleNamespace(
        finders=SimpleNamespace(stages=object()),
        backbone=SimpleNamespace(extractor=SimpleNamespace(see=see)),
    )
    model = RegionModel(
        [Picture("", label=n, vector=v) for n, v in zip(NAMES, VECTORS, strict=True)]
    )
    finder = SimpleNamespace(find=lambda *_: Scene(WHOLE, (Thing(WHOLE, None),)))
    judge = Judge(None, "old", {ORIGIN: Knowledge(NAMES, model, finder=finder)})
    picture = scenes.of(Picture("", np.zeros((32, 32, 3), np.uint8), origin=ORIGIN), WHOLE)
    return asyncio.run(count(node, judge, picture, before)).answer


def test_the_count_stands_if_the_backbone_changes_during_a_look():
    before = Picture("", answer=Answer(counts=(("sheep", 4), ("cow", 2))))
    assert counted("old", before).counts == (("sheep", 1), ("cow", 0))
    assert counted("new", before) == before.answer

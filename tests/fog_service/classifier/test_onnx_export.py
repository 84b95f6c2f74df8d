import json

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

from fog_service.classifier.onnx_export import classifier_onnx
from fog_service.features.backbones import default_cache, export
from fogsieve.feature_space import DEFAULT_BACKBONE
from fogsieve_cli.compare.features import Labelled
from server_service.learning import descent
from tests.clouds import MAPS, SPACE, clouds, taught
from tests.pictures import drawing

PASS_THROUGH = """<ir_version: 10, opset_import: ["": 18]>
backbone (float[n, 192] pixels) => (float[n, 192] features) { features = Identity(pixels) }"""


def check(backbone, head, pixels, vectors):
    model = classifier_onnx(backbone, head)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model)
    probabilities, unknown, novelty = session.run(None, {"pixels": pixels})
    wanted = head.predict(vectors)
    assert np.allclose(probabilities, wanted.probabilities, atol=1e-3)
    assert np.array_equal(unknown, wanted.unknown)
    assert np.allclose(novelty, wanted.novelty, atol=1e-2)
    assert 0 < unknown.sum() < len(unknown)
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    assert labels == [known.name for known in head.classes]


@pytest.mark.parametrize(
    ("name", "space", "kind"),
    [
        ("paper", SPACE, "linear"),
        ("lean", SPACE, "mlp"),
        *(("lean", MAPS, kind) for kind in ("linear", "mdws", "stochastic")),
    ],
)
def test_every_kind_of_head_gives_the_nodes_answers(name, space, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(descent, "LEAN_STEPS", 40)
    onnx.save(onnx.parser.parse_model(PASS_THROUGH), backbone := tmp_path / "backbone.onnx")
    head = taught(clouds([30] * 3, apart=1), name, space, head=kind).head
    vectors = clouds([8] * 6, seed=1, apart=1).vectors
    check(backbone, head, vectors, vectors)


def test_looks_and_pins_give_the_nodes_answers(tmp_path):
    onnx.save(onnx.parser.parse_model(PASS_THROUGH), backbone := tmp_path / "backbone.onnx")
    trial = taught(clouds([200] * 3, apart=1))
    trial.send(lesson := Labelled(clouds({9: 10}, apart=1).vectors, np.ones(10, int)))
    assert trial.learn().looks
    vectors = np.vstack([lesson.vectors, clouds([8] * 10, seed=1, apart=1).vectors])
    assert trial.head.predict(vectors).pinned.sum() >= len(trial.head.pins) > 5
    check(backbone, trial.head, vectors, vectors)


def test_the_real_backbone_takes_a_head():
    backbone = export(DEFAULT_BACKBONE, default_cache())
    size = backbone.side, backbone.side
    pixels = np.stack([drawing(kind, seed, size) for kind in "abc" for seed in range(3)])
    (vectors,) = onnxruntime.InferenceSession(backbone.onnx).run(None, {"pixels": pixels})
    head = taught(Labelled(vectors[:6], np.repeat([0, 1], 3)), space=backbone.space).head
    check(backbone.onnx, head, pixels, vectors)

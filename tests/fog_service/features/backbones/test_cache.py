import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from fog_service.features.backbones import export
from fog_service.features.backbones.network import Network
from fog_service.features.decoding import decode
from fog_service.features.extractor import Extractor
from fogsieve.errors import InvalidError, UnavailableError
from tests.pictures import pictures


@pytest.fixture(scope="module")
def backbone(saved):
    """Two parts of different sizes with a map: every step that an export can hold."""
    return f"{saved('test_resnet')}@3x3+{saved('test_resnet', 1, input_size=(3, 128, 128))}@3x3"


@pytest.fixture(scope="module")
def cache(backbone, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(export, [backbone] * 3, [cache] * 3))) == 1
    assert sum(path.is_dir() for path in cache.iterdir()) == 1
    return cache


def test_the_export_computes_what_torch_does(backbone, cache):
    network, images = Network(backbone), pictures("a", 3)
    expected = network(torch.from_numpy(np.stack([decode(data, 160) for data in images])))
    extractor = Extractor(backbone, cache=cache, device="cpu", precision="float32")
    np.testing.assert_allclose(extractor.submit(images).result(), expected, atol=2e-3)
    extractor.close()
    space = extractor.space
    assert (space.fingerprint, space.cells) == (network.space().fingerprint, 9)
    assert space.dimensions == expected.shape[1]


def test_a_copied_cache_needs_no_torch_network_or_writing(backbone, cache, tmp_path):
    copy = shutil.copytree(cache, tmp_path / "copy", ignore=shutil.ignore_patterns("*.lock"))
    before = set(copy.rglob("*"))
    script = """
import pathlib, sys
sockets = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and sockets.append(event))
from fog_service.features.backbones import export
from fog_service.features.extractor import Extractor
Extractor(export(sys.argv[1], pathlib.Path(sys.argv[2])), device="cpu").close()
heavy = ["torch", "timm", "huggingface_hub", "scipy", "openvino_telemetry"]
print([name for name in heavy if sys.modules.get(name)], sockets)
"""
    assert subprocess.check_output([sys.executable, "-c", script, backbone, copy]) == b"[] []\n"
    assert set(copy.rglob("*")) == before


def test_new_weights_in_the_same_folder_are_not_served_from_the_cache(backbone, cache, tmp_path):
    first, second = backbone.split("+")
    moved = shutil.copytree(first.removesuffix("@3x3"), tmp_path / "moved")
    assert export(f"{moved}@3x3+{second}", cache).onnx == export(backbone, cache).onnx
    (moved / "model.safetensors").write_bytes(b"half a download")
    with pytest.raises(InvalidError, match="no usable model"):
        export(f"{moved}@3x3+{second}", cache)
    assert sum(path.is_dir() for path in cache.iterdir()) == 1


def test_pickled_weights_are_refused(saved, tmp_path):
    folder = saved("test_resnet")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    with pytest.raises(InvalidError, match="pickled weights are never read"):
        export(str(folder), tmp_path)


def test_a_node_without_torch_says_how_to_get_an_export(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(UnavailableError, match="fogsieve prepare"):
        export("fast", tmp_path)

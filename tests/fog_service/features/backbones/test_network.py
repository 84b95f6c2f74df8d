import urllib.error

import huggingface_hub
import pytest
import safetensors.torch
import timm
import torch
import torchvision

from fog_service.features.backbones.network import Network
from fogsieve.errors import InvalidError, UnavailableError
from fogsieve.feature_space import LAST_LAYER

TINY = "test_efficientnet"


def pixels(side):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (2, side, side, 3), dtype=torch.uint8, generator=generator)


def run(backbone):
    network = Network(str(backbone))
    return network(pixels(network.side))


def test_the_last_layer_is_timms_model_and_its_fingerprint_never_moves():
    network = Network(LAST_LAYER)
    model = timm.create_model("mobilenetv3_large_100", num_classes=0).eval()
    model.load_state_dict(network.branches[0].pooled.state_dict())
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    expected = model(normalise(pixels(224).permute(0, 3, 1, 2) / 255))
    torch.testing.assert_close(network(pixels(224)), expected, atol=1e-3, rtol=0)
    # Every store made so far holds this value.
    assert network.space().fingerprint == "eecca5d06659307f"


def test_the_default_keeps_where_things_are_and_its_fingerprint_never_moves():
    network = Network("default@layout")
    frames = torch.full((2, 224, 224, 3), 128, dtype=torch.uint8)
    frames[0, 96:128, 32:64] = frames[1, 96:128, 160:192] = 0
    pooled, grid = network(frames).split([960, 360], dim=1)
    torch.testing.assert_close(grid.norm(dim=1), pooled.norm(dim=1) / 2)
    changes = (grid[0] - grid[1]).view(9, 40).norm(dim=1)
    assert set(changes.topk(2).indices.tolist()) == {3, 5}  # the middle row's left and right
    assert network.space().fingerprint == "170d0c9ee35508c0"


@pytest.mark.parametrize(
    ("architecture", "dimensions"),
    [
        ("squeezenet1_1", 512),
        ("shufflenet_v2_x1_0", 1024),
        ("mnasnet1_0", 1280),
        ("mobilenet_v2", 1280),
        ("torchvision/resnet18", 512),
    ],
)
def test_torchvision_models_give_the_mean_of_their_last_map(saved, architecture, dimensions):
    folder = saved(architecture)
    vectors, maps = run(folder), run(f"{folder}@7x7").view(2, 49, dimensions)
    assert vectors.shape == (2, dimensions)
    assert (maps.mean(1) - vectors).norm() < 0.15 * vectors.norm()


def test_a_map_is_cells_by_channels_and_not_negative(saved):
    network = Network(f"{saved(TINY)}@3x3")
    branch, frames = network.branches[0], pixels(network.side)
    maps = branch.pooled.forward_features(((frames - branch.mean) * branch.scale).movedim(3, 1))
    expected = torch.nn.functional.adaptive_avg_pool2d(maps.relu(), 3).flatten(2).mT
    assert maps.min() < 0
    torch.testing.assert_close(network(frames).view(2, network.cells, -1), expected)


def test_parts_are_concatenated_at_equal_length(saved):
    first, second = saved(TINY), saved("test_resnet")
    alone = [run(first), run(second)]
    parts = run(f"{first}+{second}").split([part.shape[1] for part in alone], dim=1)
    torch.testing.assert_close(parts[0].norm(dim=1), parts[1].norm(dim=1), rtol=1e-3, atol=0)
    for part, own in zip(parts, alone, strict=True):
        assert torch.cosine_similarity(part, own).min() > 0.9999


def test_the_fingerprint_follows_what_changes_vectors_and_nothing_else(saved):
    base = saved(TINY)
    others = [
        saved(TINY, seed=1),
        saved(TINY, input_size=(3, 96, 96)),
        saved(TINY, mean=(0.1, 0.2, 0.3)),
        f"{base}@layout",
        f"{base}@2x2",
        f"{base}@3x3",
        f"{base}+{base}",
    ]
    prints = [Network(str(name)).space().fingerprint for name in [base, *others]]
    assert len(set(prints)) == len(prints)
    assert Network(str(saved(TINY, classes=3))).space().fingerprint == prints[0]


def test_a_transformer_has_vectors_but_no_map(saved):
    folder = saved("test_vit")
    assert run(folder).shape == (2, 64)
    with pytest.raises(InvalidError, match="no 3x3 map"):
        run(f"{folder}@3x3")
    with pytest.raises(InvalidError, match="no stage"):
        run(f"{folder}@layout")


@pytest.mark.parametrize("name", ["resnet18.nonsense", "mobilenet_v2.nonsense", "acurate"])
def test_an_unknown_name_gets_suggestions(name):
    with pytest.raises(InvalidError, match=r"no backbone .*close: "):
        Network(name)


def test_weights_of_another_model_are_refused(saved):
    folder = saved(TINY)
    safetensors.torch.save_file({"other": torch.zeros(1)}, folder / "model.safetensors")
    with pytest.raises(InvalidError, match="no usable model"):
        Network(str(folder))


@pytest.mark.parametrize("name", ["test_resnet.r160_in1k", "squeezenet1_1"])
def test_unreachable_weights_say_what_to_do(monkeypatch, name):
    def offline(*_, **__):
        raise urllib.error.URLError("no route")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", offline)
    with pytest.raises(UnavailableError, match=f"fogsieve prepare {name}"):
        Network(name)

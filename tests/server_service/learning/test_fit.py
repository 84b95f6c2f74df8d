import numpy as np
import pytest
import torch

from fogsieve.numerics.pooling import pooled, rank_weights
from fogsieve.profiles import CHOICES, POOLING, profile
from fogsieve_cli.compare.features import Labelled
from fogsieve_cli.compare.simulation import Trial
from server_service.learning import descent
from server_service.learning.fit import train
from server_service.learning.smote import balance
from tests.clouds import DIMENSIONS, MAPS, SPACE, accuracy, cloud, clouds, taught


@pytest.fixture(autouse=True)
def short_descent(monkeypatch):
    monkeypatch.setattr(descent, "LEAN_STEPS", 60)


@pytest.mark.parametrize("name", ["lean", "paper"])
@pytest.mark.parametrize("kind", CHOICES["head"])
def test_every_head_grows_and_keeps_its_old_classes(name, kind):
    space = MAPS if kind in POOLING else SPACE
    trial = taught(clouds({4: 150, 7: 150}, apart=1.5), name, space, head=kind)
    trial.send(clouds({2: 150}, apart=1.5))
    assert accuracy(trial.learn(), clouds({2: 40, 4: 40, 7: 40}, seed=1, apart=1.5)) > 0.9


@pytest.mark.parametrize(("name", "kind"), [("paper", "linear"), ("lean", "mlp")])
def test_descent_starts_from_the_previous_weights_by_class_id(name, kind, monkeypatch):
    trial = taught(clouds({4: 20, 7: 20}), name, head=kind)
    old = trial.head
    monkeypatch.setattr(descent, "LEAN_STEPS", 0)
    monkeypatch.setattr(descent, "PAPER_EPOCHS", 0)
    trial.send(clouds({5: 20}))
    trial.learn()
    vectors = cloud(4, 5)
    assert np.allclose(trial.trained.scores(vectors)[:, [0, 2]], old.scores(vectors), atol=1e-2)


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("kind", ["linear", "mlp"])
@pytest.mark.parametrize("sizes", [[1], [30], [1, 1], [1, 2, 3], [1, 40]], ids=str)
def test_tiny_classes_are_learned(sizes, kind):
    head = taught(clouds(sizes), head=kind).head
    for label, size in enumerate(sizes):  # of 40, one may lie nearer to a rival's lone image
        assert accuracy(head, clouds({label: size})) > 0.97


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("name", ["lean", "paper"])
@pytest.mark.parametrize("value", [0, 1])
def test_classes_that_cannot_be_told_apart_still_give_a_head(name, value):
    vectors = np.full((24, DIMENSIONS), value, np.float32)
    head = taught(Labelled(vectors, np.arange(24) // 12), name).head
    assert head.predict(vectors).probabilities.sum(axis=1) == pytest.approx(1)


def test_lean_matches_paper_on_a_fortieth_of_the_bytes():
    lesson, test = clouds([200] * 6, apart=0.2), clouds([300] * 6, seed=1, apart=0.2)
    lean, paper = taught(lesson), taught(lesson, "paper")
    assert accuracy(lean.head, test) >= accuracy(paper.head, test) > 0.5
    assert lean.bytes_up < paper.bytes_up / 40
    assert accuracy(lean.head, test) > accuracy(taught(lesson, keep=0).head, test) + 0.03


def test_splitting_the_data_among_nodes_or_small_rounds_costs_little():
    lesson, test = clouds([200] * 6, apart=0.2), clouds([300] * 6, seed=1, apart=0.2)
    order, whole = np.random.default_rng(0).permutation(1200), accuracy(taught(lesson).head, test)
    for nodes, rounds in ((4, 4), (1, 60)):
        trial = Trial(profile(), SPACE)
        for n, rows in enumerate(np.split(order, rounds)):
            trial.send(lesson[rows], n % nodes)
        assert accuracy(trial.learn(), test) > whole - 0.02


def test_five_images_against_two_thousand_are_recalled_as_well_as_under_paper():
    lesson, rare = clouds([2000, 5], apart=0.3), clouds({1: 300}, seed=1, apart=0.3)
    lean = taught(lesson).head
    assert accuracy(lean, rare) >= max(0.8, accuracy(taught(lesson, "paper").head, rare))
    assert accuracy(lean, clouds([300], seed=1, apart=0.3)) > 0.95


@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_fixed_cameras_rare_defect_is_learned_beside_other_scenes(one_by_one):
    scene, defect = cloud(0, 1), 0.06 * (cloud(1, 1) - 0.5)

    def frames(good, bad, seed):
        vectors = scene + 0.03 * (cloud(2, good + bad, seed, apart=0) - 0.5)
        vectors[good:] += defect
        return Labelled(vectors, np.repeat([0, 1], [good, bad]))

    trial = Trial(profile(), SPACE)
    trial.send(clouds({5: 40, 6: 40}))
    lessons = [frames(80, 1, seed) for seed in range(5)] if one_by_one else [frames(400, 5, 0)]
    for lesson in lessons:
        trial.send(lesson)
    assert len(np.concatenate([group.vectors for group in trial.store[1]])) == 5
    assert accuracy(trial.learn(), frames(100, 100, 9)) > 0.95


def test_an_image_taught_later_under_another_label_takes_that_label():
    trial = taught(clouds([20, 20]))
    odd = Labelled(cloud(0, 1, seed=5), np.array([1]))
    assert accuracy(trial.head, odd) == 0
    trial.send(odd)
    assert accuracy(trial.learn(force=True), odd) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", ["lean", "paper"])
@pytest.mark.parametrize("kind", CHOICES["head"])
def test_cuda_trains_as_well_as_the_cpu(name, kind):
    space, test = MAPS if kind in POOLING else SPACE, clouds([200] * 4, seed=1, apart=1)
    trial = taught(clouds([150, 150, 90, 40], apart=1), name, space, head=kind)
    summaries = [summary for _, summary in sorted(trial.summaries.items())]
    data = balance(summaries, trial.profile, np.random.default_rng(0))
    common = summaries, data, trial.head.classes, space, None, 1, trial.profile
    cpu, cuda = (train(*common, np.random.default_rng(0), device)[0] for device in ("cpu", "cuda"))
    assert accuracy(cuda, test) == pytest.approx(accuracy(cpu, test), abs=0.03)


@pytest.mark.parametrize("survival", [0.3, 0.5, 0.9])
def test_max_pooling_dropout_follows_the_formula(survival):
    units, draws = np.array([3, 1, 4, 2], np.float32), 100_000
    maps = torch.from_numpy(units)[None, :, None].expand(draws, 4, 1).contiguous()
    won = descent.pooled_at_random(maps, "max", survival, torch.Generator().manual_seed(0))
    chances = [survival * (1 - survival) ** (4 - i) for i in (1, 2, 3, 4)]
    seen = np.bincount(won.int().ravel(), minlength=5) / draws
    assert seen == pytest.approx([(1 - survival) ** 4, *chances], abs=0.005)
    assert rank_weights(4, survival) == pytest.approx(chances)
    assert pooled(units, 4, "max", survival) == pytest.approx([won.mean().item()], abs=0.02)


def test_stochastic_pooling_picks_units_in_proportion_to_their_size():
    units = np.array([3, 0, 4, 1], np.float32)
    maps = torch.from_numpy(units)[None, :, None].expand(100_000, 4, 1)
    won = descent.pooled_at_random(maps, "stochastic", 1, torch.Generator().manual_seed(0))
    seen = np.bincount(won.int().ravel()) / 100_000
    assert seen == pytest.approx([0, 1 / 8, 0, 3 / 8, 4 / 8], abs=0.005)
    assert pooled(units, 4, "stochastic") == pytest.approx([won.mean().item()], abs=0.02)

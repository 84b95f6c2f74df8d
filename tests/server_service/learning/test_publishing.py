from dataclasses import replace

import numpy as np
import pytest

from fogsieve.coding.head_updates import diff, patch
from fogsieve_cli.compare.features import Labelled
from server_service.learning.publishing import TOLERANCE, juiced, publishable
from server_service.learning.smote import balance
from tests.clouds import accuracy, cloud, clouds, taught


def data_of(trial):
    summaries = [summary for _, summary in sorted(trial.summaries.items())]
    return balance(summaries, trial.profile, np.random.default_rng(0))


@pytest.fixture
def trial():
    return taught(clouds([100] * 3))


def test_a_little_more_of_the_same_waits_until_it_adds_up(trial):
    versions = []
    for seed in range(1, 4):
        trial.send(clouds([10], seed))
        versions.append(trial.learn().version)
    assert versions == [1, 1, 2]


def test_one_image_of_a_new_class_goes_out_at_once(trial):
    trial.send(clouds({9: 1}))
    assert accuracy(trial.learn(), clouds({9: 1})) == 1


def test_a_few_images_that_change_answers_go_out_at_once(trial):
    # A new view of class 0, which so far looks more like class 1.
    vectors = 0.4 * cloud(1, 12, seed=1) + cloud(8, 12) - 0.2
    lesson = Labelled(vectors, np.zeros(12, int))
    assert accuracy(trial.head, lesson) < 0.5
    trial.send(lesson)
    assert accuracy(trial.learn(), lesson) > 0.9


@pytest.mark.parametrize("change", [{"name": "x"}, {"aliases": ("x",)}, {"id": 9}, {"images": 99}])
def test_names_removals_and_force_always_go_out(trial, change):
    trained, data = trial.trained, data_of(trial)
    assert publishable(trained, trial.head, data, trial.profile, force=False) is None
    assert publishable(trained, trial.head, data, trial.profile, force=True)
    classes = (replace(trained.classes[0], **change), *trained.classes[1:])
    changed = replace(trained, classes=classes)
    assert publishable(changed, trial.head, data, trial.profile, force=False).classes == classes


def test_errors_do_not_build_up_over_a_hundred_updates():
    trial, test = taught(clouds([20] * 4, apart=0.25)), clouds([500] * 4, seed=999, apart=0.25)
    first, errors = trial.head, []
    for seed in range(1, 101):
        trial.send(clouds([2] * 4, seed, apart=0.25))
        head = trial.learn(force=True)  # reached by patching, as on a node
        error = head.tensors["weight"] - trial.trained.tensors["weight"]
        errors.append(np.abs(error - error.mean(axis=0)).max() / head.steps["weight"])
    assert max(errors) < 1
    assert accuracy(head, test) > accuracy(trial.trained, test) - 0.01
    assert patch(first, diff(first, head)) == patch(None, diff(None, head)) == head
    assert trial.bytes_down < 101 * head.tensors["weight"].nbytes / 8


def test_the_juicer_sends_only_the_largest_changes_and_keeps_accuracy():
    trial = taught(clouds([150] * 4, apart=0.2), "paper")
    old = trial.head
    trial.send(clouds({4: 150}, apart=0.2))
    new, data = trial.learn(), data_of(trial)
    training, sizes = Labelled(*data.samples()), []
    for search in ("juicer", "fitcnn"):
        head = juiced(new, old, data, search)
        assert accuracy(head, training) >= accuracy(new, training) - TOLERANCE
        before, after, sent = (each.tensors["weight"][:4] for each in (old, new, head))
        moves, taken = np.abs(after - before), sent != before
        assert np.array_equal(sent[taken], after[taken])
        assert moves[taken].min() > moves[~taken].max()
        sizes.append(len(diff(old, head)))
    assert len(diff(old, new)) > sizes[0] >= sizes[1]

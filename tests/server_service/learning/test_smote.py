import gc
import subprocess
import sys

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE

from fogsieve.coding.groups import Retained
from fogsieve.profiles import profile
from server_service.learning import smote
from server_service.learning.class_summary import summarised
from tests.clouds import cloud


def summary(number, size):
    return summarised([Retained(cloud(number, size), size)], profile("paper"))


def balanced_classes(classes, name="paper", seed=0):
    return smote.balance(classes, profile(name, pool=5000), np.random.default_rng(seed))


def balanced(sizes, name="paper"):
    return balanced_classes([summary(*pair) for pair in enumerate(sizes)], name)


@pytest.fixture
def grown(monkeypatch):
    """The real size of each class that imbalanced-learn has been asked to grow."""
    sizes, fit_resample = [], SMOTE.fit_resample

    def noted(self, vectors, labels):
        sizes.append(np.sum(labels == 0))
        return fit_resample(self, vectors, labels)

    monkeypatch.setattr(SMOTE, "fit_resample", noted)
    return sizes


def test_smote_brings_every_class_up_to_the_largest():
    sizes = [1, 2, 5, 40]
    data = balanced(sizes)
    assert data.vectors.shape[:2] == (4, 40)
    vectors, labels = data.samples()
    real = np.concatenate([cloud(*pair) for pair in enumerate(sizes)])
    assert np.allclose(vectors, real, atol=1e-6)
    assert np.bincount(labels).tolist() == sizes
    assert (data.vectors[0] == cloud(0, 1)).all()

    start, end = cloud(1, 2)
    along = (data.vectors[1, 2:] - start) @ (end - start) / np.sum((end - start) ** 2)
    assert np.allclose(start + along[:, None] * (end - start), data.vectors[1, 2:], atol=1e-4)
    assert 0 <= along.min() < 0.3 < 0.7 < along.max() <= 1


def test_a_synthetic_vector_lies_between_near_neighbours():
    line = np.arange(40, dtype=np.float32)[:, None] + 1000 * (np.arange(40) >= 20)[:, None]
    made = smote.resized(line, 400, np.random.default_rng(0))[40:, 0]
    assert ((made <= 19) | (made >= 1020)).all()
    assert np.mean(made % 1 > 0) > 0.9


@pytest.mark.parametrize("name", ["paper", "lean"])
def test_one_large_class_does_not_pad_all_the_others(name):
    data = balanced([2000] + [3] * 999, name)
    assert data.vectors.shape[:2] == (1000, smote.ROOM // 1000)
    assert data.images[0] == 2000
    assert np.allclose(data.means[0], cloud(0, 2000).mean(axis=0), atol=1e-4)


@pytest.mark.parametrize("name", ["paper", "lean"])
def test_only_the_classes_that_changed_are_grown_again(name, grown):
    classes = [summary(0, 40), summary(1, 5), summary(2, 9)]
    balanced_classes(classes, name)
    assert grown == [5, 9]
    classes[1:2] = [summary(1, 6), summary(3, 2)]
    balanced_classes(classes, name, seed=1)
    assert grown == [5, 9, 6, 2]


def test_kept_vectors_are_those_that_would_be_made_afresh():
    kept = [summary(0, 5), summary(1, 9)]
    for seed, largest in enumerate((20, 20, 30, 7, 20)):
        with_kept = balanced_classes([*kept, summary(2, largest)], seed=seed)
        afresh = balanced_classes([summary(0, 5), summary(1, 9), summary(2, largest)], seed=seed)
        assert np.array_equal(with_kept.vectors, afresh.vectors)


def test_kept_vectors_go_with_their_class():
    gc.collect()
    before, classes = len(smote._kept), [summary(0, 40), summary(1, 5)]
    balanced_classes(classes)
    assert len(smote._kept) == before + 1
    classes.pop()
    assert len(smote._kept) == before


def test_the_server_starts_without_waiting_for_imbalanced_learn():
    imports = "import sys, server_service.main, server_service.learning.training_run"
    line = [sys.executable, "-c", f"{imports}; sys.exit('imblearn' in sys.modules)"]
    assert subprocess.run(line).returncode == 0

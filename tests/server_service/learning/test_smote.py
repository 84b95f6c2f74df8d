import numpy as np
import pytest

from fogsieve.coding.groups import Retained
from fogsieve.profiles import profile
from server_service.learning import smote
from server_service.learning.class_summary import summarised
from tests.clouds import cloud


def balanced(sizes, name="paper"):
    chosen = profile(name, pool=5000)
    classes = [summarised([Retained(cloud(n, size), size)], chosen) for n, size in enumerate(sizes)]
    return smote.balance(classes, chosen, np.random.default_rng(0))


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

import numpy as np
import pytest

from fogsieve.coding.parcels import Retained
from fogsieve.profiles import profile
from server_service.learning.smote import balance
from tests.clouds import cloud


def balanced(classes, name="paper", **options):
    return balance(iter(classes), profile(name, **options), np.random.default_rng(0))


def test_smote_brings_every_class_up_to_the_largest():
    sizes = [1, 2, 5, 40]
    data = balanced([[Retained(cloud(n, size), size)] for n, size in enumerate(sizes)])
    assert data.vectors.shape[:2] == (4, 40)
    vectors, labels = data.samples()
    assert np.array_equal(vectors, np.concatenate([cloud(*pair) for pair in enumerate(sizes)]))
    assert np.bincount(labels).tolist() == sizes
    assert (data.vectors[0] == cloud(0, 1)).all()

    start, end = cloud(1, 2)
    along = (data.vectors[1, 2:] - start) @ (end - start) / np.sum((end - start) ** 2)
    assert np.allclose(start + along[:, None] * (end - start), data.vectors[1, 2:], atol=1e-4)
    assert 0 <= along.min() < 0.3 < 0.7 < along.max() <= 1


@pytest.mark.parametrize("name", ["paper", "lean"])
def test_a_huge_class_bounds_neither_memory_nor_the_others(name):
    huge = [Retained(cloud(0, 100, seed), 100) for seed in range(30)]
    data = balanced([huge, [Retained(cloud(1, 3), 3)]], name, pool=50)
    assert data.vectors.shape[:2] == (2, 50)
    assert data.images.tolist() == [3000, 3]
    assert np.allclose(data.means[0], np.mean([g.vectors for g in huge], axis=(0, 1)), atol=1e-4)


def test_groups_count_by_their_images_and_not_by_their_vectors():
    big, small = cloud(0, 10), cloud(1, 10)
    data = balanced([[Retained(big, 900), Retained(small, 100)]], "lean")
    whole = np.concatenate([big] * 9 + [small])
    assert np.allclose(data.means[0], whole.mean(axis=0), atol=1e-4)
    assert data.spreads[0] == pytest.approx(whole.var(axis=0).mean(), rel=1e-3)
    assert data.vectors[0].var(axis=0).mean() == pytest.approx(data.spreads[0], rel=0.1)

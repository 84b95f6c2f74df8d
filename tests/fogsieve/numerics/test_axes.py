import numpy as np
import pytest

from fogsieve.numerics.axes import principal_axes, to_axes, to_vectors
from tests.clouds import cloud


@pytest.mark.parametrize("count", [1, 2, 17])
def test_vectors_come_back_from_their_axes(count):
    vectors = cloud(0, count)
    assert np.allclose(to_vectors(vectors.mean(axis=0), to_axes(vectors)), vectors, atol=1e-4)


@pytest.mark.parametrize("count", [40, 400])  # fewer, then more, than the dimensions
def test_principal_axes_are_the_best_low_rank_covariance(count):
    vectors = cloud(0, count)
    _, lengths, directions = np.linalg.svd(vectors - vectors.mean(axis=0))
    best = directions[:9].T * lengths[:9] ** 2 / count @ directions[:9]
    few = to_vectors(vectors.mean(axis=0), principal_axes(vectors, 9, None))
    assert np.allclose(np.cov(few.T, bias=True), best, atol=1e-3)
    assert np.allclose(few.mean(axis=0), vectors.mean(axis=0), atol=1e-4)


def test_a_large_clouds_sketch_holds_nearly_as_much_as_the_best_axes():
    vectors = cloud(0, 1000)
    best = np.linalg.eigvalsh(np.cov(vectors.T, bias=True))[-40:].sum()
    axes = principal_axes(vectors, 40, np.random.default_rng(0))
    assert len(axes) == 40
    assert 0.98 < np.sum(axes**2) / best <= 1

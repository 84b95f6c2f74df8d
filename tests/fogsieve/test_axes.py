import numpy as np
import pytest

from fogsieve.axes import principal_axes, sketched_axes, to_axes, to_vectors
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
    few = to_vectors(vectors.mean(axis=0), principal_axes(vectors, 9))
    assert np.allclose(np.cov(few.T, bias=True), best, atol=1e-3)
    assert np.allclose(few.mean(axis=0), vectors.mean(axis=0), atol=1e-4)


def test_sketched_axes_hold_nearly_as_much():
    vectors = cloud(0, 400)
    sketched = sketched_axes(vectors, 40, np.random.default_rng(0))
    assert 0.93 < np.sum(sketched**2) / np.sum(principal_axes(vectors, 40) ** 2) <= 1

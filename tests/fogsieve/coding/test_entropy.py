import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers

from fogsieve.coding.entropy import Reader, Writer
from fogsieve.errors import InvalidError


def written(rows):
    out = Writer()
    out.integers(rows)
    source = Reader(bytes(out.data), "the test")
    assert np.array_equal(source.integers(*rows.shape), rows)
    source.finish()
    return len(out.data)


@given(arrays(np.int32, array_shapes(min_dims=2, max_dims=2), elements=integers(-(2**29), 2**29)))
def test_any_integers_come_back(rows):
    written(rows)


@pytest.mark.parametrize("deviation", [0.3, 0.7, 2, 10, 300])
def test_gaussian_integers_cost_little_more_than_their_entropy(deviation):
    rows = np.rint(np.random.default_rng(0).normal(0, deviation, (60, 1280))).astype(np.int32)
    shares = np.unique(rows, return_counts=True)[1] / rows.size
    assert 8 * written(rows) / rows.size < 1.07 * -(shares @ np.log2(shares))


def test_sparse_and_dense_rows_cost_no_more_together_than_apart():
    rng = np.random.default_rng(0)
    sparse, dense = (np.rint(rng.normal(0, s, (48, 1280))).astype(np.int32) for s in (0.3, 4))
    mixed = rng.permutation(np.vstack([sparse, dense]))
    assert written(mixed) < 1.02 * (written(sparse) + written(dense))


def test_a_compression_bomb_is_refused():
    bomb = zstandard.compress(bytes(2**26))[4:]  # without its magic number
    out = Writer()
    out.count(len(bomb))
    with pytest.raises(InvalidError, match="damaged"):
        Reader(bytes(out.data) + bomb, "the test").squeezed(10_000)

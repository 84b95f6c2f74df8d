import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fog_service.selection.coresets import CORESETS
from fog_service.selection.selectors import SELECTORS, ann_fog, surplus
from fogsieve.numerics.arrays import unit
from fogsieve.numerics.axes import to_vectors
from fogsieve.profiles import CHOICES
from tests.clouds import DIMENSIONS, cloud


def discards(name, vectors, classes=3):
    scores = ann_fog(DIMENSIONS, classes, 0)(vectors)
    return SELECTORS[name](scores, 0, np.random.default_rng(0)), scores


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("name", CHOICES["selector"])
@settings(max_examples=15)
@given(count=st.integers(1, 40), distinct=st.integers(1, 40), classes=st.integers(1, 4))
def test_every_selector_discards_some_at_most_once_and_never_all(name, count, distinct, classes):
    vectors = cloud(0, distinct)[np.arange(count) % distinct]
    dropped, _ = discards(name, vectors, classes)
    assert len(set(dropped)) == len(dropped) < count
    assert set(dropped) <= set(range(count))
    assert np.array_equal(dropped, discards(name, vectors, classes)[0])


@pytest.mark.parametrize("name", CHOICES["selector"])
def test_equal_losses_lose_nothing(name):
    assert not len(SELECTORS[name](np.full((30, 2), -0.7), 0, np.random.default_rng(0)))


def test_the_surplus_is_the_losses_a_sigma_below_the_median():
    assert surplus(np.array([0.0, 1, 9, 10, 10, 11, 12])) == 2  # μ = 10, σ = 5.2
    assert surplus(np.random.default_rng(0).normal(size=100_000)) == pytest.approx(15_870, rel=0.02)


def test_sea_thins_a_round_of_one_class_and_at_random():
    dropped, scores = discards("sea", cloud(0, 2000), classes=1)
    assert 0.05 < len(dropped) / 2000 < 0.2
    ranks = np.argsort(np.argsort(scores[:, 0])) / 2000
    assert ranks[dropped].mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(("name", "key"), [("es", lambda s: s[:, 0]), ("lcs", lambda s: s.max(1))])
def test_es_and_lcs_drop_seas_count_of_the_surest(name, key):
    dropped, scores = discards(name, cloud(0, 200))
    assert len(dropped) == len(discards("sea", cloud(0, 200))[0])
    assert key(scores)[dropped].min() >= np.delete(key(scores), dropped).max()


@pytest.mark.parametrize(
    ("name", "count", "share"),
    [
        ("wrst", 30, 0.33),
        ("wrst", 100, 0.17),
        ("kwt", 100, 0.17),
        ("mt", 30, 0.5),
        ("mt", 100, 0.28),
    ],
)
def test_the_rank_tests_drop_the_expected_share(name, count, share):
    assert len(discards(name, cloud(0, count))[0]) / count == pytest.approx(share, abs=0.035)


def test_herding_picks_real_vectors_that_match_the_class_better_than_chance():
    vectors, rng = unit(cloud(0, 200)), np.random.default_rng(0)

    def miss(name):
        offsets = to_vectors(0, CORESETS[name](vectors, 20, rng))
        # Real vectors have length 1, and only their own mean, added back, gives them that again.
        for first in vectors:
            chosen = offsets - offsets[0] + first
            if np.allclose(np.linalg.norm(chosen, axis=1), 1, atol=1e-4):
                return np.linalg.norm(chosen.mean(axis=0) - vectors.mean(axis=0))
        pytest.fail("these are not real vectors")

    assert miss("herding") < 0.7 * min(miss("random") for _ in range(3))

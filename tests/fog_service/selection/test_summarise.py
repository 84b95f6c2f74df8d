import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fog_service.selection import shapes
from fog_service.selection.summarise import Offer, require_selector, sieve
from fogsieve.coding.parcels import decode
from fogsieve.errors import InvalidError
from fogsieve.numerics.arrays import conditioned
from fogsieve.profiles import CHOICES, profile
from tests.clouds import DIMENSIONS, cloud

LEAN = profile()


def sieved(offers, chosen=LEAN):
    payload, outcomes, _ = sieve(offers, len(offers), chosen, 0, np.random.default_rng(0))
    images = [len(offer.vectors) for offer in offers]
    return payload, outcomes, decode(payload, images, offers[0].vectors.shape[1]).groups


def offer(count, label=0, earlier=0):
    return Offer(cloud(label, count), label, is_first=not earlier)


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@settings(max_examples=80)
@given(
    name=st.sampled_from(["lean", "paper"]),
    coreset=st.sampled_from(CHOICES["coreset"]),
    keep=st.sampled_from([0, 0.14, 0.9, 1]),
    groups=st.lists(st.tuples(st.integers(1, 60), st.integers(0, 12)), min_size=1, max_size=4),
    dimensions=st.sampled_from([3, DIMENSIONS]),
    kind=st.sampled_from(["varied", "equal", "zero"]),
)
def test_any_parcel_decodes_to_what_its_outcomes_say(name, coreset, keep, groups, dimensions, kind):
    offers = []
    for label, (count, earlier) in enumerate(groups):
        vectors = cloud(label, count)[:, :dimensions] * (kind != "zero")
        vectors = vectors[np.arange(count) * (kind == "varied")]
        offers.append(Offer(vectors, label, is_first=not earlier))
    _, outcomes, decoded = sieved(offers, profile(name, keep=keep, coreset=coreset))
    for (count, earlier), outcome, group in zip(groups, outcomes, decoded, strict=True):
        assert 1 <= len(group.vectors) == outcome.retained <= outcome.selected <= count
        assert len(outcome.held_back) <= (0 if earlier else count - outcome.selected)


def test_paper_sends_seas_survivors_untouched():
    _, (outcome,), (group,) = sieved([offer(100)], profile("paper"))
    assert 70 < outcome.selected == outcome.retained < 100
    assert {row.tobytes() for row in group.vectors} < {row.tobytes() for row in cloud(0, 100)}


def test_the_mean_that_arrives_is_nearly_all_the_images_mean():
    _, (outcome,), (group,) = sieved([offer(400)])
    vectors = conditioned(np.delete(cloud(0, 400), outcome.held_back, axis=0), LEAN.power)
    error = np.mean((group.vectors.mean(axis=0) - vectors.mean(axis=0)) ** 2)
    assert error < 0.5 * vectors.var(axis=0).mean() / 400


@pytest.mark.parametrize("name", ["lean", "paper"])
def test_held_back_images_influence_nothing_sent(name):
    offers = [offer(200), offer(1, label=1)]
    payload, (outcome, _), _ = sieved(offers, profile(name))
    assert len(outcome.held_back) >= 3
    # Move them where ANN_fog is blind, so that SEA sees the same losses and makes the same choice.
    layer = np.random.default_rng(0).random((DIMENSIONS + 1, 2), np.float32)[:-1] - 0.5
    vectors = offers[0].vectors.copy()
    vectors[outcome.held_back] += 9 * np.linalg.svd(layer.T).Vh[-1]
    assert sieved([replace(offers[0], vectors=vectors), offers[1]], profile(name))[0] == payload


def test_a_small_class_skips_the_selector_but_small_rounds_of_a_large_one_are_thinned():
    _, (new, old), _ = sieved([offer(9), offer(9, label=1, earlier=100)])
    assert old.selected < new.selected == 9


@pytest.mark.parametrize("with_looks", [False, True])
def test_the_groups_mean_covariance_arrives_with_or_without_looks(with_looks, monkeypatch):
    if not with_looks:
        monkeypatch.setattr(shapes, "MOST_LOOKS", 0)
    offers = [offer(300, label) for label in range(4)]
    _, _, groups = sieved(offers)
    sent = np.mean([np.cov(conditioned(o.vectors, LEAN.power).T) for o in offers], axis=0)
    arrived = np.mean([np.cov(group.vectors.T, ddof=0) for group in groups], axis=0)
    assert np.linalg.norm(arrived - sent) < 0.2 * np.linalg.norm(sent)
    assert all(bool(len(group.look_images)) == with_looks for group in groups)


def test_keep_runs_from_a_mean_to_everything():
    runs = [sieved([offer(300)], profile(keep=keep)) for keep in (0, 0.05, 0.14, 0.5, 1)]
    sizes = [len(payload) for payload, _, _ in runs]
    assert sizes == sorted(set(sizes))
    assert runs[0][1][0].retained == 1
    _, (outcome,), (group,) = runs[-1]
    assert outcome.retained - len(group.look_images) == min(outcome.selected, DIMENSIONS + 1)
    assert sizes[2] < cloud(0, 300).nbytes / 50


def test_the_largest_parcel_needs_little_memory():
    vectors = np.random.default_rng(0).standard_normal((2, 2000, 1280), np.float32)
    offers = [Offer(group, n, is_first=True) for n, group in enumerate(vectors)]
    tracemalloc.start()
    sieve(offers, 2, LEAN, 0, np.random.default_rng(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6


def test_a_node_without_scipy_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    require_selector(LEAN)
    with pytest.raises(InvalidError, match="needs SciPy"):
        require_selector(profile(selector="wrst"))


def test_a_nodes_algorithms_need_no_heavy_library():
    code = (
        "import sys, fog_service.selection.summarise, fogsieve.coding.head_updates;"
        "sys.exit(bool({'torch', 'scipy', 'sklearn'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

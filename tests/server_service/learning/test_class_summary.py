from dataclasses import fields, replace

import numpy as np
import pytest

from fogsieve.coding.groups import Retained
from fogsieve.numerics.arrays import squared_distances
from fogsieve.numerics.pins import MOST_PINS, WIDTH
from fogsieve.profiles import profile
from server_service.learning.class_summary import summarised
from tests.clouds import cloud

LEAN = profile()


def covariance(rows):
    return np.cov(rows.astype(np.float32).T, ddof=0)


def size(summary):
    return sum(np.asarray(getattr(summary, each.name)).nbytes for each in fields(summary))


@pytest.mark.parametrize("name", ["paper", "lean"])
def test_a_summary_stays_the_same_size_however_much_is_taught(name):
    chosen, groups = profile(name, pool=50), [Retained(cloud(0, 20, s), 20) for s in range(150)]
    few, many = summarised(groups[:10], chosen), summarised(iter(groups), chosen)
    assert many.images == 3000
    assert len(many.offsets) <= 50
    assert size(many) < 2 * size(few)
    assert np.allclose(many.mean, np.mean([g.vectors for g in groups], axis=(0, 1)), atol=1e-4)


def test_groups_count_by_their_images_and_not_by_their_vectors():
    big, small = cloud(0, 10), cloud(1, 10)
    summary = summarised([Retained(big, 900), Retained(small, 100)], LEAN)
    whole = np.concatenate([big] * 9 + [small])
    assert np.allclose(summary.mean, whole.mean(axis=0), atol=1e-4)
    assert summary.spread == pytest.approx(whole.var(axis=0).mean(), rel=1e-3)
    assert summary.offsets.var(axis=0).mean() == pytest.approx(summary.spread, rel=0.1)


def test_merging_one_group_at_a_time_is_like_merging_all_at_once():
    groups = [Retained(cloud(0, 4, seed), 4, spread=0.01, noise=1e-5) for seed in range(200)]
    at_once, summary = summarised(groups, LEAN), summarised(groups[:1], LEAN)
    for group in groups[1:]:
        summary = summarised([summary, group], LEAN)
    assert summary.images == at_once.images == 800
    assert np.allclose(summary.mean, at_once.mean, atol=1e-5)
    assert summary.spread == pytest.approx(at_once.spread, rel=0.01)
    assert summary.noise == pytest.approx(at_once.noise)
    truth = covariance(np.concatenate([group.vectors for group in groups]))
    assert np.linalg.norm(covariance(summary.offsets) - truth) < 0.15 * np.linalg.norm(truth)


def test_a_full_pool_of_real_vectors_stays_a_fair_sample():
    chosen = profile("paper", pool=100)
    summary = summarised([Retained(np.zeros((900, 1), np.float32), 900)], chosen)
    for _ in range(30):
        summary = summarised([summary, Retained(np.ones((10, 1), np.float32), 10)], chosen)
    assert np.mean(summary.mean + summary.offsets) == pytest.approx(300 / 1200, abs=0.1)


def test_small_groups_of_a_new_look_join_each_other_and_not_the_old_look():
    old = [Retained(cloud(0, 20, seed), 20) for seed in range(5)]
    summary = summarised([*old, *(Retained(cloud(1, 2, seed), 2) for seed in range(5))], LEAN)
    centres = np.stack([cloud(label, 99).mean(axis=0) for label in (0, 1)])
    new = squared_distances(summary.mean + summary.look_offsets, centres).argmin(axis=1) == 1
    assert summary.look_images[new].sum() == 10
    assert summary.look_images[new].max() > 2


def test_the_newest_pins_are_kept():
    group = Retained(cloud(0, 2), 2)
    pins = [np.full((MOST_PINS - 1, 1 + WIDTH), n, np.int32) for n in (1, 2)]
    summary = summarised([replace(group, pins=each) for each in pins], LEAN)
    assert np.bincount(summary.pins[:, 0]).tolist() == [0, 1, MOST_PINS - 1]

"""Taught mistakes, from the node's pins through training to the head that comes back."""

from dataclasses import replace

import numpy as np
import pytest

from fog_service.selection.mistakes import safe_radii
from fogsieve.coding.head_updates import diff, patch
from fogsieve.head import Head
from fogsieve.numerics.arrays import squared_distances
from fogsieve_cli.compare.features import Labelled
from tests.clouds import DIMENSIONS, accuracy, cloud, clouds, taught


def answered(trial, lesson):
    ids = np.array([*(known.id for known in trial.head.classes), -1])
    return np.mean(ids[trial.head.predict(lesson.vectors).answers] == lesson.labels)


def teach(trial, lesson, node=0):
    trial.send(lesson, node)
    trial.learn()


def mistakes(trial, pool, count):
    return pool[trial.head.predict(pool.vectors).answers != pool.labels][:count]


def nudged(lesson, by=0.1):
    noise = np.random.default_rng(0).normal(0, by, lesson.vectors.shape).astype(np.float32)
    return replace(lesson, vectors=lesson.vectors + noise)


@pytest.mark.parametrize("count", [1, 2, 18, 100])
def test_taught_mistakes_and_their_copies_are_answered_and_nothing_else_suffers(count):
    trial = taught(clouds([40] * 5, apart=0.12))
    test = clouds([400] * 5, seed=2, apart=0.12)
    before, lesson = accuracy(trial.head, test), mistakes(trial, clouds([200] * 5, 1, 0.12), count)
    assert (len(lesson.labels), answered(trial, lesson)) == (count, 0)
    teach(trial, lesson)
    assert answered(trial, lesson) == answered(trial, nudged(lesson)) == 1
    assert accuracy(trial.head, test) > before - 0.02
    assert trial.head.predict(test.vectors).pinned.mean() < 0.01


@pytest.mark.parametrize("shots", [10, 40])
def test_a_round_of_mistakes_costs_under_5_kb_at_100_classes(shots):
    trial = taught(clouds([shots] * 100, apart=0.15))
    first, lesson = trial.head, mistakes(trial, clouds([3] * 100, seed=1, apart=0.15), 40)
    teach(trial, lesson)
    assert answered(trial, lesson) == 1
    assert len(diff(first, trial.head)) < 4500


def test_pins_travel_and_are_stored_exactly_whether_they_come_or_go():
    trial = taught(clouds([40] * 3, apart=0.1))
    heads = [trial.head]
    for seed in (1, 2):
        teach(trial, mistakes(trial, clouds([99] * 3, seed, 0.1), 5))
        heads.append(trial.head)
    assert [len(head.pins) for head in heads] == [0, 5, 10]
    for old in heads:
        for new in heads:
            assert np.array_equal(patch(old, diff(old, new)).pins, new.pins)
    assert np.array_equal(Head.from_bytes(heads[2].to_bytes()).pins, heads[2].pins)


@pytest.mark.parametrize("later", [2, 7], ids=["a known class", "a new class"])
def test_the_later_label_of_a_pinned_picture_wins_from_any_node(later):
    trial, picture = taught(clouds([30] * 3)), cloud(0, 1, seed=5)
    for node, label in enumerate([1, later]):
        teach(trial, lesson := Labelled(picture, np.array([label])), node)
        assert answered(trial, lesson) == 1


def dial(angles, label):
    """A fixed camera: the pictures lie along one curve, under a little noise."""
    rng = np.random.default_rng([label, len(angles)])
    bumps = np.exp(-(((angles[:, None] - np.linspace(0, 180, DIMENSIONS)) / 25) ** 2))
    vectors = 1 + 0.5 * bumps + rng.normal(0, 0.005, bumps.shape)
    return Labelled(vectors.astype(np.float32), np.full(len(angles), label))


def test_an_old_pin_gives_way_to_a_class_that_is_taught_inside_it():
    trial = taught(dial(np.linspace(150, 180, 10), 0))
    teach(trial, dial(np.linspace(0, 30, 10), 1))
    teach(trial, dial(np.array([80.0]), 0))
    fresh = dial(np.linspace(72, 108, 25), 2)
    assert trial.head.predict(fresh.vectors).pinned.mean() > 0.4
    teach(trial, middle := dial(np.linspace(70, 110, 12), 2))
    assert answered(trial, middle) == 1
    assert answered(trial, fresh) > 0.9


@pytest.mark.parametrize("ways", [1, 2, 30])
def test_few_strangers_fall_in_a_pin_however_many_ways_pictures_vary(ways):
    centres, neighbours, strangers = np.random.default_rng(0).normal(size=(3, 500, ways))
    radii = safe_radii(centres, neighbours)
    assert (squared_distances(strangers, centres) < radii**2).sum() < 0.15 * len(centres)

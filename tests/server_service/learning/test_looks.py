"""Broad classes, and new looks."""

import numpy as np
import pytest

from fogsieve.coding.head_updates import diff, patch
from fogsieve.head import Head
from fogsieve_cli.compare.features import Labelled
from server_service.learning import looks
from tests.clouds import DIMENSIONS, accuracy, cloud, clouds, taught


def chequered(count, seed):
    """Two classes on a 4 × 4 board, which no one row a class can tell apart."""
    across, down = np.random.default_rng(7).normal(size=(2, DIMENSIONS))
    squares = np.repeat(np.arange(16), count)
    vectors = cloud(0, len(squares), seed) + 1.2 * np.outer(squares % 4 - 1.5, across)
    vectors += 1.2 * np.outer(squares // 4 - 1.5, down)
    return Labelled((vectors + 3).astype(np.float32), (squares + squares // 4) % 2)


def test_a_broad_class_gets_looks(monkeypatch):
    head, test = taught(chequered(50, 0)).head, chequered(60, 1)
    assert accuracy(head, test) > 0.85
    assert Head.from_bytes(head.to_bytes()) == patch(None, diff(None, head)) == head

    monkeypatch.setattr(looks, "OUTLYING", np.inf)
    assert accuracy(taught(chequered(50, 0)).head, test) < 0.65


@pytest.mark.parametrize(("pictures", "goes_out"), [(1, False), (looks.FEWEST_IMAGES, True)])
def test_a_look_goes_out_only_after_a_lesson_that_could_hold_it(monkeypatch, pictures, goes_out):
    with monkeypatch.context() as without_looks:
        without_looks.setattr(looks, "OUTLYING", np.inf)
        trial = taught(lesson := chequered(50, 0))
    trial.send(lesson[:pictures])
    assert bool(trial.learn().looks) == goes_out
    assert trial.trained.looks


def test_ordinary_classes_keep_one_row_each():
    assert taught(clouds([150] * 5)).head.looks == ()


def test_ten_pictures_of_a_new_look_make_its_others_known():
    trial, others = taught(clouds([300] * 5, apart=1)), cloud(9, 100, seed=1, apart=1)
    assert np.mean(trial.head.predict(others).answers == 2) < 0.2
    trial.send(Labelled(cloud(9, 10, apart=1), np.full(10, 2)))
    assert trial.learn().looks == (2,)
    assert np.mean(trial.head.predict(others).answers == 2) > 0.9
    assert accuracy(trial.head, clouds([100] * 5, seed=1, apart=1)) > 0.99


def test_a_batch_of_wrong_labels_does_not_become_a_look():
    trial = taught(clouds([300] * 2, apart=1))
    trial.send(Labelled(cloud(1, 15, seed=3, apart=1), np.zeros(15, int)))
    assert trial.learn().looks == ()
    assert accuracy(trial.head, clouds([200] * 2, seed=1, apart=1)) > 0.99

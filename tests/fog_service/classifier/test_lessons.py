import numpy as np

from fog_service.classifier.lessons import too_alike, unanswered
from fog_service.selection.mistakes import Taught
from fogsieve_cli.compare.features import Labelled
from tests.clouds import cloud, clouds, taught


def test_each_picture_that_is_not_answered_with_its_label_gets_its_reason():
    lesson = clouds([30] * 4, apart=1.5)
    head = taught(lesson).head
    twin, other = lesson.vectors[30:31], cloud(2, 1, seed=1, apart=1.5)
    vectors = np.vstack([lesson.vectors[:1], twin, other, cloud(9, 1, apart=1.5)])
    others = Taught(list(map(str, lesson.labels)), lesson.vectors)
    found = unanswered(head, "0", vectors, others, can_pin=True)
    assert [(each.index, each.answer) for each in found] == [(1, "1"), (2, "2"), (3, None)]
    assert "nearly identical to a picture taught as '1'" in found[0].reason
    assert "looks more like '2'; teach it again" in found[1].reason
    assert "unlike the other pictures" in found[2].reason


def test_a_burst_of_shots_is_too_alike_until_the_class_has_others():
    trial, burst = taught(clouds([8, 8])), cloud(2, 1) + 0.1 * (cloud(3, 5, apart=0) - 0.5)
    trial.send(Labelled(burst, np.full(5, 2)))
    assert "The 5 pictures of '2' are very alike" in too_alike(trial.learn(), "2", burst)
    assert too_alike(trial.head, "0", cloud(0, 8)) is None
    trial.send(clouds({2: 8}))
    assert too_alike(trial.learn(), "2", burst) is None

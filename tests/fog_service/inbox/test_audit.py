from types import SimpleNamespace

import pytest

from fog_service.inbox import audit


def headline(marks, learned, estimate=0.8):
    return audit.headline(500, estimate, marks, learned)


def marks(count, right, learned, sampled=True, estimate=0.8):
    return [
        SimpleNamespace(sampled=sampled, right=right, learned=learned, estimate=estimate)
    ] * count


def test_only_the_sample_is_audited_and_old_models_answers_lapse():
    newest = marks(50, False, 990, sampled=False) + marks(40, True, 900) + marks(100, False, 100)
    assert (headline(newest, 1000).audited, headline(newest, 1000).right) == (40, 40)
    assert headline(newest, 9000).audited == audit.RECENT


def test_an_audit_lapses_when_the_model_shrinks_or_the_traffic_changes():
    newest = marks(20, True, 900)
    assert headline(newest, 900, estimate=0.75).audited == 20
    assert headline(newest, 450).audited == headline(newest, 900, estimate=0.6).audited == 0


@pytest.mark.parametrize(
    ("newest", "has_levelled_off"),
    [
        (marks(40, True, 90), False),  # it doubts much of the traffic
        (marks(80, False, 20), True),
        (marks(80, False, 20, estimate=0.6), False),
        (marks(80, False, 90), False),  # they are yet to be learned
    ],
)
def test_it_says_when_labels_have_stopped_helping(newest, has_levelled_off):
    assert headline(newest, 100).levelled_off == has_levelled_off


def test_knowing_the_last_answers_counts_once_there_are_enough():
    assert headline(marks(40, True, 90), 100, estimate=0.97).levelled_off
    assert not headline(marks(10, True, 90), 100, estimate=0.97).levelled_off


def test_labels_have_not_stopped_helping_while_much_is_new():
    assert not audit.headline(500, 0.8, marks(80, False, 20), 100, unknown=200).levelled_off

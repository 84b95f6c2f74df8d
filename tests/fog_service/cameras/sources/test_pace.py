"""How long a camera is waited for, on a clock that the tests move."""

from types import SimpleNamespace

import pytest

from fog_service.cameras.sources.pace import Pace


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("fog_service.cameras.sources.pace.time", clock)
    return clock


def drops(pace, clock, gaps):
    """How often the connection is given up, while frames come after these gaps."""
    count = 0
    for gap in gaps:
        clock.now += gap
        if pace.is_overdue:
            count += 1
            pace.connect()
        pace.note_frame()
    return count


@pytest.mark.parametrize(
    "gaps",
    [
        [30] + [0.04] * 99,
        [10] * 99,
        [0, 1.2] + [10] * 99,  # a stored frame comes first
        ([0.001] * 9 + [15]) * 99,
        [20] + [0.001] * 9 + [30] * 99,
        [10] * 9 + [20] + [10] * 9,  # one is lost
    ],
)
def test_a_slow_camera_is_never_dropped(clock, gaps):
    assert drops(Pace(), clock, gaps) == 0


def test_the_slowest_camera_is_dropped_once_and_a_slower_one_always(clock):
    assert drops(Pace(), clock, [30] * 99) == 0
    assert drops(Pace(), clock, [1] + [30] * 99) == 1
    assert drops(Pace(), clock, [0.1] * 99 + [30] * 99) == 2  # one that slows down
    assert drops(Pace(), clock, [40] * 99) == 99


@pytest.mark.parametrize(
    "gaps",
    [
        [0],
        [9, 0.1],
        [9] + [0.1] * 99,
        [1] * 9,
        [0.1] * 9 + [6.9, 0.1],
        [10] * 9 + [0.1] * 1300,
        [30] + [0.1] * 30,
        [0.1] * 30 + [6.9, 16],  # hiccups
        [1] * 9 + [6.9, 1, 1] + [16, 1, 1] * 9 + [16],
        ([0.04] * 50 + [6.9] + [0.001] * 170 + [0.04] * 50 + [16]) * 9,
    ],
)
def test_an_ordinary_camera_that_stalls_is_given_up_within_20_s(clock, gaps):
    pace = Pace()
    assert drops(pace, clock, gaps) == 0
    clock.now += 18
    assert pace.is_overdue

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fog_service.inbox import choosing
from fog_service.pictures import NO_ANSWER, Answer

DIMENSIONS = 64
NOTHING = np.zeros((0, DIMENSIONS), np.float32)


def clusters(*sizes, seed=0):
    """Vectors in tight clusters of these sizes, and the cluster of each."""
    rng = np.random.default_rng(seed)
    kinds = np.repeat(np.arange(len(sizes)), sizes)
    centres = rng.normal(size=(len(sizes), DIMENSIONS))
    return (centres[kinds] + 0.2 * rng.normal(size=(len(kinds), DIMENSIONS))).astype("f"), kinds


def choose(pool, count, labelled=NOTHING, guesses=None):
    guesses = guesses or [NO_ANSWER] * len(pool)
    return choosing.choose(pool, labelled, choosing.doubts(guesses, {}), guesses, count)


@pytest.mark.parametrize("seed", range(5))
def test_the_first_picks_meet_every_kind_however_rare(seed):
    pool, kinds = clusters(90, 40, 20, 10, 5, 3, seed=seed)
    assert {kinds[pick.index] for pick in choose(pool, 8)} == set(range(6))


def test_what_is_labelled_is_not_asked_about_again():
    pool, kinds = clusters(50, 50, 4)
    assert kinds[choose(pool, 1, labelled=pool[[0, 50]])[0].index] == 2


def test_doubt_draws_the_picks():
    pool, kinds = clusters(30, 30, 30)
    guesses = [Answer("a", 0.9, lead=0.1 if kind == 1 else 9 + n) for n, kind in enumerate(kinds)]
    assert kinds[choose(pool, 1, guesses=guesses)[0].index] == 1


def test_a_new_thing_that_keeps_turning_up_is_one_group():
    pool, kinds = clusters(5, 5, 60)
    guesses = [Answer(f"{n % 2}", 0.5, kind == 2, lead=1.0) for n, kind in enumerate(kinds)]
    picks = choose(pool, 10, labelled=pool[[0, 5]], guesses=guesses)
    new = [pick for pick in picks if kinds[pick.index] == 2]
    assert len({pick.group for pick in new}) == 1
    assert {n for pick in new for n in (pick.index, *pick.alike)} == set(range(10, 70))


@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(1, 70), st.booleans())
def test_no_picture_is_offered_twice_and_more_only_adds(sizes, count, are_copies):
    pool, _ = clusters(*sizes)
    pool = pool[[0] * len(pool)] if are_copies else pool
    picks = choose(pool, count)
    shown = [n for pick in picks for n in (pick.index, *pick.alike)]
    assert len(picks) == min(count, len(pool)) and len(shown) == len(set(shown))
    assert [pick.index for pick in choose(pool, count + 3)][:count] == [p.index for p in picks]

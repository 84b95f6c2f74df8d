from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from fog_service.cameras.region import Region
from fog_service.cameras.wavering import LASTING_SECONDS
from fog_service.pictures import WHOLE, Answer, Origin, Picture, Scene


def states(numbers, seconds, posted, hold=None):
    """The region's count after each look."""
    region, shown = Region(Origin("farm", "field"), WHOLE, hold), []
    for n, number in enumerate(numbers):
        picture = Picture("", answer=Answer(counts=(("sheep", number),)), scene=Scene(WHOLE))
        (region.see_posted if posted else region.see)(picture, n * seconds)
        shown.append(dict(region.state.counts or ()).get("sheep"))
    return shown


def changes(shown):
    return sum(old is not None and old != new for old, new in pairwise(shown))


@given(
    st.integers(1, 50), st.lists(st.integers(1, LASTING_SECONDS - 1), max_size=30), st.booleans()
)
def test_a_count_that_wavers_by_one_changes_the_state_at_most_twice(number, lengths, posted):
    numbers = [number + n % 2 for n, length in enumerate(lengths) for _ in range(length)]
    # A stream passes over short steps, so the same step may be new to it again a minute later.
    most = 2 if posted else 2 * (1 + len(numbers) // 60)
    assert changes(states(numbers, 1, posted)) <= most


@given(st.lists(st.integers(0, 4), max_size=30), st.integers(0, 4), st.booleans())
def test_a_count_that_lasts_becomes_the_state(before, last, posted):
    assert states([*before, *[last] * (LASTING_SECONDS + 4)], 1, posted)[-1] == last


def test_the_first_to_come_the_last_to_go_and_larger_steps_are_always_news():
    numbers = [0, 1, 0, 1, 0, 1, 3, 1, 3, 1, 2, 3, 4]
    assert states(numbers, 1, posted=True) == numbers


def test_a_hold_of_its_own_is_the_only_rule_of_a_region():
    assert states([5, 6] * 4, 1, posted=True, hold=0) == [5, 6] * 4

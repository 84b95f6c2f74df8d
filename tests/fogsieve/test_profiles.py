import json
from dataclasses import asdict

import pytest

from fogsieve.errors import InvalidError
from fogsieve.link.messages import terms_from_proto
from fogsieve.profiles import Profile, profile
from fogsieve.v1 import link_pb2 as pb


def test_a_profile_survives_json_with_its_overrides():
    chosen = profile("lean", keep=0.5, selector=None)
    assert (chosen.keep, chosen.selector) == (0.5, "sea")
    assert Profile(**json.loads(json.dumps(asdict(chosen)))) == chosen


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("thin", {}, "paper or lean"),
        ("lean", {"selector": "best"}, "use sea, ns"),
        ("lean", {"keep": 1.5}, "keep must"),
        ("lean", {"keep": float("nan")}, "keep must"),
        ("lean", {"survival": 0}, "survival must"),
        ("lean", {"pool": 0}, "pool must"),
        ("lean", {"power": -1}, "power must"),
        ("paper", {"codec": "compact"}, "power above 0"),
        ("lean", {"colour": "red"}, "no option colour"),
    ],
)
def test_a_bad_choice_names_the_good_ones(name, options, message):
    with pytest.raises(InvalidError, match=message):
        profile(name, **options)


def test_a_node_follows_a_profile_with_an_option_that_it_does_not_know():
    later = json.dumps(asdict(profile()) | {"added": 7})
    assert terms_from_proto(pb.Terms(profile=later)).profile == profile()

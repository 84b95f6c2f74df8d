import numpy as np
import pytest

from fogsieve.head import HeadClass
from fogsieve.link import counters, quality
from fogsieve.link.quality import Headline, Scores

CLASSES = [
    HeadClass(n, name, (name,), size)
    for n, (name, size) in enumerate({"a": 50, "b": 2, "c": 50}.items())
]


def assess(*headlines, scores=None):
    """Each headline crosses the link, as numbers."""
    sent = (counters.to_numbers(each.readings(), None) for each in headlines)
    readings = {f"{n}": counters.Readings(counters.from_numbers(x)) for n, x in enumerate(sent)}
    return quality.assess(CLASSES, {"0": scores or Scores()}, readings)


@pytest.mark.parametrize("truth", [0.5, 0.7, 0.95])
def test_the_interval_holds_the_truth_about_nine_times_in_ten(truth):
    rng = np.random.default_rng(0)
    sizes = rng.integers(20, 200, 2000)
    intervals = map(quality.wilson_interval, rng.binomial(sizes, truth), sizes)
    assert 0.87 < np.mean([low <= truth <= high for low, high in intervals]) < 0.94


def test_uploads_make_no_headline():
    report = assess(Headline(), scores=Scores([(0, 0, 500), (2, 0, 4), (2, 2, 6)]))
    assert report["overall"]["accuracy"] is None and report["uploads"]["enough"]
    assert report["needs_labels"] == ["c", "b"]


def test_an_estimate_is_never_enough_and_gives_way_to_an_audit():
    estimate = assess(Headline(2000, 0.9, audited=3, right=1))["overall"]
    assert (estimate["kind"], estimate["accuracy"], estimate["enough"]) == ("estimate", 0.9, False)
    audited = assess(Headline(2000, 0.9, audited=100, right=70))["overall"]
    assert (audited["kind"], audited["accuracy"], audited["enough"]) == ("audited", 0.7, True)
    assert audited["interval"] == pytest.approx([0.62, 0.769], abs=0.001)


def test_there_is_no_estimate_where_much_of_the_traffic_is_new():
    def overall(*headlines):
        score = assess(*headlines)["overall"]
        return score["kind"], score["accuracy"], score["much_is_new"]

    ordinary, new = Headline(2000, 0.9, unknown=200), Headline(400, 0.7, unknown=100)
    assert overall(ordinary) == overall(Headline(5, 0.9, unknown=1)) == ("estimate", 0.9, False)
    assert overall(new) == overall(new, Headline()) == (None, None, True)
    assert overall(new, ordinary) == ("estimate", 0.9, True)
    assert overall(Headline(400, 0.7, 20, 5, unknown=100)) == ("audited", 0.25, True)


def test_sites_count_alike_and_one_estimate_makes_the_whole_one():
    large, small = Headline(9, 0.5, 300, 300), Headline(9, 0.5, 10, 5)
    both = assess(large, small, Headline())["overall"]
    assert (both["kind"], both["accuracy"], both["enough"]) == ("audited", 0.75, False)
    assert assess(large, Headline(9, 0.5))["overall"]["kind"] == "estimate"

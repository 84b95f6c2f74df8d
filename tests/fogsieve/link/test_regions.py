import random

import pytest

from fogsieve.errors import InvalidError
from fogsieve.link import regions
from fogsieve.link.regions import REPORT_BYTES, Listener, Teller
from fogsieve.v1 import link_pb2 as pb

NOW = 1_800_000_000


def region(label=None, since=None, unknown=False, counts=None, unnamed=None):
    return {
        "label": label,
        "unknown": unknown,
        "counts": counts,
        "unnamed": unnamed,
        "since": since,
    }


def camera(name, its_regions, error=None, problem=None):
    return {"name": name, "error": error, "problem": problem, "regions": its_regions}


def flat(cameras):
    return {
        (each["name"], name): {**row, "trouble": "offline" if each["error"] else each["problem"]}
        for each in cameras
        for name, row in each["regions"].items()
    }


def heard(listener, news):
    rows = listener.hear(pb.Regions.FromString(news.SerializeToString()), NOW)
    return {(row["camera"], row["region"]): dict(list(row.items())[2:]) for row in rows}


def any_region(rng):
    since = NOW - rng.choice([0, 5, 10**6])
    return rng.choice(
        [
            region(),
            region(unknown=True, since=since),
            region(counts={}, unnamed=0),
            region(None, since, counts={"car": rng.randint(0, 2), "van": 0}, unnamed=1),
            region(rng.choice(["open", "unknown", "猫"]), since),
        ]
    )


def test_the_server_follows_every_change_and_nothing_is_said_twice(monkeypatch):
    monkeypatch.setattr(regions, "MOST_STATES", 20)  # so that it starts anew now and then
    rng, teller, listener, restarts = random.Random(0), Teller(), Listener(), 0
    for _ in range(300):
        cameras = [
            camera(
                name,
                {each: any_region(rng) for each in rng.sample("wxyz", rng.randint(1, 4))},
                rng.choice([None, None, "no route"]),
                rng.choice([None, None, "moved"]),
            )
            for name in rng.sample("abc", rng.randint(0, 3))
        ]
        for _ in range(2):
            if news := teller.news(cameras, NOW):
                known, restarts = heard(listener, news), restarts + news.anew
            assert known == flat(cameras)
        assert teller.news(cameras, NOW + 240) is None
    assert restarts > 3


def test_a_change_to_a_known_state_takes_a_few_bytes():
    teller = Teller()
    for label in ("open", "shut", "open"):
        news = teller.news([camera("driveway", {"gate": region(label, NOW - 100)})], NOW)
    assert pb.Report(regions=news).ByteSize() == 7


def test_a_large_site_is_told_in_small_reports_although_its_first_regions_keep_changing():
    teller, listener = Teller(), Listener()
    for turn in range(40):
        spaces = {f"{'space' * 10} {n}": region("free", NOW - turn * (n < 100)) for n in range(256)}
        cameras = [camera(name, spaces) for name in "abcd"]
        news = teller.news(cameras, NOW)
        assert news.ByteSize() < REPORT_BYTES + 200
        known = heard(listener, news)
    assert known == flat(cameras)


@pytest.mark.parametrize("changes", [[0, 1], [1, 1, 0], [0, 2, 0], [0, 0, 0]])
def test_a_report_that_makes_no_sense_is_refused(changes):
    news = pb.Regions(places=[pb.Place()], states=[pb.RegionState()], changes=changes)
    with pytest.raises(InvalidError):
        Listener().hear(news, NOW)

from fogsieve.link import counters
from fogsieve.link.counters import NUMBERS, Readings

STAGES = ("decode", "cnn", "selection", "transfer", "upload_to_head")
RELEASED = [
    *(f"images.{s}" for s in ("accepted", "duplicate", "rejected", "selected", "retained")),
    "images.predicted",
    *(f"bytes.{s}" for s in ("uploaded", "float32", "selected", "retained", "encoded")),
    *("bytes.sent", "bytes.received", "outbox.depth", "outbox.age", "outbox.fill"),
    *("head.version", "head.regressed"),
    *(f"{stage}.{slot}" for stage in STAGES for slot in (*range(16), "us")),
]


def test_released_counters_keep_their_numbers_and_no_two_share_one():
    assert [NUMBERS[name] for name in RELEASED] == list(range(103))
    assert len(set(NUMBERS.values())) == len(NUMBERS)


def test_every_counter_that_is_shown_crosses_the_link():
    shown = counters.totals(Readings())
    names = {f"{unit}.{stage}" for unit, stages in shown.items() for stage in stages}
    names |= {*counters.GAUGES, *(f"{stage}.us" for stage in counters.TIMED_STAGES)}
    assert names <= NUMBERS.keys()


def test_a_later_releases_counter_is_passed_over():
    assert counters.from_numbers({0: 5, 9999: 1}) == {"images.accepted": 5}

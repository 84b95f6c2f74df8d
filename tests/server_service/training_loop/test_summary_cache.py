import random
from contextlib import closing
from dataclasses import astuple

import numpy as np
import pytest

from fogsieve.coding.groups import Retained
from fogsieve.profiles import profile
from server_service.settings import ServerSettings
from server_service.store.founding import open_store
from server_service.store.lessons import classes, ledger, rounds
from server_service.training_loop.summary_cache import SummaryCache
from tests.server_service.store.test_store import SPACE, change, connect, look, send


@pytest.fixture
def store(tmp_path):
    store = open_store(ServerSettings(data=tmp_path, profile="paper", seed=0))
    with closing(store.db):
        connect(store, "north")
        yield store


def summaries(store, cache):
    return {known.name: each for known, each in look(store, cache.refresh, SPACE).items()}


@pytest.mark.parametrize("seed", range(4))
def test_after_any_edits_it_has_what_a_new_one_reads(store, seed):
    rng, cache = random.Random(seed), SummaryCache(store.terms.profile)
    for step in range(1, 40):
        ids = [each["id"] for each in look(store, classes.listing)]
        move = rng.choice(["teach"] * 4 + ["revise", "drop", "merge", "delete"] * (len(ids) > 1))
        if move in ("teach", "revise"):
            group = step if move == "teach" else rng.randrange(1, step)
            send(store, (group, step, "abcd"[group % 4], rng.randint(1, 5)))
        elif move == "drop":
            change(store, ledger.drop_round, rng.choice(look(store, rounds.listing, 50))["id"])
        elif move == "merge":
            change(store, classes.merge, *rng.sample(ids, 2))
        else:
            change(store, ledger.delete_class, rng.choice(ids))
        if rng.random() < 0.6:
            kept, read = (
                summaries(store, cache),
                summaries(store, SummaryCache(store.terms.profile)),
            )
            assert kept.keys() == read.keys()
            for name, summary in read.items():
                assert kept[name].images == summary.images
                assert kept[name].mean == pytest.approx(summary.mean, abs=1e-5)
                assert kept[name].spread == pytest.approx(summary.spread, rel=1e-4)


def test_a_class_that_a_round_leaves_alone_is_not_summarised_again(store):
    cache = SummaryCache(store.terms.profile)
    send(store, (1, 1, "owl", 3), (2, 1, "fox", 2))
    before = summaries(store, cache)
    send(store, (3, 1, "fox", 2))
    after = summaries(store, cache)
    assert (after["owl"] is before["owl"], after["fox"].images) == (True, 4)


@pytest.mark.parametrize("backend", ["sqlite", "postgresql"])
def test_a_restart_changes_no_summary_and_a_round_reads_only_the_last_batch(
    backend, request, tmp_path, monkeypatch
):
    url = request.getfixturevalue("new_postgres_database")() if backend == "postgresql" else None
    store = open_store(ServerSettings(data=tmp_path, database_url=url, profile="paper"))
    small = profile("paper", pool=20)  # so a batch is full past 220 vectors
    reads, from_bytes = [], Retained.from_bytes
    monkeypatch.setattr(Retained, "from_bytes", lambda data: reads.append(1) or from_bytes(data))
    with closing(store.db):
        connect(store, "north")
        cache = SummaryCache(small)
        for step in range(1, 13):  # some batches end between a parcel's two groups
            send(store, (2**40 + step, 1, "owl", 50), (2**41 + step, 1, "owl", 40 + step))
            reads.clear()
            kept = summaries(store, cache)["owl"]
            assert 2 <= len(reads) <= 6
            restarted = summaries(store, SummaryCache(small))["owl"]
            assert all(map(np.array_equal, astuple(kept), astuple(restarted)))

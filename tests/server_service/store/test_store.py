"""The store's behaviour, on SQLite and on PostgreSQL."""

import re
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fogsieve import limits
from fogsieve.coding import parcels
from fogsieve.errors import ConflictError, InvalidError, TooLargeError, UnauthorizedError
from fogsieve.feature_space import LAST_LAYER, FeatureSpace
from fogsieve.link import messages
from fogsieve.link.tokens import from_token
from fogsieve.profiles import profile
from fogsieve.v1 import link_pb2 as pb
from server_service.settings import ServerSettings
from server_service.store import backup, heads, nodes, schema
from server_service.store.founding import open_store
from server_service.store.lessons import classes, ingest, ledger, pieces, rounds
from server_service.store.marks import marks
from server_service.training_loop.loop import TrainingLoop
from tests.fleet import eventually

SESSION = 1
SPACE = FeatureSpace(LAST_LAYER, "0123456789abcdef", 8)


@pytest.fixture(params=["sqlite", "postgresql"])
def options(request, tmp_path):
    postgres = request.param == "postgresql"
    url = request.getfixturevalue("new_postgres_database")() if postgres else None
    return ServerSettings(data=tmp_path, database_url=url, profile="paper", seed=0)


@pytest.fixture
def store(options):
    store = open_store(options)
    with closing(store.db):
        for name in ("north", "south"):
            connect(store, name)
        yield store


def connect(store, name):
    secret = from_token(nodes.invite(store, name, "127.0.0.1:1")).secret
    change(store, nodes.admit, pb.Hello(secret=secret), SESSION)


def parcel(*groups, space=SPACE, value=None):
    """Each group is (id, revision, label, images)."""
    rng = np.random.default_rng(groups[0][0])
    vectors = [rng.normal(size=(g[3], SPACE.dimensions)).astype(np.float32) for g in groups if g[3]]
    if value is not None:
        vectors[0][0, 0] = value
    return pb.Parcel(
        round=groups[0][0],
        space=messages.space_to_proto(space),
        groups=[
            pb.Group(
                id=i,
                revision=r,
                label=label,
                images=n,
                roster=bytes(4 * n),
                fate=pb.LIVE if n else pb.DROPPED,
            )
            for i, r, label, n in groups
        ],
        payload=parcels.encode_float32(vectors),
    ).SerializeToString()


def send(store, *groups, node=1, **options):
    return ingest.receive(store, node, SESSION, parcel(*groups, **options))


def look(store, function, *args):
    with store.db.read() as connection:
        return function(connection, *args)


def change(store, function, *args):
    with store.db.announce() as connection:
        return function(connection, *args)


def images(store):
    return {each["name"]: each["images"] for each in look(store, classes.listing)}


def train(store):
    TrainingLoop(store, "cpu", lambda stage, seconds: None).train()
    return look(store, marks).head


def test_a_parcel_is_stored_once_however_often_it_is_sent(store):
    receipts = [send(store, (1, 1, "owl", 3), (2, 1, "fox", 2)) for _ in range(3)]
    assert images(store) == {"owl": 3, "fox": 2}
    assert {receipt.change for receipt in receipts} == {1}


def test_a_revision_replaces_a_group_and_a_drop_is_final(store):
    for revision, count in ((2, 4), (1, 2)):
        send(store, (1, revision, "owl", count))
    assert images(store) == {"owl": 2}
    send(store, (1, 0, "", 0))
    send(store, (1, 9, "owl", 5))
    assert images(store) == {}


def test_a_node_cannot_change_the_groups_of_another(store):
    send(store, (1, 1, "owl", 3))
    send(store, (1, 3, "", 0), node=2)
    send(store, (1, 2, "fox", 5), node=2)
    assert images(store) == {"owl": 3}


@pytest.mark.parametrize(
    ("blob", "reason"),
    [
        (parcel((2, 1, "fox", 2), value=np.nan), "finite|NaN"),
        (parcel((2, 1, "fox", 2), space=replace(SPACE, dimensions=9)), "parcel"),
        (parcel((2, 1, "fox", 2), space=FeatureSpace("other", "f" * 16, 8)), "other.*mobilenetv3"),
        (parcel((2, 1, "fox", 2), (3, 1, " ", 1)), "no label"),
        (parcel((2, 1, "fox", limits.GROUP_IMAGES + 1)), "2,000"),
        (b"\xff\xff", "malformed"),
    ],
    ids=range(6),
)
def test_a_bad_parcel_is_refused_whole_and_blocks_nothing(store, blob, reason):
    send(store, (1, 1, "owl", 3))
    assert re.search(reason, ingest.receive(store, 1, SESSION, blob).refusal)
    assert not send(store, (4, 1, "elk", 1)).refusal
    assert images(store) == {"owl": 3, "elk": 1}


def test_classes_past_the_limit_are_refused(store, monkeypatch):
    monkeypatch.setattr(limits, "CLASSES", 2)
    send(store, (1, 1, "owl", 1), (2, 1, "fox", 1))
    assert "at most 2 classes" in send(store, (3, 1, "elk", 1)).refusal


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_parcel_is_decoded_or_refused(data):
    blob = bytearray(parcel((1, 1, "owl", 2), (2, 1, "fox", 1)))
    for place in data.draw(st.lists(st.integers(0, len(blob) - 1), max_size=4)):
        blob[place] = data.draw(st.integers(0, 255))
    try:
        size = data.draw(st.integers(len(blob) - 3, len(blob)))
        retained = ingest.unpack(bytes(blob[:size])).retained
    except (InvalidError, TooLargeError):
        return
    assert all(np.isfinite(group.vectors).all() for group in retained.values())


def test_a_dropped_group_is_told_until_its_node_answers(store):
    send(store, (1, 1, "owl", 3), (2, 1, "fox", 2))
    change(store, ledger.take_back, schema.groups.c.id == 2, pb.DROPPED)
    send(store, (2, 2, "fox", 1))
    assert (images(store), look(store, ledger.untold, 1)) == ({"owl": 3}, {2: pb.DROPPED})
    send(store, (2, 0, "", 0))
    assert look(store, ledger.untold, 1) == {}
    assert [(each["classes"], each["images"]) for each in look(store, rounds.listing, 9)] == [
        (["owl"], 3)
    ]


def test_dropping_a_round_gives_back_what_it_covered_with_no_help_from_the_node(store):
    send(store, (1, 1, "solo", 3))
    change(store, classes.rename, 1, "Solo act")
    slip = pb.Parcel.FromString(parcel((2, 1, "plum", 3)))
    slip.groups[0].covers.add(group=1, pictures=[-1, 2**62, 3])
    receipt = ingest.receive(store, 1, SESSION, slip.SerializeToString())
    assert (images(store), list(receipt.created)) == ({"plum": 3}, [0])
    (page,) = look(store, ledger.entries, 1, {1: messages.digest_of(bytes(12))}, {1})
    assert [
        (e.id, e.label, len(e.roster)) for e in sorted(page.entries, key=lambda e: e.change)
    ] == [(1, "", 0), (2, "plum", 12)]

    change(store, ledger.drop_round, receipt.round)
    (back,) = look(store, classes.listing)
    assert back == {
        "id": 1,
        "name": "Solo act",
        "aliases": ["solo", "solo act"],
        "images": 3,
        "vectors": 3,
    }
    change(store, ledger.delete_class, 1)
    assert images(store) == {}


def test_a_name_that_the_first_release_let_through_loses_no_round(store):
    send(store, (1, 1, "\u200b", 1), (2, 1, "\u200bapple", 1), (3, 1, "apple", 1))
    assert images(store) == {"\\u200b": 1, "apple": 2}


def test_old_names_lead_to_the_renamed_or_merged_class(store):
    send(store, (1, 1, "owl", 3), (2, 1, "fox", 2))
    change(store, classes.rename, 1, "Bird")
    change(store, classes.merge, 2, 1)
    send(store, (3, 1, "OWL", 1), (4, 1, "fox", 1))
    assert images(store) == {"Bird": 7}


def test_pieces_of_a_parcel_are_kept_until_it_is_whole(store):
    for identity, start, data in ((b"old", 0, b"xx"), (b"new", 0, b"abc"), (b"new", 2, b"cde")):
        change(store, pieces.save, 1, identity, start, data)
    arrived = look(store, pieces.load, 1)
    assert (arrived.id, arrived.data) == (b"new", b"abcde")
    send(store, (1, 1, "owl", 1))
    assert not look(store, pieces.load, 1).data


def test_a_new_invitation_replaces_the_secret_when_it_is_first_used(store):
    def hello(token):
        return change(store, nodes.admit, pb.Hello(secret=from_token(token).secret), 1).name

    old = nodes.invite(store, "east", "127.0.0.1:1")
    assert hello(old) == "east"
    new = nodes.invite(store, "east", "127.0.0.1:1")
    assert [hello(old), hello(new)] == ["east", "east"]
    with pytest.raises(UnauthorizedError):
        hello(old)


def test_heads_are_pruned_and_a_rollback_holds(store, monkeypatch):
    monkeypatch.setattr(heads, "KEPT", 2)
    for n, label in enumerate(["owl", "fox", "elk"], 1):
        send(store, (n, 1, label, 2))
        assert train(store) == n
    assert [head["version"] for head in look(store, heads.listing)] == [3, 2]
    change(store, heads.roll_back, 2)
    send(store, (9, 1, "emu", 2))
    assert train(store) == 2
    change(store, heads.release)
    assert train(store) == 4


def test_a_failed_run_leaves_the_last_head_and_is_retried(store):
    send(store, (1, 1, "owl", 2))
    train(store)
    send(store, (2, 1, "fox", 2))
    this = schema.summaries.c.group_id == 2
    whole = look(store, lambda db: db.execute(schema.summaries.select().where(this)).one().data)

    def set_data(data):
        change(
            store, lambda db: db.execute(schema.summaries.update().where(this).values(data=data))
        )

    set_data(b"a bad sector")
    trainer = TrainingLoop(store, "cpu", lambda stage, seconds: None)
    trainer.start()
    eventually(lambda: look(store, marks).error)
    assert look(store, marks).head == 1
    set_data(whole)
    eventually(lambda: look(store, marks).head == 2)
    trainer.stop()
    assert look(store, marks).error is None


def test_a_store_keeps_its_terms(options):
    with closing((first := open_store(replace(options, keep=0.5))).db):
        connect(first, "north")
        send(first, (1, 1, "owl", 1))
    with closing((again := open_store(replace(options, profile=None, seed=None))).db):
        assert (again.terms, again.certificate) == (first.terms, first.certificate)
    with pytest.raises(ConflictError, match="paper"):
        open_store(replace(options, profile="lean"))


def test_a_server_resolves_its_profile_as_compare_does(tmp_path):
    for head in ("mdws", "linear", "max"):
        for asked in (head, None):  # and then as the store remembers it
            with closing((store := open_store(ServerSettings(data=tmp_path, head=asked))).db):
                assert store.terms.profile == profile(head=head)
    assert profile(head="max").coreset == "herding"


def test_a_newer_format_is_refused_by_name(store, options):
    change(
        store, lambda db: db.exec_driver_sql("UPDATE alembic_version SET version_num='server_9'")
    )
    store.db.close()
    with pytest.raises(ConflictError, match="server_9"):
        open_store(options)


def everything(store):
    with store.db.read() as db:
        tables = schema.metadata.sorted_tables
        return {table.name: sorted(db.execute(table.select()).all()) for table in tables}


def test_a_backup_and_its_copy_in_postgresql_are_whole(store, tmp_path, new_postgres_database):
    send(store, (1, 1, "owl", 3), (2, 1, "fox", 2))
    train(store)
    folder = backup.back_up(store.db, tmp_path / "backup").parent
    url = new_postgres_database()
    backup.copy_to_postgres(folder, url)
    with pytest.raises(ConflictError, match="already holds"):
        backup.copy_to_postgres(folder, url)

    with closing((copy := open_store(ServerSettings(database_url=url))).db):
        assert everything(copy) == everything(store)
        connect(copy, "east")
        send(copy, (3, 1, "elk", 1), node=3)
        assert images(copy) == {"owl": 3, "fox": 2, "elk": 1}


def test_replicas_share_news_and_one_of_them_trains(new_postgres_database):
    options = ServerSettings(database_url=new_postgres_database())
    first, second = open_store(options), open_store(options)
    with closing(second.db):
        assert first.certificate == second.certificate
        assert [each.db.is_trainer() for each in (first, second, first)] == [True, False, True]
        heard = threading.Semaphore(0)
        second.db.on_news = heard.release
        for _ in range(2):  # the first may be the one that starting to listen gives
            change(first, lambda db: None)
            assert heard.acquire(timeout=30)
        first.db.close()
        eventually(second.db.is_trainer)

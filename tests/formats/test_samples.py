"""What a released version stored opens whole."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from fog_service.store import opening
from fog_service.store import schema as node_schema
from fogsieve import Admin
from fogsieve.service.database import Sqlite
from server_service.store import schema as server_schema
from tests.cameras import Hook, jpeg, scene
from tests.fleet import eventually
from tests.formats.samples import FOLDER, start, unpack
from tests.pictures import picture


@pytest.mark.parametrize("sample", ["1", "2", "2-site"])
def test_migrations_lead_to_the_present_schema(sample, tmp_path):
    unpack(sample, tmp_path)
    for name, schema in (("server", server_schema), ("node", node_schema)):
        with closing(Sqlite(tmp_path / name / f"{name}.db")) as db:
            opening.prepare(db) if name == "node" else db.migrate(schema.FORMAT)
            with db.read() as connection:
                context = MigrationContext.configure(connection)
                assert compare_metadata(context, schema.metadata) == []
                assert connection.exec_driver_sql("PRAGMA foreign_key_check").all() == []


@pytest.mark.parametrize("sample", ["1", "2"])
def test_a_stored_fleet_carries_on_where_it_stopped(sample, own_fleet):
    """The node has a parcel of 2 elks in its outbox, and an owl in its open round."""
    unpack(sample, own_fleet.folder)
    node, client, link = start(own_fleet)
    assert own_fleet.server.images() == {"owl": 3, "Red fox": 3}
    assert node.predict([picture("fox", 9)]) == ["Red fox"]
    assert node.status()["images"]["accepted"] == 9
    assert node.status()["keeps_pictures"] == (sample == "2")
    if sample == "2":
        (camera,) = client.cameras()
        perch = camera["regions"]["perch"]
        assert (perch["label"], perch["classes"]) == ("owl", ["owl", "Red fox"])
        assert [(e["region"], e["label"]) for e in client.events()] == [("perch", "owl")]
        assert {item["name"] for item in client.inbox()["items"]} == {"yard/perch", "image-0"}
        foxes = [client.picture(each["id"]) for each in client.pictures("Red fox")]
        assert node.predict(foxes) == ["Red fox"] * 3

    link.mode = "pass"
    assert node.close_round()["state"] == "learned"
    assert own_fleet.server.images() == {"owl": 4, "Red fox": 3, "elk": 2}
    assert node.predict([picture("elk", 9)]) == ["elk"]


def assert_holds(reply, earlier):
    """It may have more fields than it had."""
    if isinstance(earlier, dict):
        for name, value in earlier.items():
            assert_holds(reply[name], value)
    elif isinstance(earlier, list):
        for pair in zip(reply, earlier, strict=True):
            assert_holds(*pair)
    else:
        assert reply == earlier


def test_a_stored_site_answers_as_it_did_and_carries_on(own_fleet):
    unpack("2-site", own_fleet.folder)
    before = json.loads((FOLDER / "2-site" / "replies.json").read_text())
    hook = own_fleet.enter_context(Hook())
    node, client, link = start(own_fleet, "--webhook", hook.url)

    def gate():
        return client.cameras()[0]["regions"]["gate"]

    def waiting():
        fields = ("id", "name", "camera", "region", "guess", "time", "seen", "sampled")
        return sorted([item[name] for name in fields] for item in client.inbox(99)["items"])

    eventually(lambda: client.cameras()[1]["error"])
    for region in before["cameras"][0]["regions"].values():
        del region["confidence"]  # which now comes from its own lessons
    assert_holds(client.cameras(), before["cameras"])
    assert gate()["lessons"] == {"shut": 1, "open": 1}
    events = [event | {"counts": None, "unnamed": None} for event in before["events"]]
    assert client.events() == events
    eventually(lambda: hook.events == events)
    assert waiting() == before["inbox"]
    assert all(client.inbox_picture(id) for id, *_ in before["inbox"])
    assert list(client.pictures()) == before["pictures"]
    assert client.quality()["overall"] == before["overall"] | {"much_is_new": False}
    assert client.undo_inbox([before["dismissed"]])["accepted"] == 1
    assert not (node.data / "inbox").exists() and not (node.data / "cameras").exists()

    # A lesson that was given at the region itself has its origin from its name.
    (slip,) = client.pictures("old slip")
    client.relabel({slip["id"]: "ajar"})
    assert gate()["classes"] == ["shut", "yet to come", "open", "ajar"]

    link.mode = "pass"
    assert client.close_round()["state"] == "learned"
    Admin(own_fleet.server.url).drop_round(3)
    eventually(lambda: gate()["classes"] == ["shut", "yet to come", "ajar"])
    assert before["labelled_open"] in [id for id, *_ in waiting()]

    seen = len(waiting())  # its twins are still known
    client.post_frame("drive", jpeg(scene("open", seed=1)))
    assert len(waiting()) == seen
    assert client.events()[: len(events)] == events


@pytest.mark.parametrize(("sample", "every"), [("1", 7), ("2-site", 2)])
def test_an_upgrade_survives_a_kill_at_any_step(sample, every, tmp_path):
    original = unpack(sample, tmp_path) / "node"
    command = [
        sys.executable,
        "-m",
        "tests.formats.killed",
        original,
        tmp_path / "runs",
        str(every),
    ]
    subprocess.run(command, check=True)

    def contents(folder):
        with closing(sqlite3.connect(folder / "node.db")) as db:
            files = (folder / "membership.json", folder / "head.safetensors")
            return list(db.iterdump()), [file.read_bytes() for file in files]

    *killed, whole = sorted((tmp_path / "runs").iterdir(), key=lambda run: int(run.name))
    assert len(killed) > 10
    assert [run.name for run in killed if contents(run) != contents(whole)] == []

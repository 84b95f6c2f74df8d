"""A node with a damaged file says what it lost, keeps the rest, and goes on predicting."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from fog_service.store import cameras, files, opening
from fogsieve import Admin, Client
from fogsieve.service.database import Sqlite
from tests.cameras import jpeg, scene
from tests.fleet import eventually
from tests.formats.samples import start, unpack
from tests.pictures import picture, pictures

PAGE = 4096


def wreck(file, *tables):
    """Overwrite the first page of these tables or indexes, and with none the whole file."""
    pages = range(1, file.stat().st_size // PAGE + 2)
    if tables:
        with closing(sqlite3.connect(file)) as db:
            roots = dict(db.execute("SELECT name, rootpage FROM sqlite_master"))
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        pages = [roots[table] for table in tables]
    with file.open("r+b") as stream:
        for page in pages:
            stream.seek((page - 1) * PAGE)
            stream.write(b"\xa5" * PAGE)


@pytest.fixture
def site(own_fleet):
    own_fleet.start_server()
    own_fleet.link = own_fleet.relay()
    node = own_fleet.start_node(via=own_fleet.link)
    node.teach({"owl": pictures("owl", 4), "fox": pictures("fox", 4)})
    with Client(node.url) as client:
        client.set_camera("door")
        client.post_frame("door", jpeg(scene("open")))
        client.add_to_inbox(pictures("elk", 3))
        assert client.inbox()["waiting"] == 4
        yield own_fleet.server, node, client


@pytest.mark.long
def test_each_kind_of_damage_is_named_and_the_fleet_still_adds_up(site, own_fleet):
    server, node, client = site
    events, counts = client.events(), server.images()
    for tables, words in {
        ("ix_inbox_stream",): "copied out of it. Check",
        ("inbox",): "Some pictures were lost",
        ("members", "rounds"): "The server keeps all",
        ("cameras",): "Cameras or regions were lost",
        (): "Some past events were lost",
    }.items():
        node.stop()
        wreck(node.data / "node.db", *tables)
        own_fleet.link.mode = "cut"
        assert node.start().predict([picture("fox", 9)]) == ["fox"]
        (warning,) = node.status()["warnings"]
        assert words in warning and client.events() == (events if tables else [])
        assert client.inbox()["waiting"] == (4 if "ix_inbox_stream" in tables else 0)
        assert len(client.cameras()) == (0 if "cameras" in tables or not tables else 1)

        own_fleet.link.mode = "pass"
        assert node.close_round()["state"] == "learned"
        assert node.upload("owl", pictures("owl", 4))["duplicate"] == 4
        node.teach({"fox": [picture("fox", counts["fox"])]})
        counts["fox"] += 1
        assert server.images() == counts
        (aside,) = node.data.glob("damaged-*")
        assert str(aside) in warning and (aside / "node.db").exists()
        shutil.rmtree(aside)
        assert node.status()["warnings"] == []
    assert "Traceback" not in node.log.read_text()


def test_damage_that_comes_while_it_runs_is_mended_too(site):
    _, node, client = site
    events = client.events()
    wreck(node.data / "node.db", "inbox")
    with closing(sqlite3.connect(node.data / "node.db")) as db, db:
        db.execute("INSERT INTO readings VALUES ('so that it reads its pages again', 0)")
    assert node.http.get("/v1/inbox").status_code in (200, 503)
    eventually(lambda: "Some pictures were lost" in str(client.status()["warnings"]))
    assert client.predict(picture("fox", 9))["results"][0]["label"] == "fox"
    assert (client.inbox()["waiting"], client.events()) == (0, events)
    node.teach({"elk": pictures("elk", 3)})
    node.stop()
    assert node.process.returncode == 0 and "Traceback" not in node.log.read_text()


def test_a_damaged_model_is_fetched_again_and_a_damaged_token_is_asked_for(site):
    _, node, _ = site
    node.stop()
    wreck(node.data / "head.safetensors")
    eventually(node.start().head)
    assert "head.safetensors was damaged" in node.status()["warnings"][0]
    node.stop()
    wreck(node.data / "membership.json")
    assert "--join" in node.fails_to_start()
    assert node.start("--join", node.token).predict([picture("fox", 9)]) == ["fox"]


@pytest.mark.long
def test_a_damaged_copy_is_named_and_a_move_says_what_it_lacks(site):
    server, node, client = site
    with closing(sqlite3.connect(node.data / "node.db")) as db, db:
        db.execute("UPDATE copies SET data = substr(data, 1, 99) WHERE image = 1")
    admin = Admin(server.url)
    admin.change_backbone("fast", wait=False)
    assert "--accept-loss" in eventually(lambda: admin.backbone()["obstacle"], 240)
    assert "copies of 1 pictures were damaged" in node.status()["warnings"][0]
    client.add_to_inbox(pictures("owl", 4))
    eventually(lambda: "small" in client.status()["backbone"], 240)


def test_the_damaged_files_of_an_earlier_version_give_what_they_can(own_fleet):
    unpack("2-site", own_fleet.folder)
    wreck(own_fleet.folder / "node/cameras/cameras.db", "events")
    wreck(own_fleet.folder / "node/inbox/inbox.db")
    node, client, _ = start(own_fleet)
    assert [camera["name"] for camera in client.cameras()] == ["drive", "shed"]
    assert (client.events(), client.inbox()["waiting"]) == ([], 0)
    assert len(list(client.pictures())) == 14
    warnings = " ".join(node.status()["warnings"])
    assert "past events were lost" in warnings and "inbox.db was damaged" in warnings
    assert client.post_frame("drive", jpeg(scene("open")))["regions"]["gate"]["label"] == "open"


def garble(file, old, new):
    data = file.read_bytes()
    assert old in data
    file.write_bytes(data.replace(old, new))


def prepared(folder):
    """The names of its regions, and what it says that it lost."""
    with closing(Sqlite(folder / "node.db")) as db:
        opening.prepare(db)
        with db.read() as connection:
            regions = [row.name for _, rows in cameras.load(connection) for row in rows]
    return sorted(regions), " ".join(files.damage_reports(folder))


@pytest.mark.parametrize("upgraded", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "regions"),
    [
        (b"[0.0, 0.0, 0.5, 1.0]", b"[0.0, \0.0, 0.5, 1.0]", ["frame", "yard"]),
        (b"[0.0, 0.0, 0.5, 1.0]", b"[0.0, \xff.0, 0.5, 1.0]", ["frame", "yard"]),
        (b"CREATE TABLE outlets", b"CREXTE TABLE outlets", ["frame", "gate", "yard"]),
        (b"CREATE TABLE cameras", b"CREXTE TABLE cameras", []),
    ],
)
def test_one_garbled_byte_costs_only_its_row_or_its_table(tmp_path, upgraded, old, new, regions):
    folder = unpack("2-site", tmp_path) / "node"
    if upgraded:
        prepared(folder)
    garble(folder / ("node.db" if upgraded else "cameras/cameras.db"), old, new)
    left, report = prepared(folder)
    assert left == regions and "was damaged" in report


@pytest.mark.parametrize("sample", ["1", "2-site"])
def test_a_store_that_has_lost_the_name_of_its_format_is_still_upgraded(tmp_path, sample):
    folder = unpack(sample, tmp_path) / "node"
    wreck(folder / "node.db", "alembic_version")
    assert "was damaged" in prepared(folder)[1] and (folder / "membership.json").exists()


def test_a_mend_that_was_stopped_midway_begins_again(tmp_path):
    folder = unpack("2-site", tmp_path) / "node"
    regions, _ = prepared(folder)
    with closing(sqlite3.connect(folder / "node.draft")) as draft:
        draft.execute("CREATE TABLE cameras (name)")
    left, report = prepared(folder)
    assert left == regions and "was damaged" in report

"""From unlabelled pictures to a model, and to the truth about it, through real processes."""

import io
import sqlite3
from contextlib import closing

import pytest
from PIL import Image

from fogsieve import Admin, Client
from fogsieve.client.inputs import Source
from fogsieve.errors import ConflictError, InvalidError, NotFoundError
from tests.cameras import LEFT, RIGHT, jpeg, scene
from tests.fleet import eventually
from tests.inboxes import empty_inbox
from tests.pictures import class_files, drawing, encode, picture, pictures, write_folder, zipped

KINDS = ("cat", "dog", "owl")


@pytest.fixture
def client(fleet):
    with Client(fleet.node.url) as client:
        empty_inbox(fleet.node)
        yield client


def kind_of(item):
    return item["name"].split("/")[-2]


def views(kind, count, label=None):
    """Pictures of one kind, no two of which are twins."""
    whole = drawing(kind, size=(96, 96))
    boxes = ((n % 12, n // 12, 84 + n % 12, 84 + n // 12) for n in range(count))
    files = (encode(whole.crop(box), "JPEG") for box in boxes)
    return [Source(f"{label or kind}/{kind}{n}.jpg", data) for n, data in enumerate(files)]


def copies(node, folder=""):
    """How many it holds on disk of that folder's pictures that are, or once were, taught."""
    with closing(sqlite3.connect(node.data / "node.db")) as db:
        query = 'SELECT count(*) FROM copies JOIN images ON image = number WHERE "group"'
        return db.execute(f"{query} AND instr(name, ?)", [str(folder)]).fetchone()[0]


@pytest.fixture
def new_client(own_fleet):
    """For a test of what is offered, which depends on what was dismissed before."""
    own_fleet.start_server()
    with Client(own_fleet.start_node().url) as client:
        yield client


def test_three_labels_sort_a_folder(new_client, tmp_path):
    client, folder = new_client, tmp_path / "photos"
    write_folder(folder, class_files(KINDS, 10) | {"notes.txt": b"no picture"})
    reply = client.add_to_inbox(folder)
    assert reply["accepted"] == 30
    assert [file["name"] for file in reply["rejected"]] == [str(folder / "notes.txt")]
    assert client.add_to_inbox(zipped(class_files(KINDS, 11)))["duplicate"] == 30

    offer = client.inbox(3)
    assert offer["waiting"] == 33 and sorted(map(kind_of, offer["items"])) == list(KINDS)
    assert [(item["guess"], len(item["alike"])) for item in offer["items"]] == [(None, 10)] * 3
    assert Image.open(io.BytesIO(client.inbox_picture(offer["items"][0]["id"]))).format == "JPEG"

    labels = {item["id"]: kind_of(item) for item in offer["items"]}
    assert client.label_inbox(labels)["accepted"] == 3
    assert client.label_inbox(labels)["duplicate"] == 3
    assert client.close_round()["state"] == "learned"
    rest = client.inbox(100)["items"]
    assert len(rest) == 30 and all(item["guess"] == kind_of(item) for item in rest)

    # The originals are known by their copies, and what is taught otherwise stops waiting.
    assert client.learn(pictures("cat", 11), "cat")["duplicate"] == 1
    assert client.inbox()["waiting"] == 20


def test_labels_and_dismissals_can_be_undone(client, fleet):
    client.add_to_inbox(pictures("cat", 3, start=50))
    kept, wrong, dropped = (item["id"] for item in client.inbox()["items"])
    client.label_inbox({kept: "cat", wrong: "dog", dropped: None})
    client.close_round()
    assert client.inbox()["waiting"] == 0
    with pytest.raises(NotFoundError):
        client.inbox_picture(dropped)

    assert client.undo_inbox([wrong, dropped])["accepted"] == 2
    client.close_round()
    assert {item["id"] for item in client.inbox()["items"]} == {wrong, dropped}
    assert fleet.server.images() == {"cat": 1}
    assert client.inbox_picture(wrong)


def test_bad_requests_change_nothing(client, fleet):
    client.add_to_inbox(picture("cat", 60))
    (item,) = client.inbox()["items"]
    for labels in ({item["id"]: " "}, {"nonsense": "cat"}, {"00" * 16: None}):
        with pytest.raises(InvalidError):
            client.label_inbox(labels)
    with pytest.raises(InvalidError, match="no picture could be used"):
        client.add_to_inbox(b"no picture")
    for path in (
        "/v1/inbox/nonsense/picture",
        "/v1/pictures/nonsense",
        f"/v1/pictures/{item['id']}",
    ):
        assert fleet.node.http.get(path).status_code == 404
    assert client.inbox()["items"] == [item]


def test_a_camera_asks_once_for_each_scene_and_learns_its_answer(client):
    regions = {"gate": {"box": LEFT, "classes": ["shut"]}, "yard": {"box": RIGHT}}
    client.set_camera("drive", None, regions=regions)
    try:
        for kind, seed in [("shut", n) for n in range(5)] + [("open", 0)]:
            client.post_frame("drive", jpeg(scene(kind, seed=seed)))
        items = client.inbox()["items"]
        seen = {(item["region"], item["seen"]): item["id"] for item in items}
        assert set(seen) == {("gate", 5), ("gate", 1), ("yard", 6)}

        client.label_inbox(
            {seen["gate", 5]: "shut", seen["gate", 1]: "open", seen["yard", 6]: "yard"}
        )
        client.close_round()
        regions = client.cameras()[0]["regions"]
        assert (regions["gate"]["classes"], regions["yard"]["classes"]) == (["shut", "open"], None)
        assert (
            client.post_frame("drive", jpeg(scene("shut", seed=9)))["regions"]["gate"]["label"]
            == "shut"
        )
        assert client.inbox()["waiting"] == 0

        def listed():
            return client.cameras()[0]["regions"]["gate"]["classes"]

        client.relabel({seen["gate", 1]: "ajar", seen["gate", 5]: "ajar"})
        assert listed() == ["shut", "ajar"]
        client.undo_inbox([seen["gate", 1]])
        assert listed() == ["shut", "ajar"]
        client.undo_inbox([seen["gate", 5]])
        assert listed() == ["shut"]

        client.teach_region("drive", "gate", "opne")
        assert listed() == ["shut", "opne"]
        client.relabel({slip["id"]: "open" for slip in client.pictures("opne")})
        assert listed() == ["shut", "open"]
    finally:
        client.remove_camera("drive")


def test_taught_pictures_are_listed_relabelled_and_removed(client, fleet, tmp_path):
    client.learn(write_folder(tmp_path, class_files(["cat"], 102) | class_files(["dog"], 2)))
    fleet.server.http.patch(f"/v1/classes/{fleet.server.class_id('cat')}", json={"name": "Puss"})
    eventually(lambda: [each["name"] for each in client.taught()] == ["dog", "Puss"])
    cats = list(client.pictures("puss"))
    assert {each["name"] for each in cats} == set(map(str, (tmp_path / "cat").iterdir()))
    assert {each["label"] for each in cats} == {"Puss"} and client.picture(cats[0]["id"])

    client.relabel({cats[0]["id"]: "dog", cats[1]["id"]: None})
    client.close_round()
    assert fleet.server.images() == {"Puss": 100, "dog": 3}
    assert [each["pictures"] for each in client.taught()] == [3, 100]
    with pytest.raises(NotFoundError):
        client.picture(cats[1]["id"])
    fleet.server.http.delete(f"/v1/classes/{fleet.server.class_id('Puss')}")
    eventually(lambda: copies(fleet.node, tmp_path) == 3)


def test_the_headline_is_of_the_traffic_and_survives_a_restart(own_fleet):
    server, node = own_fleet.start_server(), own_fleet.start_node()
    with Client(node.url) as client:
        client.learn([picture(kind, n) for kind in KINDS for n in range(8)], sorted(KINDS * 8))
        assert client.quality()["overall"]["accuracy"] is None

        client.predict(views("cat", 5))
        assert client.quality()["overall"]["kind"] == "estimate"
        assert client.inbox()["waiting"] == 0  # that request did not ask for it
        eventually(lambda: server.get("/v1/quality")["overall"]["kind"] == "estimate")

        traffic = [*views("dog", 70), *views("owl", 70, "cat"), *views("fox", 12)]
        results = client.predict(traffic, inbox=True)
        answers = {result["name"]: result["label"] for result in results["results"]}
        before = client.inbox(500)
        node.kill()
        node.start()
        assert client.inbox(500) == before
        assert [item["sampled"] for item in client.inbox(4)["items"]] == [False] * 3 + [True]

        labelled = before["items"]
        client.label_inbox({item["id"]: kind_of(item) for item in labelled})
        right = [answers[item["name"]] == kind_of(item) for item in labelled if item["sampled"]]
        audited = client.quality()["overall"]
        assert (audited["kind"], audited["samples"]) == ("audited", len(right))
        assert 0 < audited["accuracy"] == sum(right) / len(right) < 1
        eventually(lambda: server.get("/v1/quality")["overall"] == audited)

        # The audit follows corrections, and a picture's first answer is the one that counts.
        def accuracy():
            return client.quality()["overall"]["accuracy"]

        sample = [item for item in labelled if item["sampled"]]
        client.relabel({item["id"]: answers[item["name"]] for item in sample})
        assert accuracy() == 1
        client.undo_inbox([item["id"] for item in sample])
        assert client.quality()["overall"]["kind"] == "estimate"
        client.label_inbox({item["id"]: kind_of(item) for item in sample})
        assert accuracy() == audited["accuracy"]

        client.close_round()
        before_the_slip = client.quality()["overall"]
        assert before_the_slip["kind"] == "audited"
        client.relabel({item["id"]: "slip" for item in sample})
        assert accuracy() == 0
        (slip,) = client.close_round()["stored_as"]
        with Admin(server.url) as admin:
            admin.drop_round(slip)
            eventually(lambda: client.quality()["overall"] == before_the_slip)
            admin.merge("fox", "cat")
            admin.merge("owl", "cat")
            admin.merge("dog", "cat")
            eventually(lambda: accuracy() == 1)


def test_a_node_that_keeps_no_pictures_counts_a_scene_once_and_notices_new_things(own_fleet):
    server, node = own_fleet.start_server(), own_fleet.start_node("node", "--keep-pictures", "off")
    with Client(node.url) as client:
        client.learn([picture(kind, n) for kind in KINDS for n in range(8)], sorted(KINDS * 8))
        client.set_camera("drive", None, regions={"gate": {"box": LEFT}})
        for seed, kind in enumerate(["cat"] * 6 + ["dog", "cat"]):
            client.post_frame("drive", jpeg(scene(kind, seed=seed)))
        report = client.quality()
        assert report["overall"]["samples"] == report["regions"][0]["samples"] == 2

        client.predict([picture(f"untaught {n}") for n in range(12)])
        overall = client.quality()["overall"]
        assert (overall["accuracy"], overall["much_is_new"]) == (None, True)
        eventually(lambda: server.get("/v1/quality")["overall"] == overall)


def test_the_inbox_follows_the_backbone_gives_way_and_can_be_switched_off(own_fleet):
    server, node = own_fleet.start_server(), own_fleet.start_node("node", "--disk-budget", "2MB")
    with Client(node.url) as client:
        client.learn([picture(kind) for kind in KINDS], KINDS)
        client.add_to_inbox(zipped(class_files(KINDS, 4, start=1)))
        server.http.put("/v1/backbone", json={"name": "fast"}).raise_for_status()
        eventually(lambda: "small" in client.status()["backbone"], 240)
        eventually(lambda: all(i["guess"] == kind_of(i) for i in client.inbox()["items"]))
        assert client.inbox()["waiting"] == 12

        assert client.add_to_inbox(pictures("fox", 200))["accepted"] == 200
        full = client.inbox()["waiting"]
        for start in (10, 40):
            client.upload(pictures("cat", 30, start), "cat")
        assert 12 < client.inbox()["waiting"] < full < 212
        assert copies(node) == 63

        node.stop()
        node.start("--keep-pictures", "off")
        assert not list(client.pictures())
        stored = b"".join(file.read_bytes() for file in node.data.glob("node.db*"))
        assert picture("cat")[100:200] not in stored
        assert not any(data[100:200] in stored for data in pictures("fox", 200))
        for refused in (client.inbox, lambda: client.predict(picture("cat"), inbox=True)):
            with pytest.raises(ConflictError, match="--keep-pictures on"):
                refused()

        node.stop()
        node.start("--keep-pictures", "on")
        assert client.upload(picture("cat"), "cat")["duplicate"] == 1
        assert len(list(client.pictures())) == 1

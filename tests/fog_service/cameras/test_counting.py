"""Counting regions, through the node's routes."""

import io
import json
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from PIL import Image, ImageDraw

from fogsieve import Admin, Client, limits
from fogsieve.errors import ConflictError, InvalidError, NotFoundError, TooLargeError
from fogsieve_cli.drawn_pasture import SIZE, pasture_frame
from tests.cameras import jpeg
from tests.fleet import eventually
from tests.inboxes import empty_inbox
from tests.pictures import pictures


class Pasture:
    def __init__(self, node, **region):
        self.client = Client(node.url)
        self.client.set_camera("farm", regions={"field": {"count": True, **region}})

    def post(self, seed, **numbers):
        frame, _ = pasture_frame(seed, **numbers)
        return self.client.post_frame("farm", frame)["regions"]["field"]

    def mark(self, seed, **numbers):
        frame, things = pasture_frame(seed, **numbers)
        self.client.post_frame("farm", frame)
        return self.client.mark_things("farm", "field", things)

    def learn(self):
        assert self.client.close_round()["state"] == "learned"

    def row(self):
        return self.client.cameras()[0]["regions"]["field"]

    def marked(self):
        frames = self.client.marked_frames("farm", "field")
        return [Counter(thing["label"] for thing in frame["things"]) for frame in frames]


@pytest.fixture
def pasture(fleet):
    pasture = Pasture(fleet.node)
    yield pasture
    pasture.client.remove_camera("farm")
    empty_inbox(fleet.node)


def holds_centre(box, other):
    return all(box[n] < (other[n] + other[n + 2]) / 2 < box[n + 2] for n in (0, 1))


def test_three_marked_frames_teach_a_region_to_count_and_the_fleet_their_classes(pasture, fleet):
    client = pasture.client
    assert pasture.post(0, sheep=2)["counts"] == {}
    eventually(lambda: pasture.row()["waiting"] == "no things have been marked in it")
    fleet.link.mode = "cut"
    for seed in range(3):
        pasture.mark(seed, sheep=5, cow=3)
    eventually(lambda: pasture.row()["counts"] == {"sheep": 5, "cow": 3})

    frame, true = pasture_frame(10, sheep=9, cow=2)
    answer = client.post_frame("farm", frame)["regions"]["field"]
    assert (answer["counts"], answer["unnamed"]) == ({"sheep": 9, "cow": 2}, 0)
    for thing in answer["things"]:
        (mark,) = [mark for mark in true if holds_centre(mark["box"], thing["box"])]
        assert (thing["label"], thing["unknown"]) == (mark["label"], False)
        assert thing["box"] == pytest.approx(mark["box"], abs=0.025)

    (event,) = client.events(last=1)
    assert (event["counts"], event["label"]) == ({"sheep": 9, "cow": 2}, None)
    shown = np.asarray(Image.open(io.BytesIO(client.event_picture(event["id"]))), int)
    assert (np.abs(shown - (0, 230, 118)).max(axis=2) < 40).sum() > 11 * 100  # the boxes' green
    proposed = client.frame_things("farm", "field", f"event-{event['id']}")
    assert (proposed["marked"], proposed["things"]) == (False, answer["things"])

    assert pasture.post(11)["counts"] == {"sheep": 0, "cow": 0}
    black = client.post_frame("farm", jpeg(np.zeros((400, 640, 3), np.uint8)))["regions"]["field"]
    assert (black["counts"], black["unknown"]) == ({}, True)
    assert client.cameras()[0]["problem"] == "covered"

    fleet.link.mode = "pass"
    pasture.learn()
    assert fleet.server.images() == {"sheep": 15, "cow": 9}

    # Nothing that is taught elsewhere changes its answers, but a new name does.
    fleet.node.teach({"sheep": pictures("stripes", 8), "wolf": pictures("dots", 8)})
    assert client.post_frame("farm", frame)["regions"]["field"] == answer
    Admin(fleet.server.url).rename("cow", "bull")
    eventually(lambda: pasture.row()["counts"] == {"sheep": 9, "bull": 2})

    client.set_region("farm", "field", rename="meadow")
    renamed = client.post_frame("farm", frame)["regions"]["meadow"]
    assert renamed["counts"] == {"sheep": 9, "bull": 2}
    client.set_region("farm", "meadow", rename="field")

    # A count that goes up and down by one is told twice, and a larger change at once.
    seen = client.events(last=1)[0]["id"]
    for number in (5, 6, 5, 6, 5, 6, 5, 6, 9):
        assert pasture.post(20, sheep=number)["counts"]["sheep"] == number
    assert [event["counts"]["sheep"] for event in client.events(seen)] == [5, 6, 5, 9]


@pytest.mark.long
def test_marks_are_corrected_undone_and_dropped_like_any_lesson(pasture, fleet):
    client, admin = pasture.client, Admin(fleet.server.url)
    first = pasture.mark(0, sheep=4)["frame"]
    pasture.learn()
    things = client.frame_things("farm", "field", first)["things"]
    corrected = [things[0] | {"label": "goat"}, *things[1:3]]
    lesson = client.mark_things("farm", "field", corrected, frame=first)
    assert (lesson["frame"], lesson["corrected"], lesson["duplicate"]) == (first, 1, 2)
    (stored_as,) = client.close_round()["stored_as"]
    assert pasture.marked() == [{"goat": 1, "sheep": 2}]
    assert fleet.server.images() == {"goat": 1, "sheep": 2}

    admin.drop_round(stored_as)
    eventually(lambda: pasture.marked() == [{"sheep": 4}])
    empty = pasture.mark(1)
    assert client.close_round(round=empty["round"])["state"] == "learned"
    assert pasture.marked() == [{}, {"sheep": 4}]
    assert pasture.post(2, sheep=6)["counts"] == {"sheep": 6}

    for frame in (first, empty["frame"]):
        client.unmark_frame("farm", "field", frame)
    pasture.learn()
    assert (pasture.marked(), pasture.post(2, sheep=6)["counts"]) == ([], {})
    assert not any(fleet.server.images().values())
    with pytest.raises(NotFoundError):
        client.unmark_frame("farm", "field", first)


@pytest.mark.long
def test_the_inbox_asks_for_the_frames_that_the_finder_doubts_most(pasture):
    client = pasture.client

    def asked():
        return [item for item in client.inbox(100)["items"] if item["count"]]

    def with_ghosts(seed, share):
        """Sheep that are half there."""
        files = (pasture_frame(seed, sheep=number)[0] for number in (0, 9))
        return jpeg(np.asarray(Image.blend(*(Image.open(io.BytesIO(f)) for f in files), share)))

    frame, things = pasture_frame(0, sheep=8)
    for _ in range(2):
        client.post_frame("farm", frame)
    (item,) = asked()
    assert client.inbox_picture(item["id"]).startswith(b"\xff\xd8")
    with pytest.raises(InvalidError, match="mark its things"):
        client.label_inbox({item["id"]: "sheep"})
    client.mark_things("farm", "field", things, frame=item["id"])
    assert asked() == []

    pasture.learn()
    for seed in range(1, 13):
        pasture.post(seed, sheep=4)
    ghosts = [client.post_frame("farm", with_ghosts(20, share / 10)) for share in range(2, 6)]
    doubted = client.frame_things("farm", "field", asked()[0]["id"])["things"]
    assert doubted in [answers["regions"]["field"]["things"] for answers in ghosts]
    assert len(asked()) <= 8


def discs(seed, light=1.0, **numbers):
    """Shapes on a background of one exact colour, and their marks."""
    rng, image, marks = np.random.default_rng(seed), Image.new("RGB", (320, 240), "#c8c8c3"), []
    kinds = [kind for kind, number in numbers.items() for _ in range(number)]
    for kind, cell in zip(kinds, rng.permutation(20).tolist(), strict=False):
        x, y = (40, 30) + 60 * np.array([cell % 5, cell // 5]) + rng.uniform(-8, 8, 2)
        corners = {"red": 40, "blue": 4, "gold": 5}[kind]
        ImageDraw.Draw(image).regular_polygon((x, y, 16), corners, fill=kind)
        box = np.array([x - 16, y - 16, x + 16, y + 16]) / (2 * image.size)
        marks.append({"label": kind, "box": box.tolist()})
    return jpeg(np.asarray(image.point(lambda level: level * light))), marks


@pytest.mark.long
def test_a_strange_thing_gets_no_name_and_a_plain_background_may_change_its_light(pasture):
    def post(frame):
        return pasture.client.post_frame("farm", frame[0])["regions"]["field"]

    for seed in range(3):
        post(frame := discs(seed, red=4, blue=4))
        pasture.client.mark_things("farm", "field", frame[1])
    pasture.learn()
    answer = post(discs(9, red=3, blue=2, gold=6))
    assert answer["counts"] == {"red": 3, "blue": 2}
    assert answer["unnamed"] == sum(thing["unknown"] for thing in answer["things"]) > 0
    assert post(discs(9, light=0.6, red=3, blue=5))["counts"] == {"red": 3, "blue": 5}
    assert post(discs(9, light=0.85, red=1))["counts"] == {"red": 1, "blue": 0}
    assert post(discs(9, light=0.05))["unknown"]


def test_an_export_teaches_the_things_inside_the_region(fleet, tmp_path):
    pasture, coco = Pasture(fleet.node, box=[0, 0.1, 0.5, 1]), {"images": [], "annotations": []}
    inside = 0
    for seed in range(3):
        frame, things = pasture_frame(seed, sheep=12)
        (tmp_path / f"{seed}.jpg").write_bytes(frame)
        coco["images"].append({"id": seed, "file_name": f"{seed}.jpg"})
        for thing in things:
            left, top, right, bottom = np.multiply(thing["box"], 2 * SIZE).tolist()
            box = [left, top, right - left, bottom - top]
            coco["annotations"].append({"image_id": seed, "category_id": 1, "bbox": box})
            inside += left + right < SIZE[0]
    coco["categories"] = [{"id": 1, "name": "sheep"}]
    (tmp_path / "annotations.json").write_text(json.dumps(coco))
    try:
        upload = pasture.client.mark_export("farm", "field", tmp_path)
        assert (upload["accepted"], upload["rejected"]) == (inside, [])
        pasture.learn()
        frame, things = pasture_frame(9, sheep=15)
        found = pasture.client.post_frame("farm", frame)["regions"]["field"]["things"]
        true = [thing["box"] for thing in things if thing["box"][0] + thing["box"][2] < 1]
        assert [sum(holds_centre(box, f["box"]) for f in found) for box in true] == [1] * len(found)
    finally:
        pasture.client.remove_camera("farm")
        empty_inbox(fleet.node)


def test_marking_a_still_scene_again_corrects_its_marks(pasture):
    client, (frame, things) = pasture.client, pasture_frame(30, sheep=4)
    pixels, rng = np.asarray(Image.open(io.BytesIO(frame))), np.random.default_rng(0)
    for marks in (things[:1], things):
        noisy = np.clip(pixels + rng.normal(0, 2, pixels.shape), 0, 255).astype(np.uint8)
        client.post_frame("farm", noisy)
        client.mark_things("farm", "field", marks)
    assert pasture.marked() == [{"sheep": 4}]
    pasture.mark(30, sheep=5)
    assert pasture.marked() == [{"sheep": 5}, {"sheep": 4}]


def test_what_cannot_be_marks_is_refused_with_the_cause(pasture):
    client = pasture.client
    client.set_region("farm", "field", [0, 0, 0.5, 1])
    client.set_region("farm", "gate", [0.5, 0, 1, 1])
    pasture.post(0)
    for box, cause in (
        ([10, 20, 50, 60], "fractions of the frame"),
        ([0.2, 0.2, 0.2, 0.3], "left < right"),
        ([0.1, 0.1, 0.2], "left, top, right, bottom"),
        ([0.6, 0.1, 0.7, 0.2], "outside field"),
    ):
        with pytest.raises(InvalidError, match=cause):
            client.mark_things("farm", "field", [{"label": "sheep", "box": box}])
    thing = {"label": "sheep", "box": [0.1, 0.1, 0.2, 0.2]}
    with pytest.raises(TooLargeError, match=str(limits.THINGS)):
        client.mark_things("farm", "field", [thing] * (limits.THINGS + 1))
    with pytest.raises(InvalidError, match="give `things`"):
        client.teach_region("farm", "field", "sheep")
    with pytest.raises(InvalidError, match="give `label`"):
        client.mark_things("farm", "gate", [thing])
    with pytest.raises(ConflictError, match="does not count"):
        client.marked_frames("farm", "gate")
    assert pasture.marked() == []


@pytest.mark.long
def test_a_node_that_keeps_no_pictures_gets_the_cnn_from_its_server_and_counts_after_a_restart(
    own_fleet, tmp_path
):
    admin = Admin(own_fleet.start_server("--backbone", "fast").url)
    node = own_fleet.start_node("node", "--keep-pictures", "off", "--cache", tmp_path / "empty")
    before_marks = node.teach({"dots": pictures("dots", 2)})["head"]
    pasture = Pasture(node)
    for seed in range(2):
        pasture.mark(seed, sheep=6)
    assert pasture.client.close_round(wait=180)["state"] == "learned"
    assert pasture.post(1, sheep=6)["counts"] == {"sheep": 6}
    seen = pasture.client.events(last=1)[0]["id"]
    node.stop()
    with closing(sqlite3.connect(node.data / "node.db")) as db:
        assert db.execute("SELECT count(*) FROM copies").fetchone() == (0,)

    node.start()
    assert pasture.row()["counts"] == {"sheep": 6}
    assert pasture.post(5, sheep=10)["counts"] == {"sheep": 10}
    assert [event["counts"] for event in pasture.client.events(seen)] == [{"sheep": 10}]
    assert [frame["kept"] for frame in pasture.client.marked_frames("farm", "field")] == [False] * 2

    # A rollback sets the marks aside, and does not cost the finder that cannot be made again.
    admin.rollback(before_marks)
    eventually(lambda: pasture.row()["waiting"] == "no things have been marked in it")
    latest = pasture.client.camera_frame("farm")[0]
    assert pasture.client.frame_things("farm", "field", latest)["things"] == []
    admin.release()
    eventually(lambda: pasture.row()["counts"] == {"sheep": 10})

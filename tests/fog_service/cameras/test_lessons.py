"""Regions' own lessons and cameras' problems, through the node's routes."""

import io
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from fogsieve import Admin, Client
from fogsieve.errors import ConflictError, InvalidError
from tests.cameras import LEFT, jpeg, scene
from tests.fleet import eventually
from tests.inboxes import empty_inbox
from tests.pictures import drawing, pictures
from tests.scenery import DOOR, framed

BLACK = np.zeros((128, 256, 3), np.uint8)


def pixels(file):
    return np.asarray(Image.open(io.BytesIO(file)).resize((16, 16)), float)


class Door:
    def __init__(self, node, box=LEFT, **more):
        self.client = Client(node.url)
        self.client.set_camera("door", regions={"gate": {"box": box, **more}})

    def post(self, frame, seed=7):
        frame = scene(frame, seed=seed) if isinstance(frame, str) else frame
        (answer,) = self.client.post_frame("door", jpeg(frame))["regions"].values()
        return answer["label"]

    def teach(self, label, frame=None, seed=0):
        self.post(label if frame is None else frame, seed)
        return self.client.teach_region("door", "gate", label)

    def camera(self):
        return self.client.cameras()[0]

    def gate(self):
        return self.camera()["regions"]["gate"]


@pytest.fixture
def door(fleet):
    door = Door(fleet.node)
    yield door
    door.client.remove_camera("door")


def test_a_lesson_works_at_once_with_no_link_and_no_head_and_reaches_the_fleet_later(door, fleet):
    fleet.link.mode = "cut"
    for label in ("open", "shut"):
        door.teach(label)
        assert door.gate()["label"] == label
    assert [door.post(kind) for kind in ("open", "shut")] == ["open", "shut"]
    assert door.gate()["lessons"] == {"open": 1, "shut": 1} and not fleet.node.head()
    fleet.link.mode = "pass"
    assert fleet.node.close_round()["state"] == "learned"
    assert fleet.server.images() == {"open": 1, "shut": 1}


def test_uploads_that_contradict_a_fully_taught_region_change_nothing(door, fleet):
    door.client.set_region("door", "gate", classes=["open", "shut"])
    door.teach("open"), door.teach("shut"), door.post("open")
    before = door.gate(), door.client.events()
    fleet.node.teach({"open": pictures("shut", 9), "shut": pictures("open", 9)})
    assert door.post("open") == "open" and (door.gate(), door.client.events()) == before


def test_a_later_lesson_about_the_same_scene_corrects_the_earlier(door):
    door.teach("shut")
    still = scene("open")
    for label, noise in (("shut", 0), ("open", 1)):
        door.teach(label, still | noise)
    assert [door.post(frame) for frame in (still, still | 1, "shut")] == ["open", "open", "shut"]


def test_the_frame_that_was_shown_is_the_one_taught_and_that_can_be_undone(door):
    door.teach("empty")
    door.post("cat")
    frame, _ = door.client.camera_frame("door")
    door.post("empty")
    lesson = door.client.teach_region("door", "gate", "cat", frame=frame)
    assert [door.gate()["label"], door.post("cat")] == ["empty", "cat"]
    assert door.client.picture(lesson["picture"])
    again = door.client.teach_region("door", "gate", "empty", frame=frame)
    assert (again["picture"], lesson["previous"], again["previous"]) == (
        lesson["picture"],
        None,
        "cat",
    )
    door.client.relabel({lesson["picture"]: None})
    assert door.gate()["lessons"] == {"empty": 1}
    with pytest.raises(ConflictError, match="no longer has that frame"):
        door.client.teach_region("door", "gate", "cat", frame="0" * 16)


def test_renames_merges_deletions_drops_and_rollbacks_apply_to_lessons(door, fleet):
    admin, rounds = Admin(fleet.server.url), {}
    for label in ("open", "shut", "ajar", "cat"):
        door.teach(label)
        rounds[label] = door.client.close_round()

    def becomes(*names):
        eventually(lambda: sorted(Counter(door.gate()["lessons"]).elements()) == sorted(names))

    admin.rollback(rounds["shut"]["head"])
    becomes("open", "shut")
    door.teach("dog")
    assert door.client.close_round()["state"] == "held" and door.post("ajar") != "ajar"
    becomes("open", "shut")
    admin.release()
    becomes("open", "shut", "ajar", "cat", "dog")
    admin.rename("open", "wide")
    admin.merge("ajar", "wide")
    admin.delete("dog")
    admin.drop_round(*rounds["cat"]["stored_as"])
    becomes("wide", "wide", "shut")
    assert [door.post(kind) for kind in ("open", "ajar", "shut")] == ["wide", "wide", "shut"]


def test_lessons_survive_a_new_box_and_a_new_name(door):
    door.teach("open"), door.teach("shut")
    door.client.set_region("door", "gate", [0.02, 0.03, 0.49, 1], rename="way in")
    assert door.camera()["regions"]["way in"]["lessons"] == {"open": 1, "shut": 1}
    assert [door.post(kind) for kind in ("open", "shut")] == ["open", "shut"]


def test_a_black_frame_is_covered_until_it_is_taught(door, fleet):
    fleet.node.teach({"night": [jpeg(BLACK)], "owl": pictures("owl", 3)})
    door.teach("open"), door.teach("shut")
    assert (door.post(BLACK), door.camera()["problem"]) == (None, "covered")
    eventually(lambda: fleet.server.get("/v1/nodes")[0]["cameras"]["covered"] == 1)
    door.teach("lights out", BLACK)
    assert (door.post(BLACK + 9), door.camera()["problem"]) == ("lights out", None)


def test_regions_follow_a_knock_and_past_a_tenth_wait_for_the_user(door):
    door.client.set_region("door", "gate", DOOR)
    for label in ("open", "shut"):
        door.teach(label, framed(0, shows=label))
    assert [door.post(framed(0, 0.09, -0.05, kind)) for kind in ("open", "shut")] == [
        "open",
        "shut",
    ]
    assert door.gate()["shift"] == pytest.approx([0.09, -0.05], abs=0.005)
    assert (door.camera()["problem"], door.gate()["box"]) == (None, DOOR)

    # A frame is taught with the shift that it came with.
    frame, _ = door.client.camera_frame("door")
    door.post(framed(0, shows="open"))
    door.client.teach_region("door", "gate", "shut", frame=frame)
    shown = door.client.picture(next(door.client.pictures("shut"))["id"])
    assert np.abs(pixels(shown) - pixels(jpeg(np.asarray(drawing("shut"))))).mean() < 12

    assert (door.post(framed(0, 0.2, shows="open")), door.gate()["unknown"]) == (None, True)
    assert door.camera()["problem"] == "moved"
    door.client.set_camera("door", regions={"gate": {"hold": 0}, "sky": {"box": [0, 0, 0.3, 0.3]}})
    assert (door.camera()["problem"], door.gate()["unknown"]) == ("moved", True)
    door.client.remove_region("door", "sky")
    with pytest.raises(ConflictError, match="redraw or confirm"):
        door.client.teach_region("door", "gate", "open")
    door.client.set_region("door", "gate", np.add(DOOR, [0.2, 0, 0.2, 0]).tolist())
    assert (door.camera()["problem"], door.gate()["label"]) == (None, "open")

    door.post(framed(0, shows="open"))
    assert door.camera()["problem"] == "moved"
    assert door.client.confirm_regions("door")["problem"] is None


def test_a_posted_change_waits_out_its_hold_and_a_silent_camera_says_so(door):
    door.teach("open"), door.teach("shut")
    door.client.set_region("door", "gate", hold=3600)
    assert (door.post("open"), door.gate()["label"]) == ("open", "shut")
    door.client.set_region("door", "gate", hold=0.2)
    eventually(lambda: door.gate()["label"] == "open")
    door.client.set_camera("door", longest_silence=0.2)
    eventually(lambda: door.camera()["problem"] == "silent")
    assert door.client.set_camera("door", longest_silence=3600)["problem"] is None
    with pytest.raises(InvalidError, match="hold"):
        door.client.set_region("door", "gate", hold=-1)


def test_the_inbox_asks_for_what_a_region_lacks_and_each_region_has_its_own_figure(door, fleet):
    empty_inbox(fleet.node)
    walkers = [scene("empty", seed=n) for n in range(14)]
    for n, frame in enumerate(walkers):
        frame[40:110, 8 * n : 8 * n + 20] = np.random.default_rng(n).integers(0, 256, (70, 20, 3))
    door.teach("empty")
    for frame in walkers[:4]:
        door.teach("person", frame)
    door.client.close_round()
    for frame in (*walkers[4:], *(np.roll(scene("empty"), n, 0) for n in range(1, 13))):
        door.post(frame)
    chosen = [item["guess"] for item in door.client.inbox(8)["items"] if not item["sampled"]]
    assert chosen[0] == "empty"
    (score,) = door.client.quality()["regions"]
    assert (score["region"], score["kind"]) == ("gate", "estimate")


@pytest.mark.long
def test_lessons_and_knocks_outlast_a_restart_and_a_move_or_are_named(own_fleet):
    server = own_fleet.start_server()
    nodes = [own_fleet.start_node(keep, "--keep-pictures", keep) for keep in ("on", "off")]
    doors = [Door(node, DOOR, classes=["open", "shut"]) for node in nodes]
    for node, door in zip(nodes, doors, strict=True):
        for label in ("open", "shut"):
            door.teach(label, framed(0, shows=label))
        door.client.set_region("door", "gate", hold=3600)
        door.post(framed(0, 0.08, shows="open"))
        node.close_round()
        node.stop()
        with closing(sqlite3.connect(node.data / "node.db")) as db:
            ((reference,),) = db.execute("SELECT reference FROM cameras")
        assert bool(reference) == (node is nodes[0])
        node.start()
        assert door.gate()["label"] == "shut"
        door.client.set_region("door", "gate", hold=0)
        eventually(lambda door=door: door.gate()["label"] == "open")
        assert door.post(framed(0, 0.08, shows="shut")) == "shut"

    Admin(server.url).change_backbone("fast", accept_loss=["off"])
    kept, lost = doors
    eventually(lambda: all("small" in door.client.status()["backbone"] for door in doors))
    assert (kept.gate()["lessons"], kept.gate()["lapsed"]) == ({"open": 1, "shut": 1}, {})
    assert kept.post(framed(0, 0.08, shows="open")) == "open"
    assert (lost.gate()["lessons"], lost.gate()["lapsed"]) == ({}, {"open": 1, "shut": 1})
    assert "door/gate cannot use its lessons of 'open' (1)" in lost.client.status()["warnings"][0]

"""Cameras that post, through the node's routes: regions, states, events and access."""

import io
import json
import random
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from PIL import Image

from fogsieve import Admin, Client, limits
from fogsieve.errors import ConflictError, InvalidError, NotFoundError
from tests.cameras import LEFT, RIGHT, jpeg, lessons, scene
from tests.fleet import eventually

REGIONS = {"gate": {"box": LEFT}, "yard": {"box": RIGHT}}
XML = b"<?xml version='1.0'?><event/>"


@pytest.fixture
def client(fleet):
    with Client(fleet.node.url) as client:
        client.set_camera("door", regions=REGIONS)
        yield client
        for camera in client.cameras():
            client.remove_camera(camera["name"])


def post(client, *shows, seed=7):
    answers = client.post_frame("door", jpeg(scene(*shows, seed=seed)))["regions"]
    return [answer["label"] for answer in answers.values()]


def gate(client):
    return client.cameras()[0]["regions"]["gate"]


def test_each_change_of_state_is_one_event(client, fleet):
    events = client.follow_events()
    assert post(client, "open") == [None, None]
    assert (gate(client)["unknown"], client.cameras()[0]["online"]) == (False, True)

    head = fleet.node.teach(lessons("open", "shut", "wall"))["head"]  # applied with no new frame
    first = [next(events), next(events)]
    assert [(e["region"], e["label"], e["previous"], e["head"]) for e in first] == [
        ("gate", "open", None, head),
        ("yard", "wall", None, head),
    ]
    assert gate(client)["since"] == first[0]["time"]

    answers = [
        post(client, kind, seed=n)[0] for n, kind in enumerate(["open", "shut", "shut", None])
    ]
    assert answers == ["open", "shut", "shut", None]
    later = client.events(after=first[1]["id"])
    assert [(e["label"], e["previous"], e["unknown"]) for e in later] == [
        ("shut", "open", False),
        (None, "shut", True),
    ]
    assert [next(events), next(events)] == later == client.events(last=2)
    assert client.events(after=first[0]["id"] - 1) == [*first, *later]


def test_a_list_of_classes_follows_renames_merges_and_deletions(client, fleet):
    fleet.node.teach(lessons("open", "shut", "wall", "ajar"))
    client.set_region("door", "gate", classes=["OPEN", "shut", "yet to come"])
    assert post(client, "wall", "wall") == [None, "wall"]
    assert post(client, "open") == ["open", "wall"]

    def becomes(label, classes):
        eventually(lambda: (gate(client)["label"], gate(client)["classes"]) == (label, classes))

    admin = Admin(fleet.server.url)
    admin.rename("open", "wide")
    becomes("wide", ["wide", "shut", "yet to come"])
    admin.merge("wide", "ajar")
    eventually(lambda: gate(client)["classes"] == ["ajar", "shut", "yet to come"])
    admin.delete("ajar")
    becomes(None, ["shut", "yet to come"])
    assert gate(client)["unknown"]

    client.teach_region("door", "gate", "open again")
    client.close_round()
    becomes("open again", ["shut", "yet to come", "open again"])

    client.set_region("door", "gate", classes=["shut"])
    admin.delete("shut")
    becomes(None, [])
    assert client.set_region("door", "gate", classes=[])["regions"]["gate"]["label"] == "open again"


def test_fields_left_out_keep_their_values(client, fleet):
    fleet.node.teach(lessons("open", "wall"))
    client.set_region("door", "gate", classes=["open", "wall"])
    post(client, "open")
    redrawn = client.set_camera("door", regions={"gate": {"box": RIGHT}})["regions"]
    assert list(redrawn) == ["gate"]
    assert (redrawn["gate"]["classes"], redrawn["gate"]["label"]) == (["open", "wall"], "wall")
    assert client.set_camera("door")["regions"] == redrawn
    (last,) = client.events(last=1)
    client.set_region("door", "gate", LEFT, ["open"])  # the old box's picture is not judged anew
    assert [event["label"] for event in client.events(last["id"])] == ["open"]
    assert Image.open(io.BytesIO(client.camera_picture("door", "gate"))).size == (128, 128)
    assert client.remove_region("door", "gate")["regions"]["frame"]["box"] == [0, 0, 1, 1]


def test_regions_that_are_drawn_at_the_same_time_all_stay(client):
    names = [f"space {n}" for n in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: client.set_region("door", name, LEFT), names))
    assert client.cameras()[0]["regions"].keys() == {*REGIONS, *names}
    with pytest.raises(InvalidError, match="needs a box"):
        client.set_region("door", "new", classes=["open"])
    with pytest.raises(NotFoundError, match="only gate, yard"):
        client.remove_region("door", "new")


@pytest.mark.parametrize("route", ["cameras/door/frames", "predict"])
def test_pictures_are_taken_as_firmware_sends_them(client, fleet, route):
    fleet.node.teach(lessons("open", "shut"))
    client.set_camera("door", regions={})
    picture = lessons("shut")["shut"][0]
    mixed = b"--b\r\n\r\n%b\r\n--b\r\nContent-Type: image/jpeg\r\n\r\n%b\r\n--b--" % (XML, picture)
    for request in (
        {"content": picture},
        {"content": iter([picture]), "headers": {"Content-Type": "application/octet-stream"}},
        {"files": {"imageFile": picture}, "data": {"channel": "1", "label": "x" * 9999}},
        {"files": {"event.xml": ("event.xml", XML * 9999), "snap.jpg": ("snap.jpg", picture)}},
        {"content": mixed, "headers": {"Content-Type": "multipart/mixed; boundary=b"}},
    ):
        reply = fleet.node.http.post(f"/v1/{route}", **request).raise_for_status().json()
        (answer,) = reply.get("results") or reply["regions"].values()
        assert answer["label"] == "shut"
    notes = [{"content": XML}, {"files": {"event": XML}}] if route == "predict" else []
    for request in ({"content": b"text"}, {"content": b""}, *notes):
        refusal = fleet.node.http.post(f"/v1/{route}", **request)
        assert (refusal.status_code, "no picture" in refusal.text) == (422, True)


def test_bad_input_is_refused_and_changes_nothing(client, fleet):
    before = client.cameras()
    sources = ["", "/etc/hostname", "file:///tmp/a.mp4", "clip.mp4", "concat:a|b", "/dev/zero"]
    sources += ["/dev/v4l/by-id/../../zero", "rtmp://127.0.0.1/a", "udp://127.0.0.1:9", "rtsp://"]
    sources += ["rtsp://u:hunter2@127.0.0.1:99999/a", "http://127.0.0.1/a\r\nb", 7]
    boxes = [
        [0, 0, 640, 480],
        [0.5, 0, 0.5, 1],
        [0, 0, 1],
        [-0.1, 0, 1, 1],
        [0, 0, "nan", 1],
        "all",
    ]
    for body in (
        *({"source": source} for source in sources),
        *({"regions": {"gate": {"box": box}}} for box in boxes),
        *({"regions": {name: {}}} for name in ("", "a/b", "x" * 65, "..", "\0")),
        {"regions": {"a": {}, " a": {}}},
        {"regions": {"gate": {"classes": [" "]}}},
        {"regions": {"gate": {"class": ["open"]}}},
        {"region": {}},
    ):
        reply = fleet.node.http.put("/v1/cameras/door", json=body)
        assert (reply.status_code, "hunter2" in reply.text) == (422, False), body
    many = {"regions": {str(n): {} for n in range(limits.REGIONS + 1)}}
    assert fleet.node.http.put("/v1/cameras/door", json=many).status_code == 413
    with pytest.raises(InvalidError, match=r"damaged|cut short|truncated"):
        client.post_frame("door", jpeg(scene("open"))[:2000])
    with pytest.raises(NotFoundError):
        client.post_frame("other", jpeg(scene("open")))
    with pytest.raises(ConflictError, match="no picture"):
        client.teach_region("door", "gate", "open")
    assert client.cameras() == before


def test_any_box_can_be_looked_at(client, fleet):
    fleet.node.teach(lessons("open", "wall"))
    generator = random.Random(0)

    def edges():
        low = generator.choice([0, generator.random(), 1 - 1e-9])
        return low, generator.choice([1, low + (1 - low) * generator.random(), low + 1e-10])

    regions = {}
    for number in range(20):
        (left, right), (top, bottom) = edges(), edges()
        regions[f"猫 #{number}+%"] = {"box": [left, top, right, bottom]}
    client.set_camera("door", regions=regions)
    for side in (1, 128):
        answers = client.post_frame("door", jpeg(scene("open", side=side)))["regions"]
        assert list(answers) == list(regions)
        assert all(answer["confidence"] for answer in answers.values())
    assert client.teach_region("door", "猫 #0+%", "speck")["accepted"] == 1


def test_a_secret_url_only_posts_and_all_survives_a_crash_with_the_link_down(own_fleet):
    server = own_fleet.start_server()
    node = own_fleet.start_node("node", "--api-key", "a-long-enough-secret")
    node.teach(lessons("open", "shut", "wall"))
    client = Client(node.url, api_key="a-long-enough-secret")
    path = client.set_camera("door", regions=REGIONS)["post_path"]
    other = client.set_camera("other")["post_path"]
    secret, picture = path.rpartition("/")[2], jpeg(scene("open"))
    server.stop()

    with httpx.Client(base_url=node.url, trust_env=False) as keyless:
        assert keyless.post(path, content=picture).json()["regions"]["gate"]["label"] == "open"
        for wrong in (path[:-1], other.replace("other", "door"), "/v1/cameras/door/frames"):
            assert keyless.post(wrong, content=picture).status_code == 401
        as_key = {"Authorization": f"Bearer {secret}"}
        assert keyless.get("/v1/cameras", headers=as_key).status_code == 401
        assert keyless.get(path).status_code == keyless.delete(path).status_code == 405

    first, second = client.events()
    cameras, following = client.cameras(), client.follow_events(after=first["id"])
    assert next(following) == second
    node.kill()
    node.start()
    eventually(lambda: client.cameras() == cameras)
    assert post(client, "open") == ["open", "wall"]  # which is no change
    assert post(client, "shut") == ["shut", "wall"]
    assert (event := next(following)) == client.events()[-1]
    assert client.events() == [first, second, event] and event["previous"] == "open"

    resumed = {"Accept": "text/event-stream", "Last-Event-ID": str(second["id"])}
    with node.http.stream("GET", "/v1/events?after=0", headers=resumed) as stream:
        lines = (line for line in stream.iter_lines() if line and not line.startswith(":"))
        assert {next(lines), next(lines)} == {f"id: {event['id']}", f"data: {json.dumps(event)}"}

    post(client, "shut", "cat")
    post(client, "shut", "dog")  # unknown like the last, and so no event
    node.stop()  # a new head reaches a camera that has posted nothing since the node started
    server.start()
    Admin(server.url).rename("shut", "closed")
    node.start()
    eventually(lambda: gate(client)["label"] == "closed")
    node.teach(lessons("cat", "dog"))
    eventually(lambda: client.cameras()[0]["regions"]["yard"]["label"] == "dog")
    eventually(lambda: server.get("/v1/nodes")[0]["cameras"]["online"] == 1)

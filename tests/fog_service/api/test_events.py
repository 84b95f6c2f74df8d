"""Events' pictures, correcting them, and finding events, through the node's routes."""

import io
from datetime import UTC, datetime

import numpy as np
import pytest
from PIL import Image

from fogsieve import Admin, Client
from fogsieve.errors import InvalidError, NotFoundError
from tests.cameras import LEFT, RIGHT, jpeg, scene
from tests.fleet import eventually


def show(client, kind, camera="porch"):
    """The left region's label for a frame with this in it."""
    answers = client.post_frame(camera, jpeg(scene(kind, seed=7)))["regions"]
    return next(iter(answers.values()))["label"]


def add_camera(client, camera="porch"):
    """It knows `open` and `shut`, and shows `shut`."""
    client.set_camera(camera, regions={"gate": {"box": LEFT}})
    for label in ("open", "shut"):
        show(client, label, camera)
        client.teach_region(camera, "gate", label)


def latest(client):
    return client.events(last=1)[0]["id"]


def mistake(client):
    """The id of an event that shows a cat, and says something else. Then the gate is shut."""
    for state in ("open", "shut"):
        show(client, state)
        if show(client, "cat") != state:
            wrong = latest(client)
    show(client, "shut")
    return wrong


def pixels(file):
    return np.asarray(Image.open(io.BytesIO(file)).resize((16, 16)), float)


@pytest.fixture
def client(fleet):
    with Client(fleet.node.url) as client:
        add_camera(client)
        yield client
        for camera in client.cameras():
            client.remove_camera(camera["name"])


def test_each_event_has_the_picture_of_its_own_region_and_moment(client):
    start, kinds = latest(client), ["open", "shut", None, "open"]
    for kind in kinds:
        show(client, kind)
    for event, kind in zip(client.events(start), kinds, strict=True):
        region = jpeg(np.hsplit(scene(kind, seed=7), 2)[0])
        assert np.abs(pixels(client.event_picture(event["id"])) - pixels(region)).mean() < 3
    with pytest.raises(NotFoundError):
        client.event_picture(latest(client) + 1)


def test_a_past_event_teaches_its_region_even_under_a_new_name(client, fleet):
    wrong = mistake(client)
    client.set_region("porch", "gate", rename="wicket")
    assert wrong in [event["id"] for event in client.events(camera="porch", region="wicket")]

    assert client.label_event(wrong, "dog")["accepted"] == 1
    assert client.label_event(wrong, "Dog")["duplicate"] == 1
    lesson = client.label_event(wrong, "cat")
    assert (lesson["corrected"], lesson["previous"]) == (1, "dog")
    wicket = client.cameras()[0]["regions"]["wicket"]
    assert (wicket["label"], wicket["lessons"]) == ("shut", {"open": 1, "shut": 1, "cat": 1})
    assert show(client, "cat") == "cat"
    assert client.close_round()["state"] == "learned" and fleet.server.images()["cat"] == 1

    with pytest.raises(InvalidError):
        client.label_event(wrong, " ")
    client.remove_region("porch", "wicket")
    with pytest.raises(NotFoundError, match="no region"):
        client.label_event(wrong, "cat")
    assert client.event_picture(wrong)


def test_filters_hold_for_lists_and_streams(client, fleet):
    add_camera(client, "barn")
    client.set_region("barn", "wall", RIGHT)
    start, following = latest(client), client.follow_events(camera="barn", label="shut")
    for kind in ("open", "shut", "open", "shut"):
        show(client, kind, "porch"), show(client, kind, "barn")
    every = client.events(start)
    assert len(every) == 8

    assert client.events(start, camera="porch") == every[::2]
    assert client.events(start, camera="barn", region="gate", label="OPEN") == every[1::4]
    assert client.events(last=2, camera="porch") == every[4::2]
    assert client.events(start, region="wall") == client.events(start, label="%") == []
    assert client.events(since=every[2]["time"], until=every[4]["time"]) == every[2:5]
    between = datetime.fromtimestamp((every[5]["time"] + every[6]["time"]) / 2, UTC)
    assert client.events(since=between) == every[6:]
    assert [next(following), next(following)] == every[3::4]

    def ask(**params):
        return fleet.node.http.get("/v1/events", params=params)

    assert ask(since=between.isoformat()).json() == every[6:]
    assert ask(until=every[3]["time"], last=3).json() == every[1:4]
    assert ask(since=between.isoformat().replace("+", " "), until="").json() == every[6:]
    for time in ("nan", "noon", "2027-01-01T00:00", "2027-01-01 00:00"):
        assert ask(since=time).status_code == 422 and "have a zone" in ask(since=time).text
    with pytest.raises(TypeError):
        client.events(kamera="barn")


def test_a_renamed_class_is_found_in_its_old_events(client, fleet):
    show(client, "cat")
    client.teach_region("porch", "gate", "kiten")
    client.close_round()
    taught = latest(client)
    show(client, "shut")
    Admin(fleet.server.url).rename("kiten", "kitten")
    eventually(lambda: show(client, "cat") == "kitten")
    assert taught in [event["id"] for event in client.events(label="kitten")]
    states = [state["label"] for state in client.history(camera="porch")["regions"][0]["states"]]
    assert "kitten" in states and "kiten" not in states


@pytest.mark.long
def test_a_picture_teaches_after_a_restart_and_a_move_and_goes_with_the_switch(own_fleet):
    server, node = own_fleet.start_server(), own_fleet.start_node()
    add_camera(client := Client(node.url))
    client.close_round()
    wrong = mistake(client)
    node.kill()
    node.start()
    Admin(server.url).change_backbone("fast")
    eventually(lambda: "small" in client.status()["backbone"], 240)
    assert client.label_event(wrong, "cat")["accepted"] == 1
    eventually(lambda: show(client, "cat") == "cat")

    node.stop()
    node.start("--keep-pictures", "off")
    assert show(client, "open") == "open"
    for id in (wrong, latest(client)):
        with pytest.raises(NotFoundError, match="--keep-pictures off"):
            client.event_picture(id)

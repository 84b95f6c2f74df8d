"""Renaming, merging, dropping and rolling back, and knowing when to."""

import json

import pytest

from tests.fleet import eventually, warnings_of
from tests.pictures import picture, pictures

KINDS = ["owl", "fox", "elk"]


@pytest.fixture
def taught(fleet):
    for kind in KINDS:
        fleet.node.teach({kind: pictures(kind, 12)})
    return fleet


def labels_become(node, expected):
    eventually(lambda: node.head().get("labels") == expected)


def test_a_node_that_was_offline_cannot_bring_back_an_old_name(taught):
    server, node = taught.server, taught.node
    taught.link.mode = "cut"
    path = f"/v1/classes/{server.class_id('owl')}"
    server.http.patch(path, json={"name": "Tawny owl"}).raise_for_status()
    node.upload("owl", pictures("owl", 3, start=12))
    assert node.close_round(wait=0.2)["state"] == "queued"

    taught.link.mode = "pass"
    assert node.close_round()["state"] == "learned"

    assert server.images() == {"Tawny owl": 15, "fox": 12, "elk": 12}
    assert node.predict([picture("owl", 99)]) == ["Tawny owl"]
    assert node.upload("tawny owl", pictures("owl", 2))["duplicate"] == 2
    assert server.http.patch(path, json={"name": "FOX"}).status_code == 409


def test_merged_classes_answer_to_one_name(taught):
    server = taught.server
    merge = f"/v1/classes/{server.class_id('elk')}/merge"
    server.http.post(merge, json={"into": server.class_id("fox")}).raise_for_status()
    labels_become(taught.node, ["owl", "fox"])
    assert server.images() == {"owl": 12, "fox": 24}
    assert taught.node.predict([picture("elk", 99)]) == ["fox"]


@pytest.mark.parametrize("what", ["class", "round"])
def test_what_is_dropped_is_unlearned_and_can_be_taught_again(taught, what):
    server, node = taught.server, taught.node
    (newest, *_) = server.get("/v1/rounds")
    assert (newest["node"], newest["classes"], newest["images"]) == ("node", ["elk"], 12)
    path = {"class": f"classes/{server.class_id('elk')}", "round": f"rounds/{newest['id']}"}[what]

    server.http.delete(f"/v1/{path}").raise_for_status()

    labels_become(node, ["owl", "fox"])
    assert server.http.delete(f"/v1/{path}").status_code == 404
    assert node.teach({"elk": pictures("elk", 12)})["created"] == ["elk"]
    assert server.images() == dict.fromkeys(KINDS, 12)


def test_dropping_all_that_a_node_sent_leaves_no_head(taught):
    (listed,) = taught.server.get("/v1/nodes")
    taught.server.http.delete(f"/v1/nodes/{listed['id']}/rounds").raise_for_status()
    eventually(lambda: not taught.node.head())
    assert taught.server.images() == {}


def test_a_rollback_holds_until_released(taught):
    server, node = taught.server, taught.node
    earlier = server.get("/v1/heads")[1]["version"]
    server.http.post(f"/v1/heads/{earlier}/rollback").raise_for_status()
    labels_become(node, ["owl", "fox"])

    assert node.close_round()["state"] == "held"  # its elks are stored, but not in this head
    node.upload("emu", pictures("emu", 5))
    reply = node.close_round()
    assert (reply["state"], reply["head"]) == ("held", earlier)
    assert "fogsieve release" in reply["reason"]

    server.http.post("/v1/heads/release").raise_for_status()
    eventually(lambda: node.close_round()["state"] == "learned")
    assert node.head()["labels"] == [*KINDS, "emu"]


def test_a_head_exports_with_its_labels(taught):
    file = taught.server.http.get(f"/v1/heads/{taught.node.head()['version']}/safetensors").content
    header = json.loads(file[8 : 8 + int.from_bytes(file[:8], "little")])
    assert json.loads(header["__metadata__"]["labels"]) == KINDS


def test_a_name_that_is_nearly_an_old_one_is_pointed_out(fleet):
    fleet.node.teach({"scratch": pictures("owl", 5), "shelf 1": pictures("fox", 5)})
    reply = fleet.node.teach({"scrach": pictures("elk", 5), "shelf 2": pictures("emu", 5)})
    (warning,) = warnings_of(reply)
    assert "fogsieve merge scrach scratch" in warning


def test_a_head_that_harms_old_classes_is_reported_with_its_undo(taught):
    good = taught.node.head()["version"]
    # The very look of the owls, and more of it, under another name.
    lookalikes = [owl + bytes([n]) for n in range(5) for owl in pictures("owl", 12)]
    (warning,) = warnings_of(taught.node.teach({"oops": lookalikes}))
    assert "'owl'" in warning
    assert warning.endswith(f"fogsieve rollback {good}")
    alert = 'fogsieve_node_regressed{node="node"} 1.0'
    eventually(lambda: alert in taught.server.http.get("/metrics").text)


def test_quality_comes_from_scoring_uploads_before_learning_them(fleet):
    server = fleet.server
    fleet.node.teach({kind: pictures(kind, 150) for kind in ("owl", "fox")})
    first = eventually(lambda: (q := server.get("/v1/quality"))["uploads"]["samples"] and q)
    assert first["uploads"]["optimistic"]
    assert not first["uploads"]["enough"]

    fleet.node.teach({"owl": pictures("owl", 30, start=150) + pictures("fox", 10, start=150)})

    quality = eventually(lambda: (q := server.get("/v1/quality"))["confusions"] and q)
    owl = next(each for each in quality["classes"] if each["name"] == "owl")
    assert owl == {
        "name": "owl",
        "accuracy": 0.75,
        "samples": 40,
        "optimistic": False,
        "enough": True,
    }
    assert quality["confusions"] == [{"label": "owl", "predicted": "fox", "count": 10}]
    assert quality["uploads"] == fleet.node.get("/v1/quality")["uploads"]
    assert quality["needs_labels"] == ["owl"]

"""The main job, through a real server and node."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fogsieve import Client
from tests.fleet import eventually
from tests.pictures import class_files, picture, pictures, tarred, write_folder, zipped


def samples(service):
    families = text_string_to_metric_families(service.http.get("/metrics").text)
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def test_classes_are_learned_round_by_round_and_old_ones_stay(fleet):
    node = fleet.node
    assert node.post("/v1/predict", [picture("owl")]).status_code == 409

    first = node.teach({"owl": pictures("owl", 20), "fox": pictures("fox", 12)})
    second = node.teach({"elk": pictures("elk", 15), "owl": pictures("owl", 5, start=20)})

    assert (first["created"], second["created"]) == (["fox", "owl"], ["elk"])
    assert second["head"] > first["head"]
    assert fleet.server.images() == {"owl": 25, "fox": 12, "elk": 15}
    kinds = ["fox", "elk", "owl"]
    assert node.predict([picture(kind, 99) for kind in kinds]) == kinds


@pytest.mark.parametrize("sizes", [{"owl": 1}, {"owl": 1, "fox": 1}, {"owl": 60, "fox": 1}])
def test_one_class_and_a_class_of_one_image_are_learned(fleet, sizes):
    fleet.node.teach({kind: pictures(kind, count) for kind, count in sizes.items()})
    assert fleet.node.predict([picture(kind, 99) for kind in sizes]) == list(sizes)


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_of_class_folders_is_learned(fleet, pack):
    archive = pack(class_files(["owl", "fox"], 4))
    assert fleet.node.post("/v1/images", [archive]).json()["accepted"] == 8
    assert fleet.node.close_round()["state"] == "learned"
    assert fleet.server.images() == {"owl": 4, "fox": 4}


def test_an_unreadable_file_is_rejected_by_name_and_the_rest_kept(fleet):
    good, truncated = picture("owl"), picture("owl", 1)[:900]
    reply = fleet.node.upload("owl", [b"", good, truncated])
    assert reply["accepted"] == 1
    assert sorted(each["name"] for each in reply["rejected"]) == ["0.png", "2.png"]

    nothing = fleet.node.post("/v1/images", [b"words"], label="owl")
    assert (nothing.status_code, nothing.json()["accepted"]) == (422, 0)

    fleet.node.close_round()
    results = fleet.node.post("/v1/predict", [truncated, good]).json()["results"]
    assert set(results[0]) == {"name", "error"}
    assert set(results[1]) == {"name", "label", "confidence", "unknown", "novelty", "top"}


def test_spellings_of_a_label_are_one_class_shown_as_first_typed(fleet):
    typed = ["Cat", "cat", " cat ", "caf\u00e9", "cafe\u0301", "猫", "007", "<b>", "=1+1", "'; --"]
    fleet.node.upload(typed[:1], [picture(0)])
    fleet.node.close_round()
    fleet.node.upload(typed[1:], [picture(n) for n in range(1, len(typed))])
    fleet.node.close_round()
    expected = {"Cat": 3, "caf\u00e9": 2, "猫": 1, "007": 1, "<b>": 1, "=1+1": 1, "'; --": 1}
    assert fleet.server.images() == expected
    assert fleet.node.head()["labels"] == list(expected)


def test_the_same_image_again_has_no_effect(fleet):
    owls = pictures("owl", 5)
    assert fleet.node.upload("owl", owls + owls[:2])["duplicate"] == 2
    version = fleet.node.close_round()["head"]
    before = fleet.node.status()

    reply = fleet.node.upload("OWL", owls)

    assert (reply["accepted"], reply["duplicate"]) == (0, 5)
    assert fleet.node.close_round()["head"] == version
    assert fleet.node.status()["bytes"]["uploaded"] == before["bytes"]["uploaded"]
    assert fleet.server.images() == {"owl": 5}


def test_a_later_label_corrects_an_earlier_one(fleet):
    node, foxes = fleet.node, pictures("fox", 6)
    node.teach({"owl": pictures("owl", 6) + foxes[:3], "fx": foxes[3:], "elk": pictures("elk", 6)})
    accepted = node.status()["images"]["accepted"]

    assert node.upload("fox", foxes)["accepted"] == 6
    assert node.close_round()["state"] == "learned"

    assert fleet.server.images() == {"owl": 6, "elk": 6, "fox": 6}
    assert node.predict(foxes) == ["fox"] * 6
    assert node.status()["images"]["accepted"] == accepted


def test_the_later_label_wins_inside_one_request(fleet):
    fleet.node.upload(["owl", "fox"], [picture("fox")] * 2)
    fleet.node.close_round()
    assert fleet.server.images() == {"fox": 1}


def test_status_and_metrics_agree_with_the_socket(fleet):
    before = fleet.node.status()
    owls = pictures("owl", 30)
    fleet.node.teach({"owl": owls})

    status = fleet.node.status()
    assert status["outbox"] == 0
    assert status["bytes"]["uploaded"] - before["bytes"]["uploaded"] == sum(map(len, owls))
    assert status["bytes"]["float32"] - before["bytes"]["float32"] == 30 * 1320 * 4
    assert status["bytes"]["sent"] == pytest.approx(fleet.link.up, rel=0.03)
    assert status["bytes"]["received"] == pytest.approx(fleet.link.down, rel=0.03)

    accepted, version = status["images"]["accepted"], status["head"]["version"]
    assert samples(fleet.node)["fogsieve_images_total", "accepted"] == accepted
    eventually(lambda: samples(fleet.server)["fogsieve_node_head_version", "node"] == version)
    on_server = samples(fleet.server)
    assert on_server["fogsieve_images_total", "accepted", "node"] == accepted
    for stage in ("decode", "cnn", "selection", "transfer", "upload_to_head"):
        assert on_server["fogsieve_stage_seconds_count", *sorted(["node", stage])] > 0
    for stage in ("ingest", "balancing", "training"):
        assert on_server["fogsieve_server_stage_seconds_count", stage] > 0


def test_two_nodes_teach_one_class_and_share_each_head(own_fleet):
    server = own_fleet.start_server("--profile", "paper")
    north = own_fleet.start_node("north")
    south = own_fleet.start_node("south", "--round-idle", 0.5)

    north.teach({"owl": pictures("owl", 40), "fox": pictures("fox", 40)})
    south.upload("Owl", pictures("owl", 10, start=40))  # and the round closes by itself

    eventually(lambda: server.images() == {"owl": 50, "fox": 40})
    assert south.close_round()["state"] == "learned"
    eventually(lambda: north.head() == south.head())
    assert south.predict([picture("fox", 99), picture("owl", 99)]) == ["fox", "owl"]
    sent = north.status()["bytes"]
    assert sent["retained"] <= sent["encoded"] <= 1.01 * sent["retained"]

    server.stop()
    assert "--profile paper" in server.fails_to_start("--profile", "lean")
    assert "mobilenetv3" in server.fails_to_start("--backbone", "resnet18.a1_in1k")


def test_a_taught_mistake_is_answered_with_its_label_or_else_named(fleet, tmp_path):
    node, odd = fleet.node, [picture("yak"), picture("emu")]
    node.teach(
        {
            "owl": pictures("owl", 40) + odd[:1],
            "fox": pictures("fox", 40),
            "elk": pictures("elk", 40),
        }
    )

    def answers(files):
        results = node.post("/v1/predict", files).json()["results"]
        return [None if result["unknown"] else result["label"] for result in results]

    assert answers(odd[1:]) != ["fox"]
    assert node.teach({"fox": odd[1:]})["unanswered"] == []
    assert answers(odd[1:]) == ["fox"]

    # One that it was taught before, and still gets wrong, is a duplicate that takes effect.
    assert answers(odd[:1]) != ["owl"]
    assert node.upload("owl", odd[:1])["duplicate"] == 1
    assert node.close_round()["state"] == "learned"
    assert answers(odd) == ["owl", "fox"]
    assert fleet.server.images() == {"owl": 41, "fox": 41, "elk": 40}

    twins = {"owl/a.jpg": picture("ant"), "elk/b.jpg": picture("ant") + b"\0"}
    (lost,) = Client(node.url).learn(write_folder(tmp_path, twins))["unanswered"]
    assert lost["name"] in [str(tmp_path / name) for name in twins]
    assert f"nearly identical to a picture taught as {lost['answer']!r}" in lost["reason"]

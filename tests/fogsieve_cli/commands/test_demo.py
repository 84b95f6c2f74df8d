import tempfile

from fogsieve_cli import datasets
from fogsieve_cli.commands import demo
from tests.pictures import class_files, write_folder


def test_the_demo_runs_its_own_fleet_and_cleans_up(fogsieve, fleet, tmp_path, monkeypatch):
    write_folder(tmp_path / "data/train", class_files(["cat", "dog", "owl"], 5))
    write_folder(tmp_path / "data/test", class_files(["cat", "dog", "owl"], 2, start=5))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    report = fogsieve("demo", tmp_path / "data", "--rounds", 2, "--json").json()

    rounds = [(each["taught"], each["accepted"], each["images"]) for each in report["rounds"]]
    assert rounds == [(["cat"], 5, 2), (["dog", "owl"], 10, 6)]
    assert report["accuracy"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    assert fleet.server.images() == {}  # although FOGSIEVE_FOG names this fleet's node


def test_the_demo_feeds_a_running_node_and_holds_test_images_back(fogsieve, fleet, tmp_path):
    write_folder(tmp_path, class_files(["cat"], 1) | class_files(["dog"], 10))
    ran = fogsieve("demo", tmp_path, "--fog", fleet.node.url)
    assert "on 2 images of 2 classes" in ran.out
    assert ran.out.count("than the image files") == 3
    assert fleet.server.images() == {"cat": 1, "dog": 8}


def test_the_digits_are_ten_classes_with_no_test_image_taught():
    train, test = datasets.hold_out(demo._digits())
    assert list(train) == list("0123456789")
    taught, tested = ({f.data for files in part.values() for f in files} for part in (train, test))
    assert len(taught) + len(tested) == len(taught | tested) == 1797


def test_the_made_up_camera_goes_from_first_picture_to_events(fogsieve, fleet, monkeypatch):
    few = [file for file in demo._digits() if file.label in "01"][:20]
    monkeypatch.setattr(demo, "_digits", lambda: few)
    events = fogsieve("demo", "--fog", fleet.node.url, "--rounds", 1, "--json").json()["events"]
    assert [(e["previous"], e["label"]) for e in events] == [("shut", "open"), ("open", "shut")]
    assert fogsieve("camera", "remove", demo.CAMERA).code == 0

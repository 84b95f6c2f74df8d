import sys

from fogsieve.client import node
from tests.fleet import eventually
from tests.pictures import class_files, picture, pictures, write_folder


def test_learn_predict_evaluate_and_status(fogsieve, tmp_path):
    marked = "[bold]:cat:"
    train = write_folder(tmp_path / "train", class_files([marked, "scratch"], 6))
    (train / "scratch/\x1b[2J.jpg").write_text("not a picture")
    test = write_folder(tmp_path / "test", class_files([marked, "scratch"], 2, start=6))

    ran = fogsieve("learn", train)
    assert ran.code == 0
    assert ["are very alike" in line for line in ran.err.splitlines()] == [True, True]
    assert "Accepted 12 images (1 rejected)" in ran.out
    assert f"Created 2 classes: {marked}, scratch" in ran.out
    assert "\\x1b[2J.jpg: not an image" in ran.out
    assert "than the image files" in ran.out
    assert "than their float32 vectors (63.4 KB)" in ran.out

    assert fogsieve("predict", test).out.splitlines()[1].split()[1] == marked
    predictions = fogsieve("predict", test / "scratch", "--json", "--top", 1).json()
    assert [(r["label"], len(r["top"])) for r in predictions["results"]] == [("scratch", 1)] * 2
    assert fogsieve("predict", train / "scratch/\x1b[2J.jpg").code == 1

    evaluation = fogsieve("evaluate", test, "--json").json()
    assert (evaluation["accuracy"], evaluation["images"]) == (1, 4)
    wrong = fogsieve("evaluate", test, "--label", "scratch").out
    assert "Accuracy 50.0% on 4 images" in wrong
    assert str(test / marked / "6.jpg") in wrong

    status = fogsieve("status", "--json").json()
    assert status["head"]["version"] == status["server"]["head"]["version"] == predictions["head"]
    assert fogsieve("status").out.count("2 classes") == 2

    typo = fogsieve("learn", test / "scratch", "--label", "scrach", "--json")
    assert typo.json()["created"] == ["scrach"]
    assert "fogsieve merge scrach scratch" in typo.err


def test_with_the_link_down_learn_says_queued(fogsieve, fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(node, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(node, "LINK_GRACE_SECONDS", 0.1)
    fleet.link.mode = "cut"
    eventually(lambda: not fleet.node.status()["link"]["connected"])
    ran = fogsieve("learn", write_folder(tmp_path, class_files(["cat"], 2)))
    assert ran.code == 0
    assert "queued" in ran.out
    fleet.link.mode = "pass"
    eventually(lambda: fleet.server.images() == {"cat": 2})


def test_progress_goes_to_a_terminal_and_never_into_json(fogsieve, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    write_folder(tmp_path, {"a.jpg": picture("cat"), "b.jpg": picture("cat", 1)})
    ran = fogsieve("learn", tmp_path, "--label", "cat", "--json")
    assert ran.json()["accepted"] == 2
    assert "Uploading" in ran.err
    assert "Waiting for the new head" in ran.err


def test_strictness_moves_the_border_of_unknown(fogsieve, fleet, tmp_path):
    fleet.node.teach({kind: pictures(kind, 10) for kind in ("cat", "dog")})
    (tmp_path / "new.jpg").write_bytes(pictures("zebra", 1)[0])
    usual, lax = (
        fogsieve("predict", tmp_path / "new.jpg", "--json", *more).json()["results"][0]
        for more in ([], ["--strictness", 0])
    )
    assert usual["unknown"] and not lax["unknown"] and usual["novelty"] == lax["novelty"] > 1
    for strictness in ("-1", "11", "nan"):
        refused = fleet.node.post(f"/v1/predict?strictness={strictness}", pictures("cat", 1))
        assert refused.status_code == 422

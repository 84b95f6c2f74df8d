import json
import shutil

import pytest
from PIL import Image

from fogsieve.profiles import profile
from fogsieve_cli.compare import features
from fogsieve_cli.compare.simulation import Trial, class_incremental
from server_service.learning import descent
from tests.clouds import SPACE, accuracy, clouds
from tests.pictures import class_files, picture, write_folder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Class folders, with the user's cache spared all but the backbone's export."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(features, "saved_features", lambda: tmp_path / "cache")
    write_folder(tmp_path / "images", class_files(["oak", "elm", "ash"], 15))
    return tmp_path / "images"


def test_the_usual_comparison_has_every_sampler_and_the_baselines(command, folder, monkeypatch):
    monkeypatch.setattr(descent, "LEAN_STEPS", 20)
    reply = command("compare", folder, "--rounds", 2, "--out", "out", "--json").json()
    assert reply == json.loads((folder.parent / "out/compare.json").read_text())
    assert Image.open(folder.parent / "out/compare.png").width > 400
    results = {result["name"]: result for result in reply["choices"]}
    assert len({result["profile"]["selector"] for result in results.values()}) == 8

    everything, lean = results["paper,selector=ns"], results["lean"]
    assert [each["classes"] for each in lean["rounds"]] == [2, 3]
    assert (everything["samples"], results["class means alone"]["samples"]) == (36, 3)
    assert everything["top1"] == lean["top1"] == 1
    assert lean["bytes_up"] == sum(each["bytes_up"] for each in lean["rounds"])
    assert lean["bytes_up"] < everything["bytes_up"] / 10
    assert lean["against_ns"]["samples"] == pytest.approx((36 - lean["samples"]) / 2**0.5)
    matched = results["random, compact, equal bytes"]["bytes_up"]
    assert matched == pytest.approx(lean["bytes_up"], rel=0.25)


def test_a_tables_columns_and_encoding_may_be_named(command, tmp_path, monkeypatch):
    monkeypatch.setattr(features, "saved_features", lambda: tmp_path / "cache")
    kinds = ["oak", "süd"] * 3
    files = {f"{n}.jpg": picture(kind, n) for n, kind in enumerate(kinds)}
    table = "file,tree,site\n" + "".join(f"{n}.jpg,{kind},a\n" for n, kind in enumerate(kinds))
    folder = write_folder(tmp_path / "set", files | {"labels.csv": table.encode("cp1252")})
    given = ("compare", folder, "--try", "lean", "--rounds", 1, "--out", tmp_path, "--json")
    assert "--columns" in command(*given, "--encoding", "cp1252").err
    reply = command(*given, "--encoding", "cp1252", "--columns", "label=tree").json()
    assert reply["choices"][0]["rounds"][0]["classes"] == 2


def test_features_are_extracted_again_only_when_a_file_changes(command, folder, monkeypatch):
    started = []
    real = features.Extractor
    monkeypatch.setattr(features, "Extractor", lambda *a, **k: started.append(1) or real(*a, **k))
    arguments = ("compare", folder, "--try", "lean,keep=0.5", "--rounds", 1)
    assert "lean,keep=0.5" in command(*arguments).out
    assert len(started) == 2  # training and test images
    assert command(*arguments).code == 0
    assert len(started) == 2
    (folder / "oak/0.jpg").write_bytes(b"not an image")
    ran = command(*arguments)
    assert (ran.code, len(started)) == (0, 3)
    assert "oak/0.jpg" in ran.err


@pytest.mark.parametrize(
    ("choice", "message"),
    [("thin", "paper or lean"), ("lean,keep=much", "OPTION=VALUE"), ("lean,head=tree", "mlp")],
)
def test_a_bad_choice_is_refused_before_any_work(command, folder, choice, message):
    ran = command("compare", folder, "--try", choice)
    assert ran.code == 1
    assert message in ran.err
    assert not (folder.parent / "cache").exists()


def test_a_folder_with_nothing_to_test_on_is_refused(command, folder):
    shutil.rmtree(folder)
    write_folder(folder, class_files(["oak", "elm"], 1))
    assert "at least two" in command("compare", folder).err


def test_forgetting_is_the_old_classes_fall_from_their_best():
    train, test = clouds([30] * 8, apart=0.15), clouds([50] * 8, seed=1, apart=0.15)
    trial = Trial(profile(keep=0), SPACE)  # new classes' axes could make up for the old ones' fall
    first, last = class_incremental(features.Features(SPACE, [""] * 8, train, test), trial, 2)
    assert first.forgetting == 0 < last.forgetting
    assert last.forgetting == pytest.approx(
        first.top1 - accuracy(trial.head, test[test.labels < 4])
    )
    assert last.top1 == pytest.approx(accuracy(trial.head, test))
    assert first.top5 == 1 > last.top5 > last.top1

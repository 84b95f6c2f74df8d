import io
import os

import numpy as np
import pytest
from PIL import Image

from fogsieve import Admin, Client, ConflictError, InvalidError, NotFoundError
from fogsieve.client import batches
from tests.fleet import eventually
from tests.pictures import (
    class_files,
    drawing,
    encode,
    picture,
    pictures,
    tarred,
    write_folder,
    zipped,
)


@pytest.fixture
def client(fleet):
    with Client(fleet.node.url) as client:
        yield client


@pytest.fixture
def taught(client):
    client.learn(pictures("cat", 6) + pictures("dog", 6), ["cat"] * 6 + ["dog"] * 6)
    return client


def labels(predictions):
    return [result.get("label") for result in predictions["results"]]


def test_a_folder_as_users_keep_it(client, fleet, tmp_path):
    files = {f"wrap/{path}": data for path, data in class_files(["Cat", "猫"], 4).items()}
    files |= {"wrap/cat/deep/er.JPG": picture("Cat", 9), "wrap/.git/x.jpg": picture("x")}
    files |= {"wrap/Cat/.DS_Store": b"junk", "wrap/notes.txt": b"hi", "wrap/Cat/empty.jpg": b""}
    root = write_folder(tmp_path / ".hidden", files)
    (root / "wrap/Cat/loop").symlink_to(root)
    (root / "wrap/Cat/gone.jpg").symlink_to("gone.jpg")
    os.mkfifo(root / "wrap/Cat/pipe")

    lesson = client.learn(root)

    assert (lesson["state"], lesson["accepted"]) == ("learned", 9)
    assert sorted(lesson["created"]) == ["Cat", "猫"]
    rejected = ["wrap/Cat/empty.jpg", "wrap/Cat/gone.jpg", "wrap/notes.txt"]
    assert [file["name"] for file in lesson["rejected"]] == [str(root / name) for name in rejected]
    assert fleet.server.images() == {"Cat": 5, "猫": 4}
    assert lesson["bytes"]["float32"] == 9 * 1320 * 4
    assert client.learn(root)["duplicate"] == 9


def test_the_later_label_wins_across_requests(client, fleet, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_FILES", 2)
    same = pictures("cat", 4)
    lesson = client.learn(same + same[:3], ["cat"] * 4 + ["dog"] * 3)
    assert lesson["corrected"] == 3
    assert fleet.server.images() == {"cat": 1, "dog": 3}


def test_a_number_is_a_label(client):
    client.upload(pictures("cat", 2), 7)
    assert sorted(client.learn(pictures("dog", 2), np.array([7, 8]))["created"]) == ["7", "8"]


def test_archives_are_learned_and_scored_in_memory_or_streamed(client, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 20_000)
    large = tmp_path / '100% "large".tar'
    large.write_bytes(tarred(class_files(["cat", "dog"], 8)))
    assert large.stat().st_size > batches.BATCH_BYTES
    small = zipped({f"wrap/{path}": data for path, data in class_files(["owl"], 5).items()})

    assert sorted(client.learn([large, small])["created"]) == ["cat", "dog", "owl"]

    evaluation = client.evaluate([large, small])
    assert (evaluation["images"], evaluation["accuracy"]) == (21, 1)
    assert client.evaluate(large, "cat")["accuracy"] == 0.5


def test_every_kind_of_input_gives_the_same_answer(taught, tmp_path):
    image = drawing("dog", 50)
    (tmp_path / "dog.png").write_bytes(encode(image))
    exif = Image.Exif()
    exif[0x0112] = 6
    lying = Image.open(io.BytesIO(encode(image.rotate(90), exif=exif)))
    pixels = np.asarray(image)
    forms = [tmp_path / "dog.png", str(tmp_path), encode(image), image, lying, pixels, pixels / 255]
    forms += [io.BytesIO(encode(image)), [io.BytesIO(encode(image))]]

    answers = [taught.predict(form)["results"] for form in [*forms, pixels[None], iter([image])]]

    assert [len(results) for results in answers] == [1] * 11
    assert {results[0]["label"] for results in answers} == {"dog"}
    assert len({results[0]["confidence"] for results in answers}) == 1
    assert labels(taught.predict([image.convert("CMYK"), image.convert("YCbCr")])) == ["dog"] * 2


def test_results_keep_their_order_and_names(taught, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_FILES", 2)
    names = ['a"b\\c.jpg', "line\nbreak", os.fsdecode(b"caf\xe9.jpg"), "%22 猫;x", ".hidden", "bad"]
    kinds = ["cat", "dog", "dog", "cat", "dog", None]
    for name, kind in zip(names, kinds, strict=True):
        (tmp_path / name).write_bytes(picture(kind, 60) if kind else b"text")
    paths = [str(tmp_path / name) for name in names]

    predictions = taught.predict(paths)

    assert [result["name"] for result in predictions["results"]] == paths
    assert labels(predictions) == kinds
    assert "not an image" in predictions["results"][-1]["error"]


def test_evaluation_follows_spellings_and_renames_and_learns_nothing(taught, fleet, tmp_path):
    Admin(fleet.server.url).rename("cat", "kitten")
    eventually(lambda: "kitten" in taught.status()["head"]["labels"])
    files = {f"CAT/{n}.jpg": picture("cat", n) for n in (20, 21, 22)}
    files |= {"dog/right.jpg": picture("dog", 20), "dog/wrong.jpg": picture("cat", 23)}
    files |= {"owl/new.jpg": picture("owl"), "dog/broken.jpg": b"x"}
    accepted = taught.status()["images"]["accepted"]

    evaluation = taught.evaluate(write_folder(tmp_path, files))

    assert (evaluation["images"], evaluation["accuracy"]) == (6, 4 / 6)
    rows = [(row["name"], row["accuracy"], row["taught"]) for row in evaluation["classes"]]
    assert rows == [("owl", 0, False), ("dog", 0.5, True), ("kitten", 1, True)]
    assert evaluation["classes"][1]["mistaken_for"] == "kitten"
    assert evaluation["worst"][0]["name"].endswith("wrong.jpg")
    assert [file["name"] for file in evaluation["rejected"]] == [str(tmp_path / "dog/broken.jpg")]
    assert taught.status()["images"]["accepted"] == accepted


def test_mistakes_name_their_cause(client, tmp_path):
    write_folder(tmp_path, class_files(["train/a", "train/b", "test/a"], 1))
    (tmp_path / "empty").mkdir()
    one_class = {name: picture("owl") for name in ("1.jpg", "2.JPG", "more/3.jpg")}
    owl = write_folder(tmp_path / "train/owl", one_class)
    with Image.open(owl / "1.jpg") as closed:
        pass
    for call, error, message in [
        (lambda: client.learn(tmp_path / "absent"), NotFoundError, "no file or folder"),
        (lambda: client.learn(tmp_path / "empty"), InvalidError, "no files"),
        (lambda: client.learn(tmp_path / "train/a"), InvalidError, "--label"),
        (lambda: client.learn(owl), InvalidError, "outside class folders.*--label"),
        (lambda: client.learn(picture("cat"), b"cat"), InvalidError, "not bytes"),
        (lambda: client.learn([(picture("cat"), "cat")]), InvalidError, "not tuple"),
        (lambda: client.predict(None), InvalidError, "not NoneType"),
        (lambda: client.predict(io.StringIO("text")), InvalidError, "'rb'"),
        (lambda: client.predict(closed), InvalidError, "closed"),
        (lambda: client.learn(tmp_path), InvalidError, "ambiguous"),
        (lambda: client.learn(b"text", "cat"), InvalidError, "not an image"),
        (lambda: client.learn(picture("cat")), InvalidError, "no label"),
        (lambda: client.learn(picture("cat"), " "), InvalidError, "empty"),
        (lambda: client.learn(pictures("cat", 2), ["a"]), InvalidError, "2 images but 1"),
        (lambda: client.predict(np.zeros((3, 8, 8), "uint8")), InvalidError, "shape"),
        (lambda: client.predict(np.full((8, 8, 3), 200.0)), InvalidError, "floats from 0 to 1"),
        (lambda: client.predict(picture("cat")), ConflictError, "learn"),
    ]:
        with pytest.raises(error, match=message):
            call()

import itertools
import threading
from contextlib import closing

import pytest

from fogsieve import Client
from fogsieve.client import folder_watch
from tests.pictures import picture, pictures


@pytest.fixture
def client(fleet, monkeypatch):
    monkeypatch.setattr(folder_watch, "SETTLE_SECONDS", 0.02)
    fleet.node.teach({"cat": pictures("cat", 5), "dog": pictures("dog", 5)})
    return Client(fleet.node.url)


def test_files_are_labelled_once_each_and_only_when_whole(client, tmp_path):
    dog = picture("dog", 30)
    (tmp_path / "a-paused.jpg").write_bytes(dog[:900])
    (tmp_path / "b.jpg.part").write_bytes(dog)
    (tmp_path / "z.jpg").write_bytes(picture("cat", 30))

    def seen():
        result = next(results)
        return result["name"].removeprefix(f"{tmp_path}/"), result["label"]

    with closing(client.watch(tmp_path)) as results, (tmp_path / "c-open.jpg").open("wb") as writer:
        writer.write(dog)  # it decodes, so only the open file shows that more may come
        writer.flush()
        assert seen() == ("z.jpg", "cat")
        (tmp_path / "z.jpg").write_bytes(dog)
        assert seen() == ("z.jpg", "dog")
        writer.close()
        assert seen() == ("c-open.jpg", "dog")
        with (tmp_path / "a-paused.jpg").open("ab") as rest:
            rest.write(dog[900:])
        assert seen() == ("a-paused.jpg", "dog")
        (tmp_path / "later").mkdir()
        (tmp_path / "b.jpg.part").rename(tmp_path / "later/b.jpg")
        assert seen() == ("later/b.jpg", "dog")

        (tmp_path / "only").mkdir()
        (tmp_path / "only/text.jpg").write_text("never an image")
        assert "not an image" in next(client.watch(tmp_path / "only", give_up=0.1))["error"]


def test_a_snapshot_that_never_rests_is_labelled_as_it_is_now(client, tmp_path, monkeypatch):
    monkeypatch.setattr(folder_watch, "SETTLE_SECONDS", 0.3)
    shows, ended = [pictures("cat", 3, start=30)], threading.Event()

    def overwrite():
        for number in itertools.count():
            (tmp_path / "latest.jpg").write_bytes(shows[0][number % 3])
            if ended.wait(0.02):
                return

    threading.Thread(target=overwrite).start()
    try:
        labels = (result["label"] for result in client.watch(tmp_path))
        assert next(labels) == "cat"
        shows[0] = pictures("dog", 3, start=30)
        assert "dog" in itertools.islice(labels, 3)
    finally:
        ended.set()

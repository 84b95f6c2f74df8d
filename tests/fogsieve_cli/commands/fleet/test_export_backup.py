import sqlite3
from contextlib import closing

import pytest

from fogsieve.head import Head
from tests.pictures import pictures


@pytest.fixture
def taught(fleet):
    return fleet.node.teach({"cat": pictures("cat", 2), "dog": pictures("dog", 2)})["head"]


def class_names(store):
    """Of those with pictures: earlier tests of the shared fleet may have left emptied ones."""
    with closing(sqlite3.connect(store)) as database:
        rows = database.execute("SELECT name FROM classes WHERE images > 0")
        return sorted(name for (name,) in rows)


def test_export(fogsieve, fleet, taught, tmp_path):
    file = tmp_path / "head.safetensors"
    assert fogsieve("export", file).code == 0
    assert Head.from_bytes(file.read_bytes()).digest.hex() == fleet.node.head()["digest"]
    assert "Overwrite" in fogsieve("export", file).err
    assert "no head 999999" in fogsieve("export", file, "--version", 999999, "--yes").err
    assert Head.from_bytes(file.read_bytes()).version == taught
    assert ".onnx" in fogsieve("export", tmp_path / "head.pt").err

    assert fogsieve("export", tmp_path / "all.onnx").code == 0
    assert (tmp_path / "all.onnx").read_bytes() == fleet.node.http.get("/v1/model.onnx").content


def test_backup_and_restore_never_lose_a_store(fogsieve, fleet, taught, tmp_path):
    first, second, data = tmp_path / "first.db", tmp_path / "second.db", tmp_path / "up/server"
    assert fogsieve("backup", first).code == 0
    fleet.node.teach({"owl": pictures("owl", 2)})
    assert fogsieve("backup", second).code == 0

    assert fogsieve("restore", second, "--data", data).code == 0
    assert {file.stat().st_mode & 0o777 for file in (first, data / "server.db")} == {0o600}
    assert fogsieve("restore", first, "--data", data).code == 1
    assert class_names(data / "server.db") == ["cat", "dog", "owl"]

    (data / "server.db-wal").write_bytes(b"left by a crash")
    assert fogsieve("restore", first, "--data", tmp_path / "up", "--yes").code == 0
    assert not (data / "server.db-wal").exists()
    assert class_names(data / "server.db") == ["cat", "dog"]
    (former,) = data.glob("replaced-*/server.db")
    assert class_names(former) == ["cat", "dog", "owl"]

    assert "another fogsieve" in fogsieve("restore", first, "--data", fleet.server.data, "-y").err
    whole = first.read_bytes()
    for damaged in (b"", b"text", whole[: len(whole) // 2]):
        first.write_bytes(damaged)
        assert "damaged" in fogsieve("restore", first, "--data", data, "--yes").err

from tests.pictures import class_files, picture, write_folder, zipped


def test_a_dry_run_counts_what_can_be_taught_and_needs_no_node(command, tmp_path):
    files = class_files(["Cat", "dog"], 2) | {"cat/9.jpg": picture("cat"), "dog/cut.jpg": b"\xff"}
    folder = write_folder(tmp_path / "pets", files)
    found = command("learn", folder, "--dry-run", "--json").json()
    assert found["classes"] == [{"name": "Cat", "images": 3}, {"name": "dog", "images": 2}]
    assert [file["name"] for file in found["rejected"]] == [str(folder / "dog/cut.jpg")]

    archive = write_folder(tmp_path, {"pets.zip": zipped(files)}) / "pets.zip"
    shown = command("learn", archive, "--label", "pet", "--dry-run").out
    assert shown.splitlines()[1].split() == ["pet", "5"]
    assert command("learn", folder / "dog/cut.jpg", "--label", "x", "--dry-run").code == 1


def test_an_export_is_taught_and_scored_under_its_labels(fogsieve, fleet, tmp_path):
    kinds = ["cat", "dog"] * 4
    rows = "".join(f"{n}.jpg;{kind}\r\n" for n, kind in enumerate(kinds))
    files = {f"set/images/{n}.jpg": picture(kind, n) for n, kind in enumerate(kinds)}
    write_folder(tmp_path, files | {"sheet.csv": f"file;label\r\n{rows}".encode()})

    assert fogsieve("learn", tmp_path / "set").code == 1
    given = (tmp_path / "set", "--labels", tmp_path / "sheet.csv")
    assert fogsieve("learn", *given, "--dry-run").code == 0
    assert fleet.server.images() == {}

    assert fogsieve("learn", *given).code == 0
    assert fleet.server.images() == {"cat": 4, "dog": 4}
    assert fogsieve("evaluate", *given, "--json").json()["accuracy"] == 1

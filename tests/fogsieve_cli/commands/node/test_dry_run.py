import httpx
from PIL import Image

from fogsieve import Client
from tests.pictures import class_files, encode, picture, write_folder, zipped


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


def test_a_sheet_shows_each_classs_crops_in_a_row(command, tmp_path):
    scene = Image.new("RGB", (80, 40), "red")
    scene.paste("blue", (40, 0, 80, 40))
    rows = b"file,kind,a,b,c,d\n1.png,red,0,0,40,40\n1.png,blue,40,0,80,40\n1.png,red,5,5,9,9"
    folder = write_folder(tmp_path / "set", {"1.png": encode(scene), "labels.csv": rows})
    given = ("learn", folder, "--columns", "label=kind,left=a,top=b,right=c,bottom=d", "--sheet")
    assert command(*given, tmp_path / "crops.png", "--dry-run").code == 0
    sheet = Image.open(tmp_path / "crops.png")
    tiles = [[sheet.getpixel((x, y)) for x in (50, 150)] for y in (70, 200)]
    assert tiles == [[(0, 0, 255), (235, 235, 235)], [(255, 0, 0), (255, 0, 0)]]
    assert "with --dry-run" in command(*given, tmp_path / "crops.png").err
    assert "cannot save" in command(*given, tmp_path / "crops.doc", "--dry-run").err


def test_a_name_that_the_sheets_font_lacks_is_given_by_its_number(command, tmp_path):
    sheets = []
    for name in ("良品", "кошка"):
        folder = write_folder(
            tmp_path / name, {"ok/1.jpg": picture("a"), f"{name}/1.jpg": picture("b")}
        )
        shown = command("learn", folder, "--dry-run", "--sheet", tmp_path / "crops.png").out
        assert shown.splitlines()[2].split() == ["2", name, "1"]
        sheets.append((tmp_path / "crops.png").read_bytes())
    assert sheets[0] == sheets[1]


def test_full_width_letters_beside_plain_ones_are_warned_of(fogsieve, tmp_path):
    wide = "ｏｐｅｎ"
    folder = write_folder(tmp_path / "set", class_files([wide, "open", "opens"], 2))
    warnings = fogsieve("learn", folder, "--json").json()["warnings"]
    (warning,) = [each for each in warnings if "is nearly" in each]
    assert f"'{wide}' is nearly 'open'" in warning


def test_columns_are_named_alike_over_rest_and_in_the_client(fleet, tmp_path):
    files = {"1.jpg": picture("cat"), "2.jpg": picture("dog")}
    archive = zipped(files | {"labels.csv": b"file,kind,by\n1.jpg,cat,Ann\n2.jpg,dog,Bo"})
    with Client(fleet.node.url) as client:
        url = f"{fleet.node.url}/v1/images"
        refused = httpx.post(url, files={"files": archive}).json()
        assert "?columns=" in refused["rejected"][0]["reason"]
        reply = httpx.post(url, params={"columns": "label=kind"}, files={"files": archive})
        assert reply.json()["accepted"] == 2
        assert client.learn(archive, columns={"label": 2})["duplicate"] == 2

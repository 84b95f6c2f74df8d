import csv
import io
import os
import re
from contextlib import redirect_stdout
from datetime import datetime

import pytest
from PIL import Image

from fogsieve import Client
from fogsieve_cli.commands.node.events import _write_csv
from tests.cameras import LEFT, jpeg, scene
from tests.fleet import eventually

CAMERA, REGION, FORMULA = "@barn", '猫, "x";=2+2', "=1+1"


@pytest.fixture
def events(fleet):
    """Those of a region that went from FORMULA to shut, twice."""
    with Client(fleet.node.url) as client:
        client.set_camera(CAMERA, regions={REGION: {"box": LEFT}})
        for kind, label in (("open", FORMULA), ("shut", "shut")):
            client.post_frame(CAMERA, jpeg(scene(kind)))
            client.teach_region(CAMERA, REGION, label)
        for kind in ("open", "shut", "open", "shut"):
            client.post_frame(CAMERA, jpeg(scene(kind, seed=1)))
        yield client.events(last=4)
        client.remove_camera(CAMERA)


def test_events_are_filtered_and_their_csv_runs_no_formula(fogsieve, events):
    def found(*options):
        return fogsieve("events", "--json", "--after", events[0]["id"] - 1, *options).json()

    assert found("--camera", CAMERA, "--region", REGION, "--class", "SHUT") == events[1::2]
    assert found("--since", "1h", "--last", 3) == events[1:]
    assert found("--until", "1h") == found("--camera", "other") == []
    middle = datetime.fromtimestamp((events[1]["time"] + events[2]["time"]) / 2)
    assert found("--since", middle.isoformat()) == found("--since", events[2]["time"]) == events[2:]
    for text in ("noon", "2027", "1e99"):
        assert "is not a time" in fogsieve("events", "--since", text).err

    rows = list(
        csv.DictReader(
            io.StringIO(fogsieve("events", "--csv", "--last", 2).out.removeprefix("\ufeff"))
        )
    )
    assert [(row["camera"], row["region"], row["label"], row["previous"]) for row in rows] == [
        ("'@barn", '猫, "x";\'=2+2', "'=1+1", "shut"),
        ("'@barn", '猫, "x";\'=2+2', "shut", "'=1+1"),
    ]
    assert int(rows[1]["id"]) == events[3]["id"]
    written = datetime.fromisoformat(rows[1]["time"]).timestamp()
    assert written == pytest.approx(events[3]["time"], abs=0.001)


@pytest.mark.parametrize(
    ("label", "is_piped", "start"),
    [("Tür", False, b'\xef\xbb\xbf"id"'), ("Tür", True, b'"id"'), ("door", False, b'"id"')],
)
def test_csv_has_a_byte_order_mark_only_where_excel_needs_one(tmp_path, label, is_piped, start):
    path = tmp_path / "events.csv"
    path.touch()
    ends = os.pipe() if is_piped else (os.open(path, os.O_RDONLY), os.open(path, os.O_WRONLY))
    source, target = ends
    with os.fdopen(target, "w", encoding="ascii") as file, redirect_stdout(file):
        _write_csv(2 * [{"id": 1, "time": 1e9, "label": label}])
    with os.fdopen(source, "rb") as file:
        written = file.read()
    assert written.startswith(start) and "\ufeff" not in written.decode("utf-8-sig")
    assert written.count(label.encode()) == 2


def test_an_event_is_seen_corrected_and_counted_in_the_history(fogsieve, events, tmp_path):
    period = "--since", events[0]["time"], "--until", events[3]["time"], "--camera", CAMERA
    (timeline,) = fogsieve("history", *period, "--json").json()["regions"]
    shut = events[2]["time"] - events[1]["time"]
    assert {each["label"]: each["seconds"] for each in timeline["states"]} == pytest.approx(
        {"shut": shut, FORMULA: events[3]["time"] - events[0]["time"] - shut}, abs=0.002
    )
    assert re.search(r"\(not watched\) +(23:5|24:00:00)", fogsieve("history").out)

    fogsieve("event", "picture", events[0]["id"], tmp_path / "then.jpg")
    assert Image.open(tmp_path / "then.jpg").format == "JPEG"
    assert "no picture" in fogsieve("event", "picture", 1, tmp_path / "none.jpg").err
    assert not (tmp_path / "none.jpg").exists()
    taught = fogsieve("event", "label", events[0]["id"], "ajar").out
    assert "Learned" in taught and "To undo it" in taught

    eventually(lambda: fogsieve("regions", "--json").json())  # the lesson brought a report
    (row,) = fogsieve("regions", "--json").json()
    assert (row["node"], row["camera"], row["region"]) == ("node", CAMERA, REGION)
    eventually(lambda: "shut" in fogsieve("regions").out)

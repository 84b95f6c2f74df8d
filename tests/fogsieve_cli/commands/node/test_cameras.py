import numpy as np
import pytest
from PIL import Image

from tests.cameras import FPS, SIDE, HttpCamera, clip, jpeg, lessons, scene


def test_a_camera_from_adding_to_removing(fogsieve, tmp_path):
    assert "No cameras" in fogsieve("camera", "list").out
    with HttpCamera(jpeg(scene("shut")), "basic") as camera:
        wrong = fogsieve("camera", "add", "door", camera.url("snapshot", "hunter2"))
        assert (wrong.code, "refused" in wrong.err, "hunter2" in wrong.err) == (1, True, False)
        assert "door is online" in fogsieve("camera", "add", "door", camera.url("snapshot")).out
        assert fogsieve("camera", "add", "door", "--json").json()["address"]
        assert "--rest-host 0.0.0.0" in fogsieve("camera", "add", "door", "--posts").out

    assert fogsieve("camera", "region", "door", "gate", 0, 0, 0.5, 1, "--class", "shut").code == 0
    row = fogsieve("camera", "region", "door", "yard", "0.5,0,1,1", "--json").json()
    assert [each["classes"] for each in row["regions"].values()] == [["shut"], None]
    assert "needs a box" in fogsieve("camera", "region", "door", "gaet", "--class", "shut").err
    assert "fractions" in fogsieve("camera", "region", "door", "gate", 0, 0, 640, 480).err
    assert fogsieve("camera", "region", "door", "yard", "--remove").code == 0

    for kind in ("shut", "open"):
        (tmp_path / f"{kind}.jpg").write_bytes(jpeg(scene(kind)))
        fogsieve("camera", "post", "door", tmp_path / f"{kind}.jpg")
        assert "Learned" in fogsieve("camera", "teach", "door", "gate", kind).out
    assert "shut (" in fogsieve("camera", "post", "door", tmp_path / "shut.jpg").out
    last = fogsieve("events", "--json").json()[-1]
    assert (last["label"], last["previous"]) == ("shut", "open")
    assert len(fogsieve("events", "--after", last["id"] - 1).out.splitlines()) == 2
    assert "shut, open" in fogsieve("camera", "list").out
    fogsieve("camera", "picture", "door", tmp_path / "now.jpg", "--region", "gate")
    assert Image.open(tmp_path / "now.jpg").size == (SIDE, SIDE)

    assert fogsieve("camera", "remove", "door").code == 0
    assert "no camera 'door'" in fogsieve("camera", "remove", "door").err


@pytest.mark.parametrize(
    ("name", "format"), [("a.mp4", "mp4"), ("a.TS", "mpegts"), ("a.h264", "h264")]
)
def test_a_video_gives_its_changes_with_their_times(fogsieve, fleet, tmp_path, name, format):
    fleet.node.teach(lessons("open", "shut"))
    shots = [("open", 2), ("shut", 0.4), ("open", 1.6), ("shut", 3), (None, 2)]
    stills = {kind: np.ascontiguousarray(scene(kind)[:, :SIDE]) for kind, _ in shots}
    frames = [stills[kind] for kind, seconds in shots for _ in range(round(seconds * FPS))]
    (tmp_path / name).write_bytes(clip(frames, format=format))

    results = fogsieve("predict", tmp_path / name, "--json").json()["results"]
    assert [None if r["unknown"] else r["label"] for r in results] == ["open", "shut", None]
    assert [r["time"] for r in results] == pytest.approx([0, 4, 7], abs=0.35)

    (tmp_path / name).write_bytes(clip(frames[:3], format=format))
    assert "at 0:00.0  open" in fogsieve("predict", tmp_path / name).out
    (tmp_path / name).write_text("no video")
    refused = fogsieve("predict", tmp_path / name)
    assert (refused.code, name in refused.err) == (1, True)


def test_the_version_is_the_package_s(command):
    from importlib.metadata import version

    assert command("--version")[:2] == (0, f"fogsieve {version('fogsieve')}\n")

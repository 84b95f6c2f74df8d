import pytest
from PIL import Image

from tests.cameras import FPS, clip, scene
from tests.fleet import Fleet
from tests.inboxes import empty_inbox
from tests.pictures import picture


@pytest.fixture
def fleet(tmp_path_factory):
    """Its own, since the pictures that other tests have asked about count as traffic."""
    with Fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start_server()
        fleet.node = fleet.start_node()
        yield fleet


def test_from_a_video_and_a_file_to_a_class_and_back(fogsieve, fleet, tmp_path):
    empty_inbox(fleet.node)
    assert "The inbox is empty" in fogsieve("inbox").out
    (tmp_path / "gate.mp4").write_bytes(clip([scene("shut")] * 6 * FPS + [scene("open")] * FPS))
    (tmp_path / "cut.mp4").write_bytes(b"no video")
    (tmp_path / "an owl.jpg").write_bytes(picture("owl", 77))
    added = fogsieve("inbox", "add", tmp_path).out
    assert "Added 3 pictures, and passed over 12" in added and "cut.mp4 is not a video" in added

    ids = {item["name"]: item["id"] for item in fogsieve("inbox", "--json").json()["items"]}
    names = ("gate.mp4 at 0:00.0", "gate.mp4 at 0:06.0", "an owl.jpg")
    shut, opened, owl = (ids[str(tmp_path / name)] for name in names)
    assert owl in fogsieve("inbox").out
    assert fogsieve("inbox", "save", owl, tmp_path / "seen.jpg").code == 0
    assert "options after" in fogsieve("inbox", "--fog", fleet.node.url, "dismiss", owl).err
    assert "Dismissed 1 picture" in fogsieve("inbox", "dismiss", owl).out
    assert "Put 1 picture back" in fogsieve("inbox", "undo", owl).out
    assert "Labelled 3 pictures" in fogsieve("inbox", "label", "shut", shut, opened, owl).out

    assert "Moved 1 picture" in fogsieve("pictures", "relabel", "open", opened).out
    assert fogsieve("pictures", "remove", owl).code == 1
    assert "Removed 1 picture" in fogsieve("pictures", "remove", owl, "--yes").out
    assert fleet.server.images() == {"shut": 1, "open": 1}
    assert [row["name"] for row in fogsieve("pictures", "list", "--json").json()] == [
        "open",
        "shut",
    ]
    assert opened in fogsieve("pictures", "list", "open").out
    fogsieve("pictures", "save", opened, tmp_path / "seen.jpg")
    assert Image.open(tmp_path / "seen.jpg").size == (256, 128)

    fogsieve("predict", tmp_path / "an owl.jpg", "--inbox")
    assert fogsieve("inbox", "--json").json()["waiting"] == 1
    assert "an estimate" in fogsieve("quality", "--fog", fleet.node.url).out

"""What a node does with nobody there: containing a camera's fault, and wiping what was removed."""

import pytest

from fogsieve import Client
from tests.cameras import lessons
from tests.fleet import QUICK_CLEANUP, Fleet, eventually
from tests.pictures import picture
from tests.sites import Site

# While the file exists, no region of a camera whose name begins with "bad" can take a state.
FAULT = """
import os
from fog_service.cameras import region

def settle(self, *args, settle=region.Region.settle):
    if self.origin.camera.startswith("bad") and os.path.exists({switch!r}):
        raise ZeroDivisionError
    settle(self, *args)

region.Region.settle = settle
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("unattended")) as fleet:
        fleet.start_server()
        node = fleet.invite_node()
        node.fault = fleet.folder / "fault"
        node.prelude = QUICK_CLEANUP + FAULT.format(switch=str(node.fault))
        yield node.start("--join", node.token)


def test_one_cameras_fault_stops_neither_the_node_nor_other_cameras(node):
    client, taught = Client(node.url), lessons("open", "shut")
    opened, shut = taught["open"][0], taught["shut"][0]

    def camera(name):
        return next(each for each in client.cameras() if each["name"] == name)

    def show(label, *names):
        eventually(lambda: all(camera(n)["regions"]["frame"]["label"] == label for n in names))

    with Site({"/still.jpg": opened}) as site:
        for name in ("bad", "good"):
            client.set_camera(f"{name} stream", f"{site.url}/still.jpg")
            client.set_camera(f"{name} poster")
            client.post_frame(f"{name} poster", opened)

        node.fault.touch()
        node.teach(taught)
        show("open", "good poster", "good stream")
        eventually(lambda: "applying the model to camera bad poster failed" in node.log.read_text())
        eventually(lambda: "looking at camera bad stream failed" in node.log.read_text())
        assert node.http.post("/v1/cameras/bad poster/frames", content=shut).is_server_error

        site.routes["/still.jpg"] = shut
        client.post_frame("good poster", shut)
        show("shut", "good poster", "good stream")
        assert {e["camera"] for e in client.events() if e["label"]} == {
            "good poster",
            "good stream",
        }

        node.fault.unlink()
        client.post_frame("bad poster", shut)
        show("shut", "bad poster", "bad stream")
        for each in client.cameras():
            client.remove_camera(each["name"])


def test_the_clean_up_wipes_a_removed_picture_from_the_databases_log(node):
    client, secret = Client(node.url), picture("secret")  # so small that it is its own copy
    pieces = [secret[start : start + 32] for start in range(1_000, len(secret) - 32, 32)]

    def is_on_disk():
        stored = b"".join(file.read_bytes() for file in node.data.glob("node.db*"))
        return any(piece in stored for piece in pieces)

    node.teach({"secret": [secret]})
    eventually(is_on_disk)
    (listed,) = client.pictures("secret")
    client.relabel({listed["id"]: None})
    eventually(lambda: not is_on_disk())

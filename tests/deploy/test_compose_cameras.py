"""Cameras and events in the built node image, set up as docs/deployment.md says."""

import io
import json
import os
import re
import stat
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from fogsieve import Client
from tests.cameras import (
    LEFT,
    SIDE,
    Mosquitto,
    RtspCamera,
    RtspServer,
    clip,
    private_authority,
    scene,
)
from tests.deploy.stack import FOG, ROOT, SITE, Stack, docker, remote_site
from tests.fleet import eventually
from tests.needs import require

pytestmark = [pytest.mark.deployment, pytest.mark.timeout(1800)]  # the first test builds

HOST = "host.docker.internal"
KINDS = "shut", "open"


def gate(kind):
    """What the region LEFT shows of a scene."""
    return scene(kind)[:, :SIDE].copy()


def kind_of(picture):
    pixels = np.asarray(Image.open(io.BytesIO(picture)), float)
    return min(KINDS, key=lambda kind: np.abs(pixels - gate(kind)).mean())


def example(heading):
    """The first YAML example under this heading of the manual."""
    manual = (ROOT / "docs/deployment.md").read_text()
    return re.search(rf"# {heading}\n.*?```yaml\n(.*?)```", manual, re.DOTALL)[1]


class Host(ExitStack):
    """An RTSP server and a broker on the host, where containers and nobody else can reach them."""

    def __init__(self, folder):
        super().__init__()
        look_up = f"--add-host={HOST}:host-gateway", "--entrypoint=getent", "fogsieve-fog"
        address = docker("run", "--rm", *look_up, "ahostsv4", HOST).split()[0]
        authority, tls = private_authority(folder, HOST)
        self.rtsp = self.enter_context(RtspServer(folder, tls, address))
        self.broker = self.enter_context(Mosquitto(folder, tls, address))
        self.subscriber = self.broker.client()
        self.callback(self.subscriber.disconnect)
        self.variables = {
            "FOGSIEVE_AUTHORITY": str(authority),
            "FOGSIEVE_MQTT": f"mqtts://{self.broker.login}{HOST}:{self.broker.tls_port}/site",
        }

    def heard(self, camera):
        """The labels of this camera's events that have reached the broker."""
        messages = self.subscriber.messages
        events = [json.loads(payload) for topic, payload in messages if topic == "site/events"]
        return [event["label"] for event in events if event["camera"] == camera]


@pytest.fixture(scope="module")
def host(images, tmp_path_factory):
    with Host(tmp_path_factory.mktemp("host")) as host:
        yield host


@pytest.fixture(scope="module")
def stack(host):
    """Its node has been taught `shut` and `open`, from a region of an RTSP camera."""
    with (
        Stack("cameras", "docker-compose.yml", **host.variables) as stack,
        RtspCamera(host.rtsp.url("open-lesson"), "shut") as camera,
        Client(FOG) as client,
    ):
        stack.up("fog")
        source = f"rtsp://{HOST}:{host.rtsp.port}/open-lesson"
        assert client.set_camera("lesson", source)["error"] is None
        client.set_region("lesson", "gate", LEFT)
        for kind in KINDS:
            camera.shows = (kind,)
            eventually(lambda kind=kind: kind_of(client.camera_picture("lesson", "gate")) == kind)
            client.teach_region("lesson", "gate", kind)
        assert client.close_round()["state"] == "learned"
        eventually(lambda: host.heard("lesson")[-1:] == ["open"])
        client.remove_camera("lesson")
        yield stack


def test_rtsp_cameras_give_events_on_the_host_s_broker(stack, host):
    rtsp = host.rtsp
    sources = {
        "with a login": f"rtsp://{rtsp.USER}:{rtsp.PASSWORD}@{HOST}:{rtsp.port}/locked",
        "signed by the authority": f"rtsps://{HOST}:{rtsp.tls_port}/open-gate",
        "at a private address": f"rtsps://{rtsp.host}:{rtsp.tls_port}/open-gate",
    }
    with (
        RtspCamera(rtsp.url("locked"), "shut") as h264,
        RtspCamera(rtsp.url("open-gate"), "shut", codec="h265") as h265,
        Client(FOG) as client,
    ):
        for name, source in sources.items():
            assert client.set_camera(name, source, regions={"gate": {"box": LEFT}})["error"] is None
        eventually(lambda: all(host.heard(name) == ["shut"] for name in sources))
        h264.shows = h265.shows = ("open",)
        eventually(lambda: all(host.heard(name) == ["shut", "open"] for name in sources))
        for name in sources:
            client.remove_camera(name)


def test_a_video_file_is_read_in_the_image(stack):
    video = clip([gate("shut")] * 30 + [gate("open")] * 30)
    script = "cat > /tmp/gate.mp4 && fogsieve predict --json /tmp/gate.mp4"
    reply = stack("exec", "-T", "fog", "sh", "-c", script, input=video)
    assert [result["label"] for result in json.loads(reply)["results"]] == ["shut", "open"]


def test_a_remote_site_takes_its_override_its_authority_and_its_host_s_broker(
    stack, host, tmp_path
):
    (override := tmp_path / "site.override.yml").write_text(example("A remote site"))
    files = f"docker-compose.site.yml:{override}"
    with (
        remote_site(stack, "server:50051", COMPOSE_FILE=files, **host.variables) as container,
        RtspCamera(host.rtsp.url("open-barn"), "open"),
        Client(SITE) as client,
    ):
        assert docker("exec", container, "printenv", "FOGSIEVE_KEEP_PICTURES") == "off"
        source = f"rtsps://{HOST}:{host.rtsp.tls_port}/open-barn"
        assert client.set_camera("barn", source, regions={"gate": {"box": LEFT}})["error"] is None
        eventually(lambda: host.heard("barn") == ["open"])


def test_the_node_may_open_a_device_of_the_host_s_video_group(stack, tmp_path):
    """A second /dev/null stands for the camera, so the node gets as far as asking it for video."""
    require(os.geteuid() == 0, "root, to make a device: run `sudo make test-compose`")
    device, fedora_s_video_group = tmp_path / "video0", 39
    os.mknod(device, stat.S_IFCHR, Path(os.devnull).stat().st_rdev)
    os.chown(device, 0, fedora_s_video_group)
    device.chmod(0o660)
    override = tmp_path / "docker-compose.override.yml"
    advice = example("A USB camera").replace("/dev/video0:", f"{device}:")

    def error_with(group):
        override.write_text(advice.replace('"44"', f'"{group}"'))
        stack(f"--file={override}", "up", "--wait", "fog")
        with Client(FOG) as client:
            error = client.set_camera("usb", "/dev/video0")["error"]
            client.remove_camera("usb")
        return error

    assert "Permission denied" in error_with("video")
    assert "Inappropriate ioctl" in error_with(fedora_s_video_group)

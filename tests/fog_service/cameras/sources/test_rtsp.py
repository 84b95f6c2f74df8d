"""RTSP cameras that are slow or offer only UDP, and readers that they hold."""

import asyncio
import io
import re
import select
import socket
import socketserver
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial

import av
import numpy as np
import pytest

from fog_service.cameras.sources import feed, pace, rtsp, video
from fog_service.cameras.turns import Turns
from fogsieve.errors import UnavailableError
from fogsieve.secret_urls import SecretUrl
from tests.cameras import RtspCamera, RtspServer, certificate, clip, frames_of, scene


def test_a_camera_that_offers_only_udp_is_read(tmp_path):
    with (
        RtspServer(tmp_path, transport="udp") as server,
        RtspCamera(server.url("open"), "open", transport="udp") as camera,
    ):
        (frame,) = frames_of(camera.url)
    assert np.abs(frame.pixels().astype(int) - scene("open")).mean() < 20


@contextmanager
def relayed(server, greet=lambda client: client, edit=bytes):
    """A port in front of the server. `edit` changes what the node says."""

    def relay(client, *_):
        with (
            suppress(OSError),
            greet(client) as client,
            socket.create_connection((server.host, server.port)) as upstream,
        ):
            while True:
                source = select.select([client, upstream], [], [])[0][0]
                if not (data := source.recv(2**16)):
                    return
                upstream.sendall(edit(data)) if source is client else client.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as front:
        front.daemon_threads = True
        threading.Thread(target=front.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"127.0.0.1:{front.server_address[1]}"
        finally:
            front.shutdown()


def test_udp_that_never_arrives_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(rtsp.OPTIONS, "timeout", str(2 * 10**6))
    with (
        RtspServer(tmp_path, transport="udp") as server,
        RtspCamera(server.url("open"), "open", transport="udp"),
        socket.socket(type=socket.SOCK_DGRAM) as firewall,
    ):
        firewall.bind(("127.0.0.1", 0))
        ports = b"client_port=%d-%d" % (2 * firewall.getsockname()[1:])
        with (
            relayed(server, edit=partial(re.sub, rb"client_port=\d+-\d+", ports)) as address,
            pytest.raises(UnavailableError, match="only UDP, and none of it arrives"),
        ):
            frames_of(f"rtsp://{address}/open")


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_old_firmwares_tls_is_spoken(tmp_path):
    old = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    old.load_cert_chain(*certificate(tmp_path))
    old.set_ciphers("AES128-SHA:@SECLEVEL=0")
    old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1
    with (
        RtspServer(tmp_path) as server,
        RtspCamera(server.url("open"), "open"),
        relayed(server, partial(old.wrap_socket, server_side=True)) as address,
    ):
        assert frames_of(f"rtsps://{address}/open")


def test_a_restream_may_take_9_s_to_answer(tmp_path):
    with (
        RtspServer(tmp_path) as server,
        RtspCamera(server.url("open"), "open"),
        relayed(server, lambda client: time.sleep(9) or client) as address,
    ):
        assert frames_of(f"rtsp://{address}/open")


@pytest.mark.parametrize(
    ("host", "is_private"),
    [
        *((host, True) for host in ("100.64.0.0", "100.127.255.255", "[::ffff:100.64.0.1]")),
        *((host, True) for host in ("192.168.1.64", "[fd7a:115c:a1e0::1]")),
        *((host, False) for host in ("100.63.255.255", "100.128.0.0", "camera.example")),
    ],
)
def test_certificates_are_checked_unless_the_address_is_private(host, is_private):
    url = SecretUrl.parse(f"rtsps://{host}/", ("rtsps",), "")
    assert feed.checks_certificate(url) != is_private


def test_a_camera_that_holds_a_reader_is_silent_and_holds_no_second_one(monkeypatch):
    monkeypatch.setattr(pace, "ORDINARY_WAIT_SECONDS", 0.1)
    monkeypatch.setattr(pace, "SHORTEST_WAIT_SECONDS", 0.1)
    monkeypatch.setattr(video, "STUCK_SECONDS", 0.05)
    released, patiences = threading.Event(), []

    def open_camera(patience):
        patiences.append(patience)
        return av.open(io.BytesIO(clip([scene("open")] * 9)))

    async def attempt():
        viewer = feed.Viewer(Turns(), bool, count_bytes=lambda _: released.wait(60))
        with pytest.raises(UnavailableError, match="sent nothing"):
            async for _ in video.frames("held", open_camera, UnavailableError, viewer, pace.Pace()):
                pass

    asyncio.run(attempt())
    asyncio.run(attempt())
    released.set()
    assert patiences == [None, pace.LONGEST_WAIT_SECONDS]


def test_a_clock_that_jumps_or_stands_still_goes_on_evenly():
    clock = video._Clock()
    stamps = [500, 500.1, 500.3, 500.2, 9e6, 9e6 + 0.1, 3, 3.1, 3.1, None, None, 4]
    times = np.array([clock.read(stamp) for stamp in stamps])
    steps = np.diff(times)
    assert steps[[0, 1, 2, 4, 6]] == pytest.approx([0.1, 0.2, -0.1, 0.1, 0.1])
    assert (steps[[3, 5, 7, 8, 9, 10]] > 0).all() and times[-1] < 60

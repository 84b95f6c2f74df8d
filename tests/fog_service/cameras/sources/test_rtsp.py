"""RTSP cameras that are slow or offer only UDP, and readers that they hold."""

import asyncio
import io
import socket
import socketserver
import threading
import time
from contextlib import suppress

import av
import numpy as np
import pytest

from fog_service.cameras.sources import feed, pace, video
from fog_service.cameras.turns import Turns
from fogsieve.errors import UnavailableError
from fogsieve.secret_urls import SecretUrl
from tests.cameras import RtspCamera, RtspServer, clip, frames_of, scene


def test_a_camera_that_offers_only_udp_is_read(tmp_path):
    with (
        RtspServer(tmp_path, transport="udp") as server,
        RtspCamera(server.url("open"), "open", transport="udp") as camera,
    ):
        (frame,) = frames_of(camera.url)
    assert np.abs(frame.pixels().astype(int) - scene("open")).mean() < 20


def test_a_restream_may_take_9_s_to_answer(tmp_path):
    def carry(source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)

    def relay(client, *_):
        time.sleep(9)
        with socket.create_connection((server.host, server.port)) as upstream:
            threading.Thread(target=carry, args=[upstream, client], daemon=True).start()
            carry(client, upstream)

    with (
        RtspServer(tmp_path) as server,
        RtspCamera(server.url("open"), "open"),
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as slow,
    ):
        slow.daemon_threads = True
        threading.Thread(target=slow.serve_forever, args=[0.05], daemon=True).start()
        try:
            assert frames_of(f"rtsp://127.0.0.1:{slow.server_address[1]}/open")
        finally:
            slow.shutdown()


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
    monkeypatch.setattr(pace, "TRIAL_WAIT_SECONDS", 0.1)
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

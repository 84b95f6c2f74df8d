"""FFmpeg's own V4L2 reader on a stand-in device, in a process of its own since it could crash."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.cameras import jpeg
from tests.needs import program, require

RED = [255, 0, 0]
FRAMES = {
    "YUYV": bytes([81, 90, 81, 240]) * 32 * 48,
    "UYVY": bytes([90, 81, 240, 81]) * 32 * 48,
    "MJPG": jpeg(np.full((48, 64, 3), RED, np.uint8)),
}
WATCH_UNTIL_UNPLUGGED = """
import asyncio, json, os
from fog_service.cameras.sources import feed, pace, usb
from fog_service.cameras.turns import Turns
from fogsieve.errors import UnavailableError

async def watch():
    frames, sizes = [], []
    viewer = feed.Viewer(Turns(), bool, sizes.append)
    try:
        async for frame in usb.frames(os.environ["DEVICE"], viewer, pace.Pace()):
            frames.append(frame)
    except UnavailableError as error:
        print(json.dumps([str(error), len(sizes), [each.pixels().tolist() for each in frames]]))

asyncio.run(watch())
"""


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    require(sys.platform == "linux", "Linux")
    library = tmp_path_factory.mktemp("device") / "stand_in_device.so"
    source = Path(__file__).with_name("stand_in_device.c")
    compiler = program("cc", "apt-get install gcc libc6-dev")
    subprocess.run([compiler, "-shared", "-fPIC", "-o", library, source], check=True)
    return library


@pytest.mark.parametrize("format", FRAMES)
def test_a_camera_keeps_its_format_and_its_frames_outlive_it(stand_in, tmp_path, format):
    device, frame = tmp_path / "video0", FRAMES[format]
    device.write_bytes(frame.ljust(2**16, b"\0") * 8)
    settings = {"DEVICE": device, "FORMAT": format, "BYTES": str(len(frame)), "FRAMES": "60"}
    process = subprocess.run(
        [sys.executable, "-c", WATCH_UNTIL_UNPLUGGED],
        env=os.environ | settings | {"LD_PRELOAD": stand_in},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    error, sound_frames, pictures = json.loads(process.stdout)
    assert "No such device" in error and sound_frames == 40
    assert np.shape(pictures)[1:] == (48, 64, 3) and np.abs(np.subtract(pictures, RED)).max() <= 4

"""1080p footage whose changes are known, and publishing it live.

A real car park under sensor noise, with eight drawn gates set into it. H.264, 15 frames a second,
3 Mbit/s, a key frame every 2 s.
"""

import io
import itertools
import math
import threading
import time
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from benchmarks import report
from fog_service.pictures import Box
from fogsieve_cli.drawn_camera import GATE_BOX, gate_frame

WIDTH, HEIGHT, FPS, SECONDS = 1920, 1080, 15, 40
BOXES = {
    f"gate {n}": Box(0.025 + n % 4 / 4, 0.15 + n // 4 / 2, 0.225 + n % 4 / 4, 0.35 + n // 4 / 2)
    for n in range(8)
}
# When a gate is open, in seconds. The first opens just after a key frame, for the shortest time
# that must be caught; flicker must not be.
OPENINGS = [("gate 0", 6.1, 9.1), ("gate 5", 15.3, 33.7)]
FLICKER = [("gate 2", 11.9, 12.3), ("gate 7", 24.0, 24.05)]
NOISE_LEVELS = 2
SWAY_PIXELS = 12


def recording(moving: bool) -> Path:
    """Made once. With `moving`, the whole picture sways, so that no region is ever still."""
    path = report.RESULTS / f"footage-{'moving' if moving else 'still'}.mp4"
    if path.exists():
        return path
    photo = min((report.datasets() / "cameras/parking/train").iterdir())
    background = np.array(Image.open(photo).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC))
    gates = [
        np.asarray(Image.open(io.BytesIO(gate_frame(is_open, 0)))) for is_open in (False, True)
    ]
    noises = (
        np.random.default_rng(0).normal(0, NOISE_LEVELS, (7, HEIGHT, WIDTH, 1)).astype(np.int16)
    )
    options = {"preset": "veryfast", "tune": "zerolatency", "x264-params": "keyint=30:scenecut=0"}
    with av.open(str(unfinished := path.with_suffix(".part")), "w", "mp4") as container:
        stream = container.add_stream("libx264", FPS, options, width=WIDTH, height=HEIGHT)
        stream.bit_rate = 3_000_000
        for number in range(SECONDS * FPS):
            now = number / FPS
            opened = {gate for gate, start, end in OPENINGS + FLICKER if start <= now < end}
            for gate, box in BOXES.items():
                place, picture = box.cut(background), Box(*GATE_BOX).cut(gates[gate in opened])
                place[:] = Image.fromarray(picture).resize(place.shape[1::-1])
            sway = [
                round(moving * SWAY_PIXELS * wave(now * 0.7 * math.pi))
                for wave in (math.sin, math.cos)
            ]
            pixels = (np.roll(background, sway, (0, 1)) + noises[number % 7]).clip(0, 255)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.astype(np.uint8))))
        container.mux(stream.encode())
    return unfinished.rename(path)


def lessons(path: Path) -> dict[str, list[bytes]]:
    """Six pictures each of a gate open and shut, cut from the footage."""
    taught = {"open": [], "shut": []}
    gate, start, _ = OPENINGS[1]
    with av.open(str(path)) as container:
        for frame in itertools.islice(container.decode(), int(start + 1) * FPS, 20 * FPS, 10):
            pixels = frame.to_ndarray(format="rgb24")
            for state, name in (("open", gate), ("shut", f"gate {len(taught['shut']) % 5}")):
                Image.fromarray(BOXES[name].cut(pixels)).save(
                    file := io.BytesIO(), "JPEG", quality=95
                )
                taught[state].append(file.getvalue())
    return taught


class Broadcast(threading.Thread):
    """Publishes a recording in a loop, with no encoding, from `skip` seconds into it."""

    def __init__(self, path: Path, url: str, skip: int = 0) -> None:
        super().__init__(daemon=True)
        self._path, self.url, self._skip = path, url, skip
        self._live, self._ended = threading.Event(), threading.Event()

    def run(self) -> None:
        with (
            av.open(str(self._path)) as file,
            av.open(self.url, "w", "rtsp", container_options={"rtsp_transport": "tcp"}) as output,
        ):
            stream = output.add_stream_from_template(file.streams.video[0])
            packets = [(bytes(each), each.is_keyframe) for each in file.demux() if each.size]
            self.began = time.time() - self._skip
            for number in itertools.count(self._skip * FPS):
                if self._ended.wait(self.began + number / FPS - time.time()):
                    return
                data, is_key = packets[number % len(packets)]
                packet = av.Packet(data)
                packet.stream, packet.is_keyframe = stream, is_key
                packet.pts, packet.dts, packet.time_base = number, number, Fraction(1, FPS)
                output.mux(packet)
                self._live.set()

    def changes(self, since: float, until: float) -> list[tuple[float, str, str]]:
        """Each one's time, gate and new state."""
        loops = range(int((until - self.began) / SECONDS) + 1)
        return sorted(
            (at, gate, state)
            for loop, (gate, start, end) in itertools.product(loops, OPENINGS)
            for offset, state in ((start, "open"), (end, "shut"))
            if since <= (at := self.began + loop * SECONDS + offset) < until
        )

    def __enter__(self) -> "Broadcast":
        self.start()
        assert self._live.wait(60)
        return self

    def __exit__(self, *_) -> None:
        self._ended.set()
        self.join()

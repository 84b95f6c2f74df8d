"""python -m benchmarks.cameras [PART...]; needs `make programs`."""

import csv
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil

from benchmarks import report
from benchmarks.cameras import footage
from benchmarks.cameras.footage import Broadcast
from fogsieve import Client
from fogsieve_cli.drawn_camera import gate_frame
from tests.cameras import HttpCamera, RtspServer
from tests.fleet import Fleet, eventually

REGIONS = {name: {"box": list(box)} for name, box in footage.BOXES.items()}
WATCH_SECONDS = 2 * footage.SECONDS
MISSED_AFTER_SECONDS = 6  # a change with no event by then was missed
CROWDS = (24, 50)
STREAMS = 4  # that a crowd of cameras shares, each at another point of the footage
ENDURANCE_MINUTES = 30
REPORTS_A_DAY = 360


@contextmanager
def stage(*arguments, moving=False):
    """A fleet whose node knows the gates, an RTSP server, and the footage."""
    recording = footage.recording(moving)
    with tempfile.TemporaryDirectory() as folder, Fleet(folder) as fleet:
        rtsp = fleet.enter_context(RtspServer(Path(folder)))
        fleet.start_server()
        node = fleet.start_node("node", "--device", "cpu", *arguments)
        node.teach(footage.lessons(recording))
        yield fleet, node, Client(node.url), rtsp, recording


def watch(client: Client, cameras: dict[str, Broadcast], processes: list[int]) -> tuple[list, dict]:
    """Each process's share of a core, and how the events compare with the footage."""

    def cpu_seconds():
        return [sum(psutil.Process(pid).cpu_times()[:2]) for pid in processes]

    eventually(
        lambda: all(r["since"] for c in client.cameras() for r in c["regions"].values()), 120
    )
    time.sleep(MISSED_AFTER_SECONDS)
    began, before = time.time(), cpu_seconds()
    time.sleep(WATCH_SECONDS)
    ended, after = time.time(), cpu_seconds()
    time.sleep(MISSED_AFTER_SECONDS)

    unmatched, delays, missed = client.events(), [], 0
    for name, broadcast in cameras.items():
        for at, gate, state in broadcast.changes(began - MISSED_AFTER_SECONDS, ended):
            found = [
                event
                for event in unmatched
                if (event["camera"], event["region"], event["label"]) == (name, gate, state)
                and 0 <= event["time"] - at < MISSED_AFTER_SECONDS
            ]
            unmatched = [event for event in unmatched if event not in found[:1]]
            if at >= began:
                delays += [event["time"] - at for event in found[:1]]
                missed += not found
    return [(b - a) / (ended - began) for a, b in zip(before, after, strict=True)], {
        "changes": len(delays) + missed,
        "missed": missed,
        "false events": sum(began <= event["time"] < ended for event in unmatched),
        "delay, median s": round(median(delays), 1),
        "longest s": round(max(delays), 1),
    }


def cpu(hold: float | None = None) -> report.Rows:
    """The whole node's CPU time and the script's, at the same time on the same stream."""
    rows = []
    regions = {name: spec | {"hold": hold} for name, spec in REGIONS.items()}
    for scene, moving in (("mostly still", False), ("constant motion", True)):
        with stage(moving=moving) as (fleet, node, client, rtsp, recording):
            broadcast = fleet.enter_context(Broadcast(recording, rtsp.url("open")))
            command = [sys.executable, "-m", "benchmarks.cameras.usual_script", broadcast.url]
            script = fleet.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            fleet.callback(script.kill)
            assert script.stdout.readline()
            client.set_camera("yard", broadcast.url, regions=regions)
            (ours, usual), events = watch(
                client, {"yard": broadcast}, [node.process.pid, script.pid]
            )
            assert script.poll() is None
        shares = {"script, % of a core": round(100 * usual, 1), "fogsieve": round(100 * ours, 1)}
        rows.append({"8 regions": scene, **shares, "× less": round(usual / ours, 1), **events})
    return rows


def short_hold() -> report.Rows:
    """The same with a hold of 1 s, for which every frame is decoded."""
    return cpu(hold=1)


def crowd() -> report.Rows:
    """Many cameras of 8 regions each. The RTSP server shares the node's cores."""
    rows = []
    for number in CROWDS:
        with stage() as (fleet, node, client, rtsp, recording):
            streams = [
                fleet.enter_context(Broadcast(recording, rtsp.url(f"open{n}"), skip=10 * n))
                for n in range(STREAMS)
            ]
            cameras = {f"yard {n}": streams[n % STREAMS] for n in range(number)}
            memory = psutil.Process(node.process.pid).memory_info
            before = memory().rss
            for name, broadcast in cameras.items():
                client.set_camera(name, broadcast.url, regions=REGIONS)
            (share,), events = watch(client, cameras, [node.process.pid])
            each = round((memory().rss - before) / number / 1e6, 1)
        rows.append({"cameras": number, "cores used": round(share, 2), "MB each": each, **events})
    return rows


def endurance() -> report.Rows:
    """Memory while six cameras' connections are dropped every few seconds."""
    rows = []
    with stage() as (_, node, client, rtsp, recording), HttpCamera(gate_frame(True, 0)) as web:
        for number in range(4):
            client.set_camera(f"rtsp {number}", rtsp.url("open"), regions=REGIONS)
        for path in ("snapshot", "mjpeg"):
            client.set_camera(path, web.url(path))
        process, began, picture = psutil.Process(node.process.pid), time.monotonic(), web.picture
        for minute in range(5, ENDURANCE_MINUTES + 1, 5):
            sizes = []
            while time.monotonic() - began < 60 * minute:
                with Broadcast(recording, rtsp.url("open")):
                    web.picture, web.open = picture, True
                    eventually(lambda: all(camera["online"] for camera in client.cameras()))
                    sizes.append(process.memory_info().rss)
                web.picture, web.open = b"no picture", False
                eventually(lambda: not any(camera["online"] for camera in client.cameras()))
            now = {"threads": process.num_threads(), "open files": process.num_fds()}
            drops, megabytes = 6 * len(sizes), round(median(sizes) / 1e6)
            rows.append({"minute": minute, "drops": drops, "median MB": megabytes, **now})
    return rows


def parking() -> report.Rows:
    """A real car park's 40 spaces, taught on three days and scored on three others."""
    folder, frames = report.datasets() / "cameras/parking", defaultdict(list)
    with (folder / "regions.csv").open() as file:
        for row in csv.DictReader(file):
            frames[row["frame"]].append(row)
    with tempfile.TemporaryDirectory() as scratch, Fleet(scratch) as fleet:
        fleet.start_server()
        client = Client(fleet.start_node().url)

        def show(frame: str) -> dict:
            edges = ("left", "top", "right", "bottom")
            boxes = {
                r["region"]: {"box": [float(r[edge]) for edge in edges]} for r in frames[frame]
            }
            client.set_camera("lot", regions=boxes)
            return client.post_frame("lot", folder / frame)["regions"]

        for frame in (name for name in frames if name.startswith("train")):
            show(frame)
            for row in frames[frame]:
                client.teach_region("lot", row["region"], row["label"])
        assert client.close_round()["state"] == "learned"
        scored = [
            (answers[row["region"]]["label"], row["label"])
            for frame in frames
            if frame.startswith("test") and (answers := show(frame))
            for row in frames[frame]
        ]
    right, unknown = sum(a == b for a, b in scored), sum(a is None for a, _ in scored)
    return [
        {
            "answers": len(scored),
            "right, %": round(100 * right / len(scored), 1),
            "unknown": unknown,
        }
    ]


def link() -> report.Rows:
    """The link's traffic with nothing taught, scaled to a report every 240 s.

    Constant motion makes the counters that would change in 240 s change in every quick report.
    """
    rows = []
    with stage("--report-every", "5", moving=True) as (fleet, node, client, rtsp, recording):
        broadcast = fleet.enter_context(Broadcast(recording, rtsp.url("open")))
        for cameras in (0, 1):
            if cameras:
                client.set_camera("yard", broadcast.url, regions=REGIONS)
            time.sleep(12)
            before = node.status()["bytes"]
            time.sleep(60)
            after = node.status()["bytes"]
            each = sum(after[way] - before[way] for way in ("sent", "received")) / 12
            daily = round(each * REPORTS_A_DAY / 1000)
            rows.append({"cameras": cameras, "bytes a report": round(each), "KB a day": daily})
    return rows


parts = {part.__name__: part for part in (cpu, short_hold, crowd, parking, link, endurance)}
report.run("cameras", parts, usual=["cpu", "short_hold", "crowd", "parking", "link"])

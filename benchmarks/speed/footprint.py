"""How soon a node is ready, and how much memory it holds."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import repeat
from statistics import median

import httpx
import psutil

from benchmarks.speed import load
from benchmarks.speed.photos import fresh
from benchmarks.speed.serving import FILES, LARGE, SMALL, Stage


def start(stage: Stage) -> list[dict]:
    node = stage.node

    def restart() -> float:
        node.stop()
        begun = time.perf_counter()
        node.start(wait=False)
        while node.process.poll() is None:
            with suppress(httpx.TransportError):
                if node.http.get("/readyz").is_success:
                    return time.perf_counter() - begun
            time.sleep(0.02)
        raise RuntimeError(node.log.read_text())

    def show_help() -> float:
        begun = time.perf_counter()
        command = [sys.executable, "-m", "fogsieve_cli", "--help"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - begun

    timings = {"a node is ready, from a cached export": restart, "`fogsieve --help`": show_help}
    return [
        {"until": name, "seconds": round(median(run() for _ in range(3)), 2)}
        for name, run in timings.items()
    ]


def memory(stage: Stage) -> list[dict]:
    return _rounds(stage, [(SMALL, 3000), (LARGE, 1500), (SMALL, 3000)])


def endurance(stage: Stage) -> list[dict]:
    return _rounds(stage, [(SMALL, 20_000)] * 10)


def _rounds(stage: Stage, rounds: list[tuple[str, int]]) -> list[dict]:
    node, rows, total = stage.node, [], 0
    process = psutil.Process(node.process.pid)
    for kind, images in rounds:
        going = partial(next, repeat(True, images // FILES), False)
        upload = partial(load.sustain, node.url, "/v1/images", partial(fresh, kind, FILES), going)
        done, uploading = _peak(process, upload)
        _, closing = _peak(process, stage.settle)
        total += done
        rows.append(
            {
                "a round of": kind,
                "images so far": total,
                "peak MB uploading": uploading,
                "peak MB closing": closing,
            }
        )
    return rows


def _peak(process: psutil.Process, work):
    """The work's result, and the most resident megabytes seen during it."""
    with ThreadPoolExecutor(1) as pool:
        result, peak = pool.submit(work), process.memory_info().rss
        while not wait([result], 0.02).done:
            peak = max(peak, process.memory_info().rss)
    return result.result(), round(peak / 1e6)

"""A node beside its peers: images a second over REST, and the time of one prediction."""

import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from statistics import median, quantiles

import httpx
import psutil

from benchmarks.speed import load
from benchmarks.speed.peers import PEERS
from benchmarks.speed.photos import fresh
from fogsieve_cli.local_fleet import free_ports
from tests.fleet import Fleet, eventually
from tests.pictures import pictures

FILES = 32  # a request
TURNS, SECONDS = 5, 1.5  # contestants take turns, so that a busy moment hits them all
SMALL, LARGE = "512 px JPEG", "1080p JPEG"


class Stage:
    """The processes that the parts share, each started when first needed."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet, self._peers = fleet, {}

    @cached_property
    def node(self):
        self.fleet.start_server()
        node = self.fleet.start_node("node", "--device", "cpu")
        node.teach({f"class {kind}": pictures(kind, 8) for kind in range(10)})
        return node

    @cached_property
    def float32_node(self):
        self.settle()
        node = self.fleet.start_node("float32", "--device", "cpu", "--precision", "float32")
        eventually(node.head)
        return node

    def settle(self) -> None:
        """Have all uploads learned, so that training does not fall into the next timing."""
        for node in [self.node, *self.fleet.nodes.values()]:
            assert node.close_round(600)["state"] == "learned"

    @contextmanager
    def peer(self, name: str):
        """The peer's address. It is frozen outside the block, since idle workers poll."""
        if name not in self._peers:
            self._peers[name] = self._start_peer(name)
        process, url = self._peers[name]
        os.killpg(process.pid, signal.SIGCONT)
        yield url
        os.killpg(process.pid, signal.SIGSTOP)

    def _start_peer(self, name: str):
        (port,), log = free_ports(1), self.fleet.folder / "peer.log"
        command = [sys.executable, "-m", "benchmarks.speed.peers", name, str(port)]
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.fleet.callback(process.wait)
        self.fleet.callback(os.killpg, process.pid, signal.SIGKILL)
        url = f"http://127.0.0.1:{port}"

        def ready():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/health", trust_env=False).is_success

        eventually(ready, 240)
        load.rate(url, "/v1/predict", partial(fresh, SMALL, FILES), 0.5)
        return process, url


def peers(stage: Stage) -> list[dict]:
    rates = defaultdict(list)
    nodes = {"fogsieve": stage.node, "fogsieve, float32": stage.float32_node}
    for _ in range(TURNS):
        for kind in (SMALL, LARGE):
            files = partial(fresh, kind, FILES)
            for name in PEERS:
                with stage.peer(name) as url:
                    rate = load.rate(url, "/v1/predict", files, SECONDS)
                rates[f"LitServe, {name}", kind].append(rate)
            for name, node in nodes.items():
                for path in ("/v1/predict", "/v1/images"):
                    rates[f"{name}, `{path}`", kind].append(
                        load.rate(node.url, path, files, SECONDS)
                    )
        stage.settle()
    rows = defaultdict(dict)
    for (name, kind), turns in rates.items():
        rows[name][f"{kind}, {_kilobytes(kind)} KB"] = round(median(turns))
        for peer in ("ONNX Runtime", "torch"):
            pairs = zip(turns, rates[f"LitServe, {peer}", kind], strict=True)
            rows[name][f"{kind.split()[0]}: × {peer}"] = round(median(a / b for a, b in pairs), 2)
    return [{"images a second": name, **row} for name, row in rows.items()]


def copies(stage: Stage) -> list[dict]:
    """What keeping a copy of each picture costs uploads."""
    stage.settle()
    bare = stage.fleet.start_node("bare", "--device", "cpu", "--keep-pictures", "off")
    rows = []
    for kind in (SMALL, LARGE):
        files = partial(fresh, kind, FILES)
        turns = [
            [load.rate(node.url, "/v1/images", files, SECONDS) for node in (stage.node, bare)]
            for _ in range(3 * TURNS)
        ]
        share = median(keeping / without for keeping, without in turns)
        rows.append({"uploads": kind, "speed with copies, %": round(100 * share)})
        stage.settle()
    return rows


def latency(stage: Stage) -> list[dict]:
    times, files, url = defaultdict(list), fresh(SMALL, 100), stage.node.url
    for _ in range(TURNS):
        with stage.peer("ONNX Runtime") as peer:
            times["LitServe, ONNX Runtime"] += load.latencies(peer, files)
        times["fogsieve"] += load.latencies(url, files)
        times["fogsieve, during a bulk upload"] += _under_load(url, files)
    stage.settle()
    return [
        {
            "one 512 px image": name,
            "median, ms": round(median(each), 1),
            "p95, ms": round(quantiles(each, n=20)[-1], 1),
        }
        for name, each in times.items()
    ]


def saturation(stage: Stage) -> list[dict]:
    """How much of the machine a node can use, which its work under the GIL caps."""
    process, rows = psutil.Process(stage.node.process.pid), []
    for path in ("/v1/predict", "/v1/images"):
        began, before = time.perf_counter(), sum(process.cpu_times()[:2])
        rate = load.rate(stage.node.url, path, partial(fresh, SMALL, FILES), TURNS * SECONDS)
        used = (sum(process.cpu_times()[:2]) - before) / (time.perf_counter() - began)
        each = round(1000 * used / rate, 1)
        rows.append({"route": path, "cores used": round(used, 2), "CPU ms an image": each})
    stage.settle()
    return rows


def _under_load(url: str, files: list[bytes]) -> list[float]:
    with ThreadPoolExecutor(1) as pool:
        probe = pool.submit(load.latencies, url, files)
        load.sustain(url, "/v1/images", partial(fresh, SMALL, FILES), lambda: not probe.done())
    return probe.result()


def _kilobytes(kind: str) -> int:
    return sum(map(len, fresh(kind, FILES))) // FILES // 1000

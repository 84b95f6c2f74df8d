"""Real servers and nodes as child processes on free loopback ports, for tests and benchmarks."""

import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch
from urllib.parse import quote

import httpx

from fogsieve_cli.local_fleet import free_ports, is_ready, spawn, stop
from tests.relay import Relay

# A prelude for a node.
QUICK_CLEANUP = """
from fog_service.state import cleanup
cleanup.PAUSE_SECONDS = 1
"""


def eventually(check, seconds=60):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.05)
    return result


def warnings_of(reply):
    """All but the one that generated pictures always earn, of being too alike."""
    return [warning for warning in reply["warnings"] if "are very alike" not in warning]


class Service:
    def __init__(self, folder, port, args):
        self.data, self.args = folder, [*map(str, args), "--data", str(folder)]
        self.log = folder.with_suffix(".log")
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=600, trust_env=False)
        if "--api-key" in self.args:
            key = self.args[self.args.index("--api-key") + 1]
            self.http.headers["Authorization"] = f"Bearer {key}"
        self.process = None
        self.prelude = ""  # Python code that the process runs first, from its next start on

    def start(self, *more, wait=True):
        """Start, or start again, with `more` arguments for this run only."""
        self.log.parent.mkdir(parents=True, exist_ok=True)
        inherited = (
            name.removeprefix("FOGSIEVE_") for name in os.environ if name.startswith("FOGSIEVE_")
        )
        cleared = dict.fromkeys(name for name in inherited if name != "CACHE")
        with self.log.open("ab") as log, patch.dict(os.environ, self._path_to_prelude()):
            self.process = spawn([*self.args, *map(str, more)], cleared, log)
        return self.wait() if wait else self

    def _path_to_prelude(self):
        if not self.prelude:
            return {}
        (folder := self.data.with_suffix(".prelude")).mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(self.prelude)
        paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
        return {"PYTHONPATH": os.pathsep.join(paths)}

    def wait(self):
        eventually(lambda: self.process.poll() is not None or is_ready(self.url), 240)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def fails_to_start(self, *more):
        """What the service prints as it gives up."""
        before = self.log.stat().st_size if self.log.exists() else 0
        try:
            assert self.start(*more, wait=False).process.wait(120) != 0
        except subprocess.TimeoutExpired:
            self.kill()
            raise
        return self.log.read_bytes()[before:].decode()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        if self.process:
            stop(self.process)

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def status(self):
        return self.get("/v1/status")


class Server(Service):
    def __init__(self, folder, args):
        port, self.grpc_port = free_ports(2)
        ports = ["--server-port", port, "--grpc-port", self.grpc_port]
        super().__init__(folder, port, ["server", *ports, *args])

    def invite(self, name, address=None):
        reply = self.http.post("/v1/nodes", json={"name": name, "address": address})
        return reply.raise_for_status().json()["token"]

    def images(self):
        """{class name: images}"""
        return {each["name"]: each["images"] for each in self.get("/v1/classes")}

    def class_id(self, name):
        return next(each["id"] for each in self.get("/v1/classes") if each["name"] == name)


class Node(Service):
    def __init__(self, folder, args):
        (self.port,) = free_ports(1)
        super().__init__(folder, self.port, ["fog", "--port", self.port, *args])

    def twin(self, *args):
        """Another node, not yet started, on the same data folder."""
        return Node(self.data, args)

    def post(self, path, pictures, **fields):
        files = [("files", (f"{n}.png", data)) for n, data in enumerate(pictures)]
        return self.http.post(path, files=files, data=fields)

    def upload(self, label, pictures):
        """`label` is one for all the pictures, or a list with one for each."""
        return self.post("/v1/images", pictures, label=label).raise_for_status().json()

    def close_round(self, wait=60):
        return self.http.post("/v1/rounds", params={"wait": wait}).raise_for_status().json()

    def teach(self, classes, wait=60):
        """Upload {label: pictures} as one round, and wait until it is learned."""
        for label, pictures in classes.items():
            self.upload(label, pictures)
        reply = self.close_round(wait)
        assert reply["state"] == "learned", reply
        return reply

    def predict(self, pictures):
        results = self.post("/v1/predict", pictures).raise_for_status().json()["results"]
        return [result["label"] for result in results]

    def head(self):
        return self.status()["head"] or {}


class Fleet(ExitStack):
    """Stops all that it started when its `with` block ends."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)
        self.server = None  # the first one started
        self.nodes = {}

    def start_server(self, *args, name="server", wait=True):
        server = Server(self.folder / name, args)
        self.callback(server.stop)
        self.server = self.server or server
        return server.start(wait=wait)

    def relay(self, **shape):
        relay = Relay(self.server.grpc_port, **shape)
        self.callback(relay.close)
        return relay

    def invite_node(self, name="node", *args, via=None):
        """One that is yet to be started, with `--join` and its `token`."""
        node = self.nodes[name] = Node(self.folder / name, args)
        node.token = self.server.invite(name, via.address if via else None)
        self.callback(node.stop)
        return node

    def start_node(self, name="node", *args, via=None, wait=True):
        node = self.invite_node(name, *args, via=via)
        return node.start("--join", node.token, wait=wait)

    def clear(self):
        """Delete every camera and class, and wait until every node has forgotten them."""
        self.server.http.post("/v1/heads/release").raise_for_status()
        for node in self.nodes.values():
            for camera in node.get("/v1/cameras"):
                node.http.delete(f"/v1/cameras/{quote(camera['name'], safe='')}").raise_for_status()
            assert node.close_round()["state"] == "learned"
        for each in self.server.get("/v1/classes"):
            self.server.http.delete(f"/v1/classes/{each['id']}").raise_for_status()
        for node in self.nodes.values():
            eventually(lambda node=node: not node.head())
            assert node.close_round()["state"] == "learned"

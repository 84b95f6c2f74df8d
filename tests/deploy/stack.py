"""The real Compose files, run under project names of their own."""

import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.pictures import pictures

ROOT = Path(__file__).parents[2]
FOG, SITE, SERVER = (f"http://127.0.0.1:{port}" for port in (8000, 8001, 8080))


def docker(*args, **options) -> str:
    done = subprocess.run(["docker", *args], capture_output=True, cwd=ROOT, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()[-4000:]
    return done.stdout.decode().strip()


def inspect(name) -> dict:
    return json.loads(docker("inspect", name))[0]


def soon(check, seconds=60):
    """What `check` returns, once it stops failing."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except (AssertionError, ValueError, httpx.HTTPError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


class Stack:
    """A Compose project that sees none of the developer's settings, and is removed afterwards."""

    def __init__(self, name, *files, **variables):
        self.name, self.files, self.variables = f"fogsieve-test-{name}", files, variables

    def __call__(self, *args, input=b"", **variables) -> str:
        ours = ("FOGSIEVE_", "COMPOSE_", "GRAFANA_", "PROMETHEUS_")
        outer = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        options = [f"--project-name={self.name}", f"--env-file={os.devnull}"]
        options += [f"--file={file}" for file in self.files]
        env = outer | self.variables | variables
        return docker("compose", *options, *args, input=input, env=env)

    def up(self, *services, **variables):
        self("up", "--wait", "--wait-timeout=180", *services, **variables)

    def containers(self, *services) -> list[str]:
        return self("ps", "--all", "--quiet", *services).split()

    def __enter__(self):
        self.remove()  # whatever an interrupted run left
        return self

    def __exit__(self, *_):
        print(self("logs", "--tail=60"))
        self.remove()

    def remove(self):
        self("--profile=*", "down", "--volumes", "--remove-orphans", "--timeout=0")


@contextmanager
def remote_site(stack, address, **variables):
    """A node from docker-compose.site.yml. The stack's network stands for the link between them."""
    token = stack("exec", "server", "fogsieve", "invite", "barn", "--address", address)
    defaults = {"COMPOSE_FILE": "docker-compose.site.yml", "FOGSIEVE_PORT": "8001"}
    with Stack("site", **defaults | variables) as site:
        site("create", FOGSIEVE_JOIN=token)
        (container,) = site.containers()
        docker("network", "connect", f"{stack.name}_default", container)
        docker("start", container)
        soon(lambda: get(SITE, "/readyz"))
        yield container


def get(url, path, **options) -> httpx.Response:
    return httpx.get(url + path, timeout=30, **options).raise_for_status()


def post(url, path, **options) -> dict:
    return httpx.post(url + path, timeout=120, **options).raise_for_status().json()


def upload(url, label, count=12, start=0) -> int:
    files = [("files", ("picture.jpg", data)) for data in pictures(label, count, start)]
    return post(url, "/v1/images", files=files, data={"label": label})["accepted"]


def close_round(url, wait=90) -> str:
    return post(url, f"/v1/rounds?wait={wait}")["state"]


def teach(url, *labels):
    for label in labels:
        assert upload(url, label) == 12
    assert close_round(url) == "learned"


def assert_recognises(url, label):
    files = [("files", ("unseen.jpg", data)) for data in pictures(label, 3, start=10**6)]
    results = post(url, "/v1/predict", files=files)["results"]
    assert [result["label"] for result in results] == [label] * 3


def stored_images() -> dict[str, int]:
    return {item["name"]: item["images"] for item in get(SERVER, "/v1/classes").json()}

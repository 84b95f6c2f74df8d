"""Both installs, with only the dependencies that they declare, away from the checkout."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from fogsieve_cli import full_install
from fogsieve_cli.local_fleet import free_ports, is_ready, stop
from tests.deploy.stack import ROOT
from tests.fleet import eventually
from tests.pictures import class_files, picture, write_folder

pytestmark = [pytest.mark.deployment, pytest.mark.timeout(1800)]

SMALL_BYTES = 600e6
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name != "PYTHONPATH" and not name.startswith("FOGSIEVE_")
}
UV = (sys.executable, "-m", "uv")
PINS = ("--quiet", "--constraint", ROOT / "constraints.txt")


def run(*words, cwd=None, code=0, **variables) -> subprocess.CompletedProcess:
    environment = ENVIRONMENT | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == code, done.stderr[-4000:]
    return done


def requirement(source, subfolder, scratch):
    """A git URL gives the last commit, not the working tree."""
    if source == "git":
        return f"git+{ROOT.as_uri()}" + (f"#subdirectory={subfolder}" if subfolder else "")
    run(*UV, "build", "--wheel", "--out-dir", scratch, ROOT / subfolder)
    return next(scratch.glob("*.whl"))


@pytest.fixture(scope="module", params=["wheel", "git"])
def installs(request, tmp_path_factory):
    """The two environments' folders. The small one is made with the documented command."""
    full, small = (tmp_path_factory.mktemp(name) / "env" for name in ("full", "small"))
    run(*UV, "venv", "--python", sys.executable, full)
    package = requirement(request.param, "", full.parent)
    run("sh", ROOT / "deploy/install", *PINS, package, VIRTUAL_ENV=full, UV_COMPILE_BYTECODE=0)
    run(sys.executable, "-m", "venv", small)
    package = requirement(request.param, "deploy/node", small.parent)
    run(small / "bin/pip", "install", "--no-compile", *PINS, package)
    return full, small


def test_the_small_install_is_small(installs):
    files = [path for path in installs[1].rglob("*") if path.is_file() and not path.is_symlink()]
    assert SMALL_BYTES / 2 < sum(path.stat().st_size for path in files) < SMALL_BYTES


def test_its_other_commands_say_what_to_install(installs, tmp_path):
    for command in full_install.COMMANDS:
        assert (
            "pip install ."
            in run(installs[1] / "bin/fogsieve", command, cwd=tmp_path, code=1).stderr
        )


def test_a_node_of_each_install_joins_learns_and_predicts(installs, tmp_path):
    full, small = (folder / "bin/fogsieve" for folder in installs)
    rest, link, *ports = map(str, free_ports(4))
    server = f"http://127.0.0.1:{rest}"
    with ExitStack() as stack:

        def start(url, *words):
            process = subprocess.Popen(words, cwd=tmp_path, env=ENVIRONMENT)
            stack.callback(stop, process)
            eventually(lambda: process.poll() is not None or is_ready(url), 600)
            assert process.poll() is None

        start(server, full, "server", "--server-port", rest, "--grpc-port", link)
        for fogsieve, port, kinds in zip((full, small), ports, ("ab", "cd"), strict=True):
            node = f"http://127.0.0.1:{port}"
            token = run(fogsieve, "invite", kinds, "--server", server).stdout.strip()
            start(node, fogsieve, "fog", "--port", port, "--data", kinds, "--join", token)
            run(
                fogsieve,
                "learn",
                write_folder(tmp_path / port, class_files(kinds, 5)),
                "--fog",
                node,
            )
            write_folder(tmp_path, {"new.jpg": picture(kinds[0], 99)})
            answer = run(fogsieve, "predict", "new.jpg", "--json", "--fog", node, cwd=tmp_path)
            assert json.loads(answer.stdout)["results"][0]["label"] == kinds[0]


@pytest.mark.parametrize("installs", ["wheel"], indirect=True)
def test_the_demo_runs(installs, tmp_path):
    run(installs[0] / "bin/fogsieve", "demo", cwd=tmp_path)

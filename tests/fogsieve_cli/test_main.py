import json
import signal
import subprocess
import sys

import pytest
import typer

from fogsieve_cli.local_fleet import free_ports
from fogsieve_cli.main import app
from tests.pictures import class_files, picture, write_folder

HEAVY = {"torch", "numpy", "PIL", "grpc", "fastapi", "sqlalchemy", "openvino"}


def imports(*args):
    line = [sys.executable, "-X", "importtime", "-m", "fogsieve_cli", *map(str, args)]
    report = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    return {entry.rpartition("|")[2].strip() for entry in report.splitlines()}


def test_help_and_client_commands_import_nothing_heavy(fleet, tmp_path):
    assert not imports("--help") & (HEAVY | {"httpx", "rich"})
    write_folder(tmp_path, class_files(["cat", "dog"], 2))
    learning = imports("learn", tmp_path, "--fog", fleet.node.url)
    assert "httpx" in learning
    assert not learning & HEAVY


def test_every_option_has_a_variable():
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            if option.param_type_name == "option":
                assert str(option.envvar).startswith("FOGSIEVE_"), (name, option.name)


def test_a_failure_is_one_line_of_advice(command):
    ran = command("status", "--json", "--fog", f"127.0.0.1:{free_ports(1)[0]}")
    assert (ran.code, ran.out) == (1, "")
    (line,) = ran.err.splitlines()
    assert line.startswith("error: no node answers")


def test_watch_prints_json_lines_until_ctrl_c(fleet, tmp_path):
    fleet.node.teach({"cat": [picture("cat")]})
    line = [sys.executable, "-m", "fogsieve_cli", "predict", "--watch", tmp_path]
    with subprocess.Popen(
        [*line, "--fog", fleet.node.url],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's & ignores it
    ) as watcher:
        try:
            (tmp_path / "new.jpg").write_bytes(picture("cat", 1))
            assert json.loads(watcher.stdout.readline())["label"] == "cat"
        finally:
            watcher.send_signal(signal.SIGINT)
        assert watcher.communicate() == (b"", b"Interrupted.\n")
    assert watcher.returncode == 130


@pytest.mark.parametrize(
    "line",
    [
        "URL",
        "camera add URL",
        "camera add URL door",
        "camera add door /dev/video0 URL",
        "camera URL",
        "camera remove URL",
        "camera region door URL 0 0 1 1",
        "camera region door gate 0 0 1 1 --class URL",
        "camera teach door frame URL",
        "camera picture door now.jpg --region URL",
        "camera list --fog URL",
        "events --after URL",
        "predict URL",
        "learn URL",
        "compare URL",
        "invite URL",
        "invite north --address URL",
        "delete URL --yes",
    ],
)
def test_a_url_in_the_wrong_place_is_refused_without_its_password(fogsieve, line):
    url = "rtsp://admin:hunter2@127.0.0.1:9/live"
    assert fogsieve("camera", "add", "door").code == 0
    ran = fogsieve(*(url if word == "URL" else word for word in line.split()))
    fogsieve("camera", "remove", "door")
    assert ran.code
    assert "hunter2" not in ran.out + ran.err

"""`fogsieve up`, watched by strace."""

import re
import signal
import subprocess
import sys

import psutil

from fogsieve import Client
from fogsieve_cli.local_fleet import free_ports, is_ready
from tests.fleet import eventually
from tests.needs import program
from tests.pictures import picture, pictures


def test_up_learns_contacts_nobody_else_and_stops_cleanly(fleet, tmp_path):
    """The shared fleet has cached the backbone, which is the one thing that may need the hub."""
    trace = [
        program("strace"),
        "-f",
        "--seccomp-bpf",
        "-o",
        tmp_path / "calls",
    ]
    trace += ["-e", "trace=connect,sendto,sendmmsg"]
    port, server_port, grpc_port = free_ports(3)
    up = [sys.executable, "-m", "fogsieve_cli", "up", "--data", tmp_path / "data"]
    up += [f"--port={port}", f"--server-port={server_port}", f"--grpc-port={grpc_port}"]
    url = f"http://127.0.0.1:{port}"

    with subprocess.Popen([*trace, *up]) as tracer:
        try:
            eventually(lambda: is_ready(url), 120)
            client = Client(url)
            assert client.learn(pictures("owl", 3), "owl")["state"] == "learned"
            assert client.predict(picture("owl", 9))["results"][0]["label"] == "owl"

            second = subprocess.run(up, capture_output=True, text=True)
            assert (second.returncode, "--port" in second.stderr) == (1, True)
        finally:
            (parent,) = psutil.Process(tracer.pid).children()
            services = parent.children()
            parent.send_signal(signal.SIGTERM)

    assert tracer.returncode == 0
    assert len(services) == 2
    assert not any(service.is_running() for service in services)
    addresses = re.findall(r'(?:inet_addr\(|AF_INET6, )"(.*?)"', (tmp_path / "calls").read_text())
    assert {address.removeprefix("::ffff:") for address in addresses} == {"127.0.0.1"}

"""A server and one joined node, as two child processes."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

import httpx

from fogsieve.addresses import join_address
from fogsieve.errors import UnavailableError


def free_ports(count: int) -> list[int]:
    return [_free_port() for _ in range(count)]


def _free_port() -> int:
    """A connection just closed keeps the system from giving the port to others for a minute."""
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()),
    ):
        server.accept()[0].close()
        return int(server.getsockname()[1])


def spawn(
    args: Sequence[str], options: Mapping[str, Any], log: IO[bytes] | None
) -> subprocess.Popen[bytes]:
    """Options go in variables, where other users of the machine cannot read a key."""
    variables = {
        f"FOGSIEVE_{name.upper()}": "" if value is None else str(value)
        for name, value in options.items()
    }
    command = [sys.executable, "-P", "-m", "fogsieve_cli", *args]
    return subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log)


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(8)
    process.kill()
    process.wait()


def is_ready(url: str) -> bool:
    try:
        # Unverified, since a certificate names the public host; nothing secret is sent.
        return httpx.get(f"{url}/readyz", verify=False, trust_env=False).is_success
    except httpx.TransportError:
        return False


def _dialable(host: str | None, port: int) -> str:
    return join_address("127.0.0.1" if host in (None, "0.0.0.0") else host or "", port)


class Pair(ExitStack):
    def __init__(
        self,
        data: Path,
        server_options: Mapping[str, Any],
        node_options: Mapping[str, Any],
        server_args: Sequence[str] = (),
        log: IO[bytes] | None = None,
    ) -> None:
        super().__init__()
        token = data / "server" / "local.token"
        address = _dialable(server_options.get("grpc_host"), server_options["grpc_port"])
        server = {"data": data / "server", "invite_file": token, "invite_address": address}
        node = {"data": data / "node", "join_file": token, "join": None, "address": address}
        self._commands = {
            "server": (["server", *server_args], {**server_options, **server}),
            "node": (["fog"], {**node_options, **node}),
        }
        self._log = log
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        scheme = "https" if server_options.get("tls_cert") else "http"
        host = server_options.get("rest_host")
        self.server_url = f"{scheme}://{_dialable(host, server_options['server_port'])}"
        self.fog_url = f"{scheme}://{_dialable(host, node_options['port'])}"

    def __enter__(self) -> Self:
        for name, (args, options) in self._commands.items():
            self._processes[name] = spawn(args, options, self._log)
            self.callback(stop, self._processes[name])
        return self

    def wait_until_ready(self) -> None:
        while not (is_ready(self.server_url) and is_ready(self.fog_url)):
            if ending := self._ending():
                raise UnavailableError(ending)
            time.sleep(0.1)

    def wait_for_exit(self) -> str:
        while not (ending := self._ending()):
            time.sleep(0.2)
        return ending

    def _ending(self) -> str | None:
        ended = (name for name, process in self._processes.items() if process.poll() is not None)
        return next((f"the {name} stopped" for name in ended), None)


@contextmanager
def local_fleet(folder: Path, server_args: Sequence[str] = ()) -> Iterator[Pair]:
    """A quiet, throw-away pair on free loopback ports, whatever the variables say of others."""
    port, server_port, grpc_port = free_ports(3)
    private = dict.fromkeys(
        ("database_url", "rest_host", "grpc_host", "listen_all", "tls_cert", "tls_key")
    )
    server = private | {"server_port": server_port, "grpc_port": grpc_port}
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "services.log"
    with (
        log.open("wb") as output,
        Pair(folder, server, private | {"port": port}, server_args, output) as pair,
    ):
        try:
            pair.wait_until_ready()
        except UnavailableError as error:
            raise UnavailableError(f"{error}:\n{log.read_text(errors='replace')}") from None
        yield pair

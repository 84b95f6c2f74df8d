"""The commands that the small install (deploy/node) cannot run say what to install."""

from importlib.util import find_spec

from fogsieve.errors import UnavailableError

COMMANDS = ("collect", "compare", "demo", "migrate", "restore", "server", "up")


def require_for(command: str | None) -> None:
    # A library of the server alone. Not torch, which a node with a GPU adds to the small install.
    if command in COMMANDS and not find_spec("grpc_health"):
        raise UnavailableError(
            f"`fogsieve {command}` needs the full install, and this one has only the node and the "
            "client; in fogsieve's source folder, run `pip install .`"
        )

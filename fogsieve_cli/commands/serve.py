"""The commands that run services: server, fog and up, and the two that set them up."""

import dataclasses
import inspect
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from fog_service.settings import NodeSettings
from fogsieve.errors import UnavailableError
from fogsieve_cli.output import say, size
from server_service.settings import ServerSettings

Command = Callable[..., None]

SERVER = {field.name: field for field in dataclasses.fields(ServerSettings)}
NODE = {field.name: field for field in dataclasses.fields(NodeSettings)}
# `up` joins its node by itself, and gives each service a folder inside --data.
UP_SETS = {"join", "join_file", "invite_file", "invite_address", "data"}


def option(name: str, meaning: str) -> Any:
    return typer.Option(
        "--" + name.replace("_", "-"), envvar=f"FOGSIEVE_{name.upper()}", help=meaning
    )


def with_options(fields: Iterable[dataclasses.Field[Any]]) -> Callable[[Command], Command]:
    """Turn a command's `**options` into one option for each of the settings."""

    def decorate(command: Command) -> Command:
        *own, _options = inspect.signature(command).parameters.values()
        made = [
            inspect.Parameter(
                field.name,
                inspect.Parameter.KEYWORD_ONLY,
                default=field.default,
                annotation=Annotated[field.type, option(field.name, field.metadata["help"])],
            )
            for field in fields
        ]
        command.__dict__["__signature__"] = inspect.Signature(own + made)
        command.__annotations__ = {each.name: each.annotation for each in own + made}
        return command

    return decorate


def log_as(service: str) -> None:
    logging.basicConfig(format=f"%(asctime)s {service}: %(message)s", datefmt="%F %T")
    for package in ("fogsieve", "fog_service", "server_service"):
        logging.getLogger(package).setLevel(logging.INFO)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")


@with_options(SERVER.values())
def server(**options: Any) -> None:
    """Run the server alone."""
    log_as("server")
    from fog_service.features.backbones import default_cache, export
    from server_service.main import run

    settings = ServerSettings(**options)
    run(settings, lambda backbone: export(backbone, settings.cache or default_cache()))
    # A training run cannot be interrupted, and all that matters is in the database.
    os._exit(0)


@with_options(NODE.values())
def fog(**options: Any) -> None:
    """Run a node alone."""
    log_as("node")
    from fog_service.main import run

    run(NodeSettings(**options))


@with_options(field for name, field in (NODE | SERVER).items() if name not in UP_SETS)
def up(
    data: Annotated[Path, option("data", "The folder for both services.")] = Path("fogsieve-data"),
    **options: Any,
) -> None:
    """Run a server and one joined node, until Ctrl-C."""
    from fogsieve.service.rest import listen
    from fogsieve_cli.local_fleet import Pair

    for port in ("port", "server_port"):  # or an earlier `up` would answer in place of this one
        listen(options["rest_host"], options[port], f"--{port.replace('_', '-')}").close()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server_options = {name: value for name, value in options.items() if name in SERVER}
    node_options = {name: value for name, value in options.items() if name in NODE}
    try:
        with Pair(data, server_options, node_options | {"address": None, "backbone": None}) as pair:
            pair.wait_until_ready()
            print(f"Ready. Node: {pair.fog_url}  Server: {pair.server_url}", file=sys.stderr)
            raise UnavailableError(pair.wait_for_exit())
    except KeyboardInterrupt:
        return


def prepare(
    backbone: Annotated[
        str, typer.Argument(envvar="FOGSIEVE_BACKBONE", help="The CNN to export.")
    ] = "default",
    cache: Annotated[Path | None, option("cache", NODE["cache"].metadata["help"])] = None,
) -> None:
    """Export a backbone ahead of time, so that a node starts with no network and no torch."""
    from fog_service.features.backbones import default_cache, export
    from fogsieve.feature_space import fleet_backbone

    cache = cache or default_cache()
    # "default" has two forms, and which one a node needs is its fleet's to say.
    for name in dict.fromkeys(fleet_backbone(backbone, None, each) for each in ("lean", "paper")):
        before = set(cache.glob("*"))
        model = export(name, cache).onnx
        done = "Already exported" if model.parent in before else "Exported"
        say(f"{done}: {name}, {size(model.stat().st_size)}, in {model.parent}")
    say(f"A node with --cache {cache} now starts without torch or a network.")


def migrate(
    database_url: Annotated[str, option("database_url", "An empty PostgreSQL database.")],
    data: Annotated[Path, option("data", "The stopped server's folder.")] = ServerSettings.data,
) -> None:
    """Copy a server's SQLite store into PostgreSQL, whole."""
    from server_service.store.backup import copy_to_postgres

    copy_to_postgres(data, database_url)
    print("Copied. Start the servers with the same --database-url; nodes need no new token.")

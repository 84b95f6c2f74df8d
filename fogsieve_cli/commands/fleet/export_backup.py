"""The commands that put a model or a store into a file, and a store back."""

from pathlib import Path
from typing import Annotated

import typer

import fogsieve
from fogsieve.errors import InvalidError
from fogsieve.replies import FOG_URL, SERVER_URL
from fogsieve_cli.options import Ca, Fog, Server, Yes, confirm
from fogsieve_cli.output import say, size
from server_service.settings import ServerSettings


def export(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="NAME.safetensors or NAME.onnx.")],
    version: Annotated[
        int | None,
        typer.Option(envvar="FOGSIEVE_EXPORT_VERSION", help="An earlier head, for safetensors."),
    ] = None,
    fog: Fog = FOG_URL,
    server: Server = SERVER_URL,
    ca: Ca = None,
    yes: Yes = False,
) -> None:
    """Save the head as safetensors, or the classifier as ONNX."""
    kind = file.suffix.lower()
    if kind not in (".safetensors", ".onnx"):
        raise InvalidError("name a .safetensors file for the head, or an .onnx file for all of it")
    if kind == ".onnx" and version is not None:
        raise InvalidError("ONNX holds the node's present head; `fogsieve rollback` changes that")
    _confirm_overwrite(file, yes)
    if kind == ".onnx":
        with fogsieve.Client(fog, ca=ca) as client:
            client.export_onnx(file)
    else:
        with fogsieve.Admin(server, ca=ca) as admin:
            admin.export_head(file, version)
    say(f"Wrote {file} ({size(file.stat().st_size)}).")


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write it.")],
    server: Server = SERVER_URL,
    ca: Ca = None,
    yes: Yes = False,
) -> None:
    """Save a running server's whole store."""
    _confirm_overwrite(file, yes)
    with fogsieve.Admin(server, ca=ca) as admin:
        admin.backup(file)
    say(f"Wrote {file} ({size(file.stat().st_size)}). It holds the server's private key.")


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `fogsieve backup`.")],
    data: Annotated[
        Path,
        typer.Option(envvar="FOGSIEVE_DATA", metavar="DIR", help="The stopped server's folder."),
    ] = ServerSettings.data,
    yes: Yes = False,
) -> None:
    """Make a backup the store in a server's folder."""
    from server_service.store import restore as restoring

    folder = restoring.server_folder(data)
    if restoring.has_store(folder):
        confirm(f"{folder} already holds a store. Set it aside and restore {file}?", yes)
    if former := restoring.restore(file, folder):
        say(f"The former store is now in {former}.")
    say(f"Restored into {folder}. Start the server; its nodes resend what came later.")


def _confirm_overwrite(file: Path, yes: bool) -> None:
    if file.is_file():
        confirm(f"{file} exists. Overwrite it?", yes)

"""The options that several commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fogsieve.errors import InvalidError
from fogsieve_cli.output import printable

Fog = Annotated[
    str, typer.Option("--fog", envvar="FOGSIEVE_FOG", metavar="URL", help="The node's REST API.")
]
Server = Annotated[
    str,
    typer.Option(
        "--server", envvar="FOGSIEVE_SERVER", metavar="URL", help="The server's REST API."
    ),
]
Ca = Annotated[
    Path | None,
    typer.Option("--ca", envvar="FOGSIEVE_CA", metavar="FILE", help="A PEM certificate to trust."),
]
Json = Annotated[bool, typer.Option("--json", envvar="FOGSIEVE_JSON", help="Print JSON only.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", envvar="FOGSIEVE_YES", help="Do not ask first.")]


def confirm(question: str, yes: bool) -> None:
    """Ask before destroying something, unless --yes was given."""
    if yes:
        return
    print(printable(question), "[y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InvalidError("nothing was changed; answer y, or pass --yes")

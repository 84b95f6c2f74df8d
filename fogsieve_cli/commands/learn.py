"""The commands that send images to a node."""

from pathlib import Path
from typing import Annotated

import typer

import fogsieve
from fogsieve.client import inputs
from fogsieve.errors import InvalidError
from fogsieve.replies import FOG_URL
from fogsieve_cli.commands.lesson_report import show_lesson
from fogsieve_cli.options import Ca, Fog, Json
from fogsieve_cli.output import (
    emit_json,
    progress,
    warn,
)

Labelled = Annotated[
    list[Path],
    typer.Argument(metavar="PATH...", help="A folder or archive of class folders, or images."),
]
Label = Annotated[
    str | None,
    typer.Option(envvar="FOGSIEVE_LABEL", metavar="NAME", help="One class for all the images."),
]


def learn(
    paths: Labelled,
    label: Label = None,
    wait: Annotated[
        float | None,
        typer.Option(
            envvar="FOGSIEVE_WAIT",
            min=0,
            metavar="SECONDS",
            help="Wait for the new head no longer than this.",
        ),
    ] = None,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Teach images, and wait until the node has the new head."""
    files = list(inputs.labelled(paths, label))
    with (
        fogsieve.Client(fog, ca=ca) as client,
        progress("Uploading", len(files), then="Waiting for the new head") as advance,
    ):
        lesson = client.learn(files, wait=wait, progress=advance)
    if json:
        emit_json(lesson)
    else:
        show_lesson(lesson)
    for warning in lesson["warnings"]:
        warn(warning)
    if lesson["state"] == "refused":
        raise InvalidError(f"the server refused the round: {lesson['reason']}")

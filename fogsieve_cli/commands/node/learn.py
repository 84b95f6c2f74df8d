"""The commands that send images to a node."""

from pathlib import Path
from typing import Annotated

import typer

import fogsieve
from fogsieve.client import inputs
from fogsieve.errors import InvalidError
from fogsieve.replies import FOG_URL
from fogsieve_cli.commands.node.dry_run import show_what_would_be_taught
from fogsieve_cli.commands.node.lesson_report import show_lesson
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
LabelsFile = Annotated[
    Path | None,
    typer.Option(
        "--labels",
        envvar="FOGSIEVE_LABELS",
        metavar="FILE",
        help="A CSV or COCO file that gives the images' classes.",
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        envvar="FOGSIEVE_ENCODING",
        metavar="NAME",
        help="Of an archive's names or a labels file that are not UTF-8, such as cp1252 or gbk.",
    ),
]
Columns = Annotated[
    str | None,
    typer.Option(
        envvar="FOGSIEVE_COLUMNS",
        metavar="ROLE=COLUMN,...",
        help="What a table's columns hold, such as label=kind,left=3,top=4,right=5,bottom=6.",
    ),
]


def learn(
    paths: Labelled,
    label: Label = None,
    labels: LabelsFile = None,
    encoding: Encoding = None,
    columns: Columns = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run",
            envvar="FOGSIEVE_DRY_RUN",
            help="Only show the classes and counts; needs no node.",
        ),
    ] = False,
    sheet: Annotated[
        Path | None,
        typer.Option(
            envvar="FOGSIEVE_SHEET",
            metavar="FILE",
            help="With --dry-run, save a picture of what would be taught, such as crops.jpg.",
        ),
    ] = None,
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
    if sheet and not dry_run:
        raise InvalidError("--sheet shows what would be taught, so give it with --dry-run")
    files = list(
        inputs.labelled(paths, label, labels_file=labels, encoding=encoding, columns=columns)
    )
    if dry_run:
        show_what_would_be_taught(files, encoding, sheet, json)
        return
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
        raise InvalidError(f"not learned: {lesson['reason']}")

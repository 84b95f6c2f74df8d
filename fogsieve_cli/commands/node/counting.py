"""`fogsieve count …`: teaching a counting region, and seeing and undoing its marks."""

import secrets
import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import fogsieve
from fogsieve.errors import InvalidError
from fogsieve.replies import FOG_URL, Mark, MarkedFrame, Upload
from fogsieve_cli import output
from fogsieve_cli.commands.node.cameras import Name, RegionName
from fogsieve_cli.commands.node.learn import Columns, Encoding, LabelsFile
from fogsieve_cli.options import Ca, Fog, Json
from fogsieve_cli.output import emit_json, listing, say, table, warn

REJECTIONS_SHOWN = 10

count = typer.Typer(help="Teach a counting region what to count.", no_args_is_help=True)

FRAME_HELP = "An id from `camera picture`, `count frames` or `inbox`, or event-ID."
Frame = Annotated[str, typer.Argument(metavar="FRAME", help=FRAME_HELP)]


@count.command()
def learn(
    name: Name,
    region: RegionName,
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="A COCO, YOLO or CSV export of whole frames."),
    ],
    labels: LabelsFile = None,
    encoding: Encoding = None,
    columns: Columns = None,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Teach a counting region from an export with boxes, and wait until it is learned."""
    with fogsieve.Client(fog, ca=ca) as client:
        upload = client.mark_export(
            name, region, paths, labels=labels, encoding=encoding, columns=columns
        )
        for each in upload["rejected"][:REJECTIONS_SHOWN]:
            warn(f"{each['name']}: {each['reason']}")
        if upload["rejected"] and not upload["accepted"] + upload["duplicate"]:
            raise InvalidError("nothing was taught")
        _finish(
            client, upload, json, f"{_things(upload)} marked, {len(upload['rejected'])} rejected"
        )


@count.command()
def mark(
    name: Name,
    region: RegionName,
    things: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[CLASS=LEFT,TOP,RIGHT,BOTTOM]...",
            help="Every thing in the region, with its box in fractions of the whole frame.",
        ),
    ] = None,
    empty: Annotated[bool, typer.Option("--empty", help="There are no things in it.")] = False,
    frame: Annotated[str | None, typer.Option(metavar="ID", help=FRAME_HELP)] = None,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Mark all the things in one frame, by default the latest, and wait until it is learned."""
    if bool(things) == empty:
        raise InvalidError("give the things, such as bee=0.1,0.2,0.15,0.3, or else --empty")
    with fogsieve.Client(fog, ca=ca) as client:
        marks = list(map(_parsed, things or ()))
        lesson = client.mark_things(name, region, marks, round=secrets.token_hex(8), frame=frame)
        undo = shlex.join(["fogsieve", "count", "undo", "--", name, region, lesson["frame"]])
        _finish(client, lesson, json, f"{_things(lesson)} marked. To undo it: {undo}")


@count.command()
def frames(
    name: Name, region: RegionName, fog: Fog = FOG_URL, ca: Ca = None, json: Json = False
) -> None:
    """List a region's marked frames, the newest first."""
    with fogsieve.Client(fog, ca=ca) as client:
        rows = client.marked_frames(name, region)
    if json:
        emit_json(rows)
    elif rows:
        table(
            ["frame", "things", "picture"],
            ([row["frame"], _tally(row), "kept" if row["kept"] else "not kept"] for row in rows),
        )
    else:
        say("No frames are marked. Mark some on the node's page, or with `fogsieve count learn`.")


@count.command()
def show(
    name: Name,
    region: RegionName,
    frame: Frame,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Save its JPEG too.")
    ] = None,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Show a frame's marks, or those that the node proposes, as `count mark` takes them."""
    with fogsieve.Client(fog, ca=ca) as client:
        row = client.frame_things(name, region, frame)
        if save:
            save.write_bytes(client.frame_picture(name, region, frame))
    if json:
        emit_json(row)
        return
    say(f"{'Marked' if row['marked'] else 'Proposed'}: {_tally(row)}")
    for thing in row["things"]:
        box = ",".join(f"{edge:g}" for edge in thing["box"])
        say(shlex.quote(f"{thing['label'] or ''}={box}"))


@count.command()
def undo(
    name: Name,
    region: RegionName,
    frame: Frame,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Take a marked frame back, and its things out of their classes."""
    with fogsieve.Client(fog, ca=ca) as client:
        upload = client.unmark_frame(name, region, frame, round=secrets.token_hex(8))
        _finish(client, upload, json, f"the frame and its {_things(upload)} are taken back")


def _finish(client: "fogsieve.Client", upload: Upload, json: bool, news: str) -> None:
    closing = client.close_round(round=upload["round"])
    if json:
        emit_json({**upload, **closing})
    else:
        reason = f" ({closing['reason']})" if closing["reason"] else ""
        say(f"{closing['state'].capitalize()}{reason}: {news}")
    for warning in closing["warnings"]:
        warn(warning)
    if closing["state"] == "refused":
        raise InvalidError("the server refused the things' pictures")


def _parsed(text: str) -> Mark:
    label, _, box = text.rpartition("=")
    try:
        return {"label": label, "box": [float(edge) for edge in box.split(",")]}
    except ValueError:
        raise InvalidError(f"{text!r} is not a thing, such as bee=0.1,0.2,0.15,0.3") from None


def _things(upload: Upload) -> str:
    return output.count(upload["accepted"] + upload["duplicate"], "thing")


def _tally(row: MarkedFrame) -> str:
    tally = Counter(thing["label"] or "unknown" for thing in row["things"])
    return listing([f"{number} {name}" for name, number in tally.items()], most=8) or "nothing"

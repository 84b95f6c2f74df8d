"""`fogsieve events`, `fogsieve history` and `fogsieve event …`."""

import csv
import io
import re
import secrets
import sys
import time
from collections.abc import Iterable
from datetime import datetime
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fogsieve
from fogsieve.errors import InvalidError
from fogsieve.replies import FOG_URL, Event, Timeline
from fogsieve_cli.commands.node.cameras import finish_lesson
from fogsieve_cli.options import Ca, Fog, Json
from fogsieve_cli.output import duration, emit_json, say, state, table, when

if TYPE_CHECKING:  # the client is slow to import
    from fogsieve.client.events import EventFilters

RECENT_EVENTS = 100
TIMES = "As 2027-01-08T06:30, in Unix seconds, or so long ago: 30m, 12h, 7d."
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
CSV_COLUMNS = "id,time,camera,region,label,previous,confidence,unknown,online,head,counts,unnamed"
# Where a cell could begin with a formula's sign. In many countries a semicolon begins a cell.
FORMULA = re.compile('(^|;)(?=[ "]*[-=+@－＝＋＠])')

event = typer.Typer(help="See one event's picture, or correct it.", no_args_is_help=True)

Id = Annotated[int, typer.Argument(min=0, metavar="ID", help="As `fogsieve events` shows it.")]
Camera = Annotated[
    str | None,
    typer.Option(envvar="FOGSIEVE_ONLY_CAMERA", metavar="NAME", help="Only this camera."),
]
Region = Annotated[
    str | None,
    typer.Option(envvar="FOGSIEVE_ONLY_REGION", metavar="NAME", help="Only regions of this name."),
]
Since = Annotated[str | None, typer.Option(envvar="FOGSIEVE_SINCE", metavar="TIME", help=TIMES)]
Until = Annotated[str | None, typer.Option(envvar="FOGSIEVE_UNTIL", metavar="TIME", help=TIMES)]


def events(
    after: Annotated[
        int | None,
        typer.Option(envvar="FOGSIEVE_AFTER", min=0, metavar="ID", help="After this id."),
    ] = None,
    last: Annotated[
        int | None,
        typer.Option(envvar="FOGSIEVE_LAST", min=1, metavar="N", help="Only the last N."),
    ] = None,
    camera: Camera = None,
    region: Region = None,
    label: Annotated[
        str | None,
        typer.Option(
            "--label",
            "--class",
            envvar="FOGSIEVE_ONLY_LABEL",
            metavar="NAME",
            help="Only this class.",
        ),
    ] = None,
    since: Since = None,
    until: Until = None,
    follow: Annotated[
        bool,
        typer.Option(
            "--follow", "-f", envvar="FOGSIEVE_FOLLOW", help="Go on with new events, one a line."
        ),
    ] = False,
    as_csv: Annotated[
        bool, typer.Option("--csv", envvar="FOGSIEVE_CSV", help="Print CSV only.")
    ] = False,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Show the regions' changes of state: the last 100, or with --after, a time or --csv, all."""
    if follow and (until or last):
        raise InvalidError("--follow has no end, so it takes no --until or --last")
    if after is None and not (last or since or until or as_csv):
        last = RECENT_EVENTS
    with fogsieve.Client(fog, ca=ca) as client:
        only: EventFilters = {
            "camera": camera,
            "region": region,
            "label": label,
            "since": _time(since),
            "until": _time(until),
        }
        found: Iterable[Event]
        if follow:
            found = client.follow_events(0 if since and after is None else after, **only)
        else:
            found = client.events(after or 0, last=last, **only)
        if as_csv:
            _write_csv(found)
        elif follow:
            for each in found:
                emit_json(each) if json else say("  ".join(_row(each)))
        elif json:
            emit_json(found)
        elif found:
            table([">id", "time", "camera", "region", "state", "was"], map(_row, found))
        else:
            say("No events.")


def history(
    camera: Camera = None,
    region: Region = None,
    since: Since = "24h",
    until: Until = None,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Show how long each region was in each state."""
    with fogsieve.Client(fog, ca=ca) as client:
        reply = client.history(camera=camera, region=region, since=_time(since), until=_time(until))
    if json:
        emit_json(reply)
    elif reply["regions"]:
        say(f"From {when(reply['since'])} until {when(reply['until'])}:")
        period = reply["until"] - reply["since"]
        rows = (row for timeline in reply["regions"] for row in _times(timeline, period))
        table(["camera", "region", "state", ">time", ""], rows)
    else:
        say("No regions.")


@event.command()
def picture(
    id: Id,
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The JPEG file to write.")],
    fog: Fog = FOG_URL,
    ca: Ca = None,
) -> None:
    """Save the picture of the region at an event."""
    with fogsieve.Client(fog, ca=ca) as client:
        file.write_bytes(client.event_picture(id))
    say("Saved.")


@event.command()
def label(
    id: Id,
    label: Annotated[str, typer.Argument(metavar="CLASS", help="What the region really showed.")],
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Teach an event's picture to its region, and wait until it is learned."""
    with fogsieve.Client(fog, ca=ca) as client:
        lesson = client.label_event(id, label, round=secrets.token_hex(8))
        finish_lesson(client, lesson, f"the event's picture shows {label}", json)


def _time(text: str | None) -> float | None:
    """A date without a zone is in this machine's."""
    if text is None:
        return None
    if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd]?)", text):
        number, unit = float(match[1]), match[2]
        if unit or number > 10**8:  # else it is a year, or a date with no dashes
            return time.time() - number * UNIT_SECONDS[unit] if unit else number
    try:
        return 0 if text == "0" else datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise InvalidError(
            f"{text!r} is not a time, such as 2027-01-08, 2027-01-08T06:30, or 12h for 12 hours ago"
        ) from None


def _row(event: Event) -> list[str]:
    where = event["camera"], event["region"]
    shown = state(event) if event["online"] else "offline"
    return [str(event["id"]), when(event["time"]), *where, shown, event["previous"] or "-"]


def _times(timeline: Timeline, period: float) -> Iterable[list[str]]:
    where, watched = (timeline["camera"], timeline["region"]), timeline["seconds"]
    for each in timeline["states"]:
        share = f"{each['seconds'] / watched:.0%}" if watched else ""
        yield [*where, each["label"] or "(unknown)", duration(each["seconds"]), share]
    for line in timeline["counts"]:
        figures = f"{line['mean']:.1f} on average, {line['most']:,} at most"
        yield [*where, line["label"] or "(unknown things)", "", figures]
    if period - watched >= 1:
        yield [*where, "(not watched)", duration(period - watched), ""]


def _write_csv(events: Iterable[Event]) -> None:
    """In UTF-8 whatever the terminal's encoding."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Excel garbles such names in a file with no byte-order mark. Programs do better without.
        needs_mark = sys.stdout.seekable() and not _is_ascii(events)
        encoding = "utf-8-sig" if needs_mark else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, newline="", line_buffering=True)
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns := CSV_COLUMNS.split(","))
    for event in events:
        local = datetime.fromtimestamp(event["time"]).astimezone()
        cells = {
            **event,
            "time": local.isoformat(timespec="milliseconds"),
            "counts": dumps(event["counts"], ensure_ascii=False) if event.get("counts") else None,
        }
        writer.writerow(_inert(cells.get(column)) for column in columns)


def _is_ascii(events: Iterable[Event]) -> bool:
    """Nobody can tell that of a live stream."""
    return isinstance(events, list) and dumps(events, ensure_ascii=False).isascii()


def _inert(cell: object) -> object:
    """A spreadsheet would run a name such as `=1+1`, and takes `'=1+1` as text."""
    return FORMULA.sub(r"\1'", cell) if isinstance(cell, str) else cell

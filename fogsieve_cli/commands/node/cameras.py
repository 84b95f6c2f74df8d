"""`fogsieve camera …`."""

import secrets
import shlex
from pathlib import Path
from typing import Annotated

import typer

import fogsieve
from fogsieve.addresses import is_loopback
from fogsieve.errors import InvalidError, UnavailableError
from fogsieve.replies import FOG_URL, CameraRow, RegionLesson
from fogsieve_cli.options import Ca, Fog, Json
from fogsieve_cli.output import emit_json, listing, say, state, table, warn, when

ADVICE = {
    "moved": "put it back, redraw its regions, or run `fogsieve camera confirm` if they are right",
    "frozen": "its snapshot has been the same for ten minutes; restart it",
    "covered": "its lens shows nothing; clear it, or teach its regions what this picture means",
    "silent": "it has posted nothing for longer than its longest silence",
}

camera = typer.Typer(help="Add cameras, and mark what to watch in them.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="CAMERA", help="The camera's name.")]
RegionName = Annotated[str, typer.Argument(metavar="REGION", help="The region's name.")]


@camera.command()
def add(
    name: Name,
    source: Annotated[
        str | None,
        typer.Argument(
            envvar="FOGSIEVE_SOURCE",
            metavar="[SOURCE]",
            help="An rtsp(s):// or http(s):// URL, or /dev/video0. None for a camera that posts.",
        ),
    ] = None,
    posts: Annotated[
        bool, typer.Option("--posts", help="Forget its source, and have it post from now on.")
    ] = False,
    longest_silence: Annotated[
        float | None,
        typer.Option(min=0, metavar="SECONDS", help="Call it silent after so long; 0 for never."),
    ] = None,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Add a camera, or change its source."""
    with fogsieve.Client(fog, ca=ca) as client:
        silence = ... if longest_silence is None else longest_silence or None
        row = client.set_camera(name, None if posts else source or ..., longest_silence=silence)
    if json:
        emit_json(row)
    if row["error"]:
        raise UnavailableError(
            f"{row['error']}\nThe node keeps trying. Add the camera again to correct it."
        )
    if json:
        return
    if row["post_path"]:
        _explain_posting(client.url, row["post_path"])
    else:
        say(f"{row['name']} is online." if row["online"] else "Connected; waiting for a key frame.")
    say(f"See its picture and draw regions at {client.url}/")


@camera.command()
def region(
    name: Name,
    region: RegionName,
    box: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[LEFT TOP RIGHT BOTTOM]", help="Fractions of the frame, from its top left."
        ),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class",
            envvar="FOGSIEVE_CLASS",
            metavar="NAME",
            help="A class that can appear here; repeat it.",
        ),
    ] = None,
    any_class: Annotated[
        bool, typer.Option("--any-class", envvar="FOGSIEVE_ANY_CLASS", help="Drop its list.")
    ] = False,
    hold: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="How long a change must last.")
    ] = None,
    default_hold: Annotated[bool, typer.Option("--default-hold", help="Drop its hold.")] = False,
    count: Annotated[
        bool | None, typer.Option("--count/--no-count", help="Count things in it.")
    ] = None,
    rename: Annotated[str | None, typer.Option(metavar="NAME", help="Its new name.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the region.")] = False,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Add, change or remove one region."""
    try:
        edges = [float(edge) for edge in " ".join(box or ()).replace(",", " ").split()] or None
    except ValueError:
        raise InvalidError(
            "a box is four fractions of the frame, such as 0.1 0.2 0.5 0.9"
        ) from None
    with fogsieve.Client(fog, ca=ca) as client:
        if remove:
            row = client.remove_region(name, region)
        else:
            listed = [] if any_class else classes or None
            held = None if default_hold else ... if hold is None else hold
            row = client.set_region(
                name, region, edges, listed, hold=held, count=count, rename=rename
            )
    if json:
        emit_json(row)
    else:
        _show_cameras([row], client.url)


@camera.command()
def confirm(name: Name, fog: Fog = FOG_URL, ca: Ca = None) -> None:
    """Say that a camera which has moved has its regions in the right places."""
    with fogsieve.Client(fog, ca=ca) as client:
        _show_cameras([client.confirm_regions(name)], client.url)


@camera.command("list")
def list_cameras(fog: Fog = FOG_URL, ca: Ca = None, json: Json = False) -> None:
    """Show each region's state, and where events go."""
    with fogsieve.Client(fog, ca=ca) as client:
        rows, outlets = client.cameras(), client.outlets()
    if json:
        emit_json(rows)
        return
    _show_cameras(rows, client.url)
    for outlet in outlets:
        problem = f" ({outlet['waiting']:,} wait: {outlet['error']})" if outlet["error"] else ""
        say(f"Events go to {outlet['address']}{problem}")


@camera.command()
def remove(name: Name, fog: Fog = FOG_URL, ca: Ca = None) -> None:
    """Forget a camera and its regions. Its events stay."""
    with fogsieve.Client(fog, ca=ca) as client:
        client.remove_camera(name)
    say(f"Removed {name}.")


@camera.command()
def teach(
    name: Name,
    region: RegionName,
    label: Annotated[str, typer.Argument(metavar="CLASS", help="What the region shows now.")],
    frame: Annotated[
        str | None, typer.Option(metavar="ID", help="The frame that `camera picture` saved.")
    ] = None,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Teach what a region shows now, and wait until it is learned."""
    with fogsieve.Client(fog, ca=ca) as client:
        upload = client.teach_region(name, region, label, round=secrets.token_hex(8), frame=frame)
        finish_lesson(client, upload, f"{region} shows {label}", json)


def finish_lesson(client: "fogsieve.Client", upload: RegionLesson, taught: str, json: bool) -> None:
    """Wait until a region's lesson is learned, and say how that went."""
    closing = client.close_round(round=upload["round"])
    if json:
        emit_json({**upload, **closing})
    else:
        say(f"{closing['state'].capitalize()}: {closing['reason'] or taught}.")
        if (picture := upload.get("picture")) and upload["accepted"]:  # a site may upgrade later
            verb = ["relabel", "--", upload["previous"]] if upload["previous"] else ["remove"]
            say(f"To undo it: {shlex.join(['fogsieve', 'pictures', *verb, picture])}")
    for warning in closing["warnings"]:
        warn(warning)
    if closing["state"] == "refused":
        raise InvalidError("the server refused the picture")


@camera.command()
def picture(
    name: Name,
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The JPEG file to write.")],
    region: Annotated[
        str | None, typer.Option(envvar="FOGSIEVE_REGION", metavar="NAME", help="Only this region.")
    ] = None,
    fog: Fog = FOG_URL,
    ca: Ca = None,
) -> None:
    """Save the last frame that the node looked at."""
    with fogsieve.Client(fog, ca=ca) as client:
        frame, data = client.camera_frame(name, region)
    file.write_bytes(data)
    say(f"Saved. To teach this very frame, give `camera teach` the option --frame {frame}")


@camera.command()
def post(
    name: Name,
    file: Annotated[Path, typer.Argument(dir_okay=False, help="A picture.")],
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Post one frame, as a triggered camera would."""
    with fogsieve.Client(fog, ca=ca) as client:
        answers = client.post_frame(name, file)
    if json:
        emit_json(answers)
    else:
        table(["region", "state"], ([k, state(v)] for k, v in answers["regions"].items()))


def _explain_posting(url: str, path: str) -> None:
    from httpx import URL

    say(f"Have the camera post its pictures to {url}{path}")
    if is_loopback(URL(url).host):
        say(
            "The camera needs this machine's address on your network in that URL, and the node must"
        )
        say("listen there: start it with --rest-host 0.0.0.0, and with FOGSIEVE_API_KEY set.")


def _show_cameras(cameras: list[CameraRow], url: str) -> None:
    if not cameras:
        say("No cameras. Add one with `fogsieve camera add NAME SOURCE`.")
        return
    table(
        ["camera", "region", "state", "since", "box", "classes", "lessons"],
        (
            [
                row["name"],
                name,
                "offline" if row["error"] else state(each),
                when(each["since"]) if each["since"] else "",
                " ".join(f"{edge:g}" for edge in each["box"]),
                "any" if each["classes"] is None else listing(each["classes"], most=5),
                listing([f"{n} {label}" for label, n in each.get("lessons", {}).items()], most=5),
            ]
            for row in cameras
            for name, each in row["regions"].items()
        ),
    )
    for row in cameras:
        if problem := row.get("problem"):  # a site may upgrade later
            warn(f"{row['name']} is {problem}: {ADVICE[problem]}")
        for name, each in row["regions"].items():
            if waiting := each.get("waiting"):
                say(f"{row['name']}/{name} counts nothing yet: {waiting}.")
        if row["error"]:
            say(f"{row['name']} is offline: {row['error']}")
        elif row["post_path"]:
            say(f"{row['name']} posts to {url}{row['post_path']}")
    if cameras[0]["overloaded"]:
        warn("the node is overloaded, and looks at its cameras less often")

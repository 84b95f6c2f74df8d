"""`fogsieve inbox …` and `fogsieve pictures …`: pictures that wait for a label, or have one."""

import secrets
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import fogsieve
from fogsieve.client import inputs
from fogsieve.errors import InvalidError
from fogsieve.replies import FOG_URL, InboxItem, Upload
from fogsieve_cli.options import Ca, Fog, Json, Yes, confirm
from fogsieve_cli.output import count, emit_json, progress, rejections, say, table, warn

inbox = typer.Typer()
pictures = typer.Typer(help="See, relabel or remove taught pictures.", no_args_is_help=True)

Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="As they are listed.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="As it is listed.")]
Class = Annotated[str, typer.Argument(metavar="CLASS", help="A class's name, new or known.")]
File = Annotated[Path, typer.Argument(metavar="FILE", help="Where to write the JPEG.")]
Limit = Annotated[int, typer.Option(min=1, envvar="FOGSIEVE_LIMIT", help="How many to list.")]


@inbox.callback(invoke_without_command=True)
def show_inbox(
    context: typer.Context,
    limit: Limit = 20,
    sample: Annotated[
        bool,
        typer.Option(
            "--sample",
            envvar="FOGSIEVE_SAMPLE",
            help="Only those drawn at random, to measure accuracy.",
        ),
    ] = False,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Show the pictures that are most worth labelling, add more, or label them."""
    if command := context.invoked_subcommand:
        sources = map(context.get_parameter_source, context.params)
        if any(source and source.name == "COMMANDLINE" for source in sources):
            raise InvalidError(f"put the options after `fogsieve inbox {command}`")
        return
    with fogsieve.Client(fog, ca=ca) as client:
        offer = client.inbox(limit, sample=sample)
    if json:
        emit_json(offer)
    elif offer["waiting"]:
        table(["id", "picture", "guess", ">confidence", ""], map(_item_row, offer["items"]))
        say(f"{offer['waiting']:,} waiting. Label them at {client.url}/")
    else:
        say("The inbox is empty. Add a camera, or pictures with `fogsieve inbox add PATH`.")


@inbox.command()
def add(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Pictures, folders, archives or videos.")
    ],
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Add unlabelled pictures, to be asked about the few that matter."""
    files = list(inputs.unlabelled(paths))
    with fogsieve.Client(fog, ca=ca) as client, progress("Adding", len(files)) as advance:
        reply = client.add_to_inbox(files, progress=advance)
    if json:
        emit_json(reply)
        return
    repeats = f", and passed over {reply['duplicate']:,} seen before" if reply["duplicate"] else ""
    say(f"Added {count(reply['accepted'], 'picture')}{repeats}.")
    rejections(reply["rejected"])
    say(f"Label them at {client.url}/")


@inbox.command()
def label(name: Class, ids: Ids, fog: Fog = FOG_URL, ca: Ca = None, json: Json = False) -> None:
    """Label waiting pictures, and wait until the node has learned them."""
    with fogsieve.Client(fog, ca=ca) as client:
        given = dict.fromkeys(ids, name)
        _learn(client, lambda round: client.label_inbox(given, round=round), "Labelled", json)


@inbox.command()
def dismiss(ids: Ids, fog: Fog = FOG_URL, ca: Ca = None, json: Json = False) -> None:
    """Drop waiting pictures that are not worth a label."""
    with fogsieve.Client(fog, ca=ca) as client:
        reply = client.label_inbox(dict.fromkeys(ids))
    if json:
        emit_json(reply)
    else:
        say(f"Dismissed {count(len(set(ids)) - len(reply['rejected']), 'picture')}.")
        rejections(reply["rejected"])


@inbox.command()
def undo(ids: Ids, fog: Fog = FOG_URL, ca: Ca = None, json: Json = False) -> None:
    """Have labelled or dismissed pictures wait again."""
    with fogsieve.Client(fog, ca=ca) as client:
        reply = client.undo_inbox(ids)
        if not reply["accepted"]:
            raise InvalidError(reply["rejected"][0]["reason"])
        client.close_round()
    if json:
        emit_json(reply)
    else:
        say(f"Put {count(reply['accepted'], 'picture')} back.")
        rejections(reply["rejected"])


@inbox.command("save")
def save_waiting(id: Id, file: File, fog: Fog = FOG_URL, ca: Ca = None) -> None:
    """Save a waiting picture's small copy."""
    with fogsieve.Client(fog, ca=ca) as client:
        file.write_bytes(client.inbox_picture(id))


@pictures.command("list")
def list_pictures(
    name: Annotated[
        str | None, typer.Argument(metavar="[CLASS]", help="Without one, the classes are listed.")
    ] = None,
    limit: Limit = 100,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """List a class's pictures on this node, newest first."""
    with fogsieve.Client(fog, ca=ca) as client:
        rows = list(islice(client.pictures(name), limit)) if name else client.taught()
    if json:
        emit_json(rows)
    elif rows:
        header = ["id", "picture", "class"] if name else ["class", ">taught here", ">in the model"]
        table(header, (list(row.values()) for row in rows))
    elif name:
        say(f"This node has no pictures of {name!r}. `fogsieve pictures list` shows the classes.")
        say("A site keeps only the pictures that it was taught, and only with --keep-pictures on.")
    else:
        say("Nothing has been taught yet.")


@pictures.command("save")
def save_taught(id: Id, file: File, fog: Fog = FOG_URL, ca: Ca = None) -> None:
    """Save a taught picture's small copy."""
    with fogsieve.Client(fog, ca=ca) as client:
        file.write_bytes(client.picture(id))


@pictures.command()
def relabel(name: Class, ids: Ids, fog: Fog = FOG_URL, ca: Ca = None, json: Json = False) -> None:
    """Move taught pictures to another class."""
    with fogsieve.Client(fog, ca=ca) as client:
        given = dict.fromkeys(ids, name)
        _learn(client, lambda round: client.relabel(given, round=round), "Moved", json)


@pictures.command()
def remove(
    ids: Ids, yes: Yes = False, fog: Fog = FOG_URL, ca: Ca = None, json: Json = False
) -> None:
    """Unlearn taught pictures, and delete their copies."""
    confirm(f"Remove {count(len(set(ids)), 'picture')}?", yes)
    with fogsieve.Client(fog, ca=ca) as client:
        _learn(
            client, lambda round: client.relabel(dict.fromkeys(ids), round=round), "Removed", json
        )


def _learn(
    client: "fogsieve.Client", change: Callable[[str], Upload], done: str, json: bool
) -> None:
    """Make the change in a round of its own, and wait for the model that follows from it."""
    reply = change(secrets.token_hex(8))
    closing = client.close_round(round=reply["round"])
    if json:
        emit_json({**reply, **closing})
    else:
        say(f"{done} {count(reply['accepted'], 'picture')}.")
        rejections(reply["rejected"])
        if closing["state"] != "learned":
            say(f"The round is {closing['state']}: {closing['reason'] or 'no new model yet'}.")
    for warning in closing["warnings"]:
        warn(warning)
    if closing["state"] == "refused":
        raise InvalidError(f"not learned: {closing['reason']}")


def _item_row(item: InboxItem) -> list[str]:
    notes = ["unlike any class"] * item["unknown"] + ["drawn at random"] * item["sampled"]
    notes += [f"{len(item['alike'])} more like it"] * bool(item["alike"])
    notes += ["mark its things"] * item.get("count", False)  # a site may upgrade later
    confidence = "-" if item["confidence"] is None else f"{item['confidence']:.1%}"
    return [item["id"], item["name"], item["guess"] or "-", confidence, ", ".join(notes)]

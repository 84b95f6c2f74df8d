"""`fogsieve backbone`: show the fleet's backbone, or move it to another."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import fogsieve
from fogsieve import labels
from fogsieve.errors import ConflictError, InvalidError
from fogsieve.replies import SERVER_URL, BackboneStatus, MovePlan, SitePlan, SiteProgress
from fogsieve_cli.options import Ca, Json, Server, Yes, confirm
from fogsieve_cli.output import count, emit_json, listing, printable, say, size, table, warn


def backbone(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME]", help="fast, default, accurate, a model, or a folder on the server."
        ),
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NODE",
            envvar="FOGSIEVE_WITHOUT",
            help="Switch without waiting for this node. Repeat it for more.",
        ),
    ] = None,
    accept_loss: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NODE",
            envvar="FOGSIEVE_ACCEPT_LOSS",
            help="Do without the pictures that this node no longer has.",
        ),
    ] = None,
    cancel: Annotated[
        bool,
        typer.Option("--cancel", envvar="FOGSIEVE_CANCEL", help="End the move that is under way."),
    ] = False,
    remove_old: Annotated[
        bool,
        typer.Option(
            "--remove-old",
            envvar="FOGSIEVE_REMOVE_OLD",
            help="Remove the vectors of earlier backbones.",
        ),
    ] = False,
    server: Server = SERVER_URL,
    ca: Ca = None,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """Move the fleet to another backbone, or show how it stands."""
    if bool(name) + cancel + remove_old > 1:
        raise InvalidError("give a backbone's name, --cancel or --remove-old, one at a time")
    with fogsieve.Admin(server, ca=ca) as admin:
        if name:
            _move(admin, name, without or [], accept_loss or [], yes, quiet=json)
        elif cancel:
            admin.cancel_backbone_change()
        elif remove_old and (kept := admin.backbone()["kept"]):
            confirm(
                f"Remove the vectors of {listing(kept)}? Moving back then needs the nodes' copies.",
                yes,
            )
            admin.remove_old_vectors()
            if not json:
                say("Removed.")
                return
        state = admin.backbone()
    if json:
        emit_json(state)
    else:
        _show_state(state)


def _move(
    admin: "fogsieve.Admin",
    name: str,
    without: list[str],
    accept_loss: list[str],
    yes: bool,
    quiet: bool,
) -> None:
    name = str(Path(name).resolve()) if Path(name, "config.json").is_file() else name
    print("The server is preparing the backbone, and asking the sites.", file=sys.stderr)
    plan = admin.plan_backbone(name)
    if plan["same"]:
        if moving_to := admin.backbone()["moving_to"]:
            raise ConflictError(
                f"the fleet is moving to {moving_to}; --cancel keeps {plan['current']}"
            )
        return
    if not quiet:
        _show_plan(plan, set(map(labels.key, without)))
    excused = set(map(labels.key, without + accept_loss))
    if losing := [
        s["name"] for s in plan["sites"] if s["lacking"] and labels.key(s["name"]) not in excused
    ]:
        raise ConflictError(
            f"nothing was changed: the new model would lack pictures of {listing(losing)}. Start"
            " each with --keep-pictures on and give it the files with `fogsieve inbox add` (teach"
            " boxes again), or give --accept-loss NODE"
        )
    confirm(f"Move the fleet to {plan['backbone']}?", yes)
    said: dict[str, str] = {}

    def show_progress(state: BackboneStatus) -> None:
        for site in state["sites"]:
            if said.get(site["name"]) != (line := _describe(site)):
                said[site["name"]] = line
                print(printable(f"{site['name']}: {line}"), file=sys.stderr, flush=True)

    try:
        admin.change_backbone(
            name, without=without, accept_loss=accept_loss, progress=show_progress
        )
    except KeyboardInterrupt:
        warn("the move goes on; `fogsieve backbone` shows it, and --cancel ends it")
        raise


def _show_plan(plan: MovePlan, left_out: set[str]) -> None:
    say(f"From {plan['current']} to {plan['backbone']} ({size(plan['size'])}):")
    table(
        ["site", ">pictures", ">download", ">to compute", "no longer has"],
        map(_plan_row, plan["sites"]),
    )
    say("The present model keeps answering, and can be taught, until the new one is ready.")
    taught = {name for site in plan["sites"] for name in site["classes"]}
    waited_for = (site for site in plan["sites"] if labels.key(site["name"]) not in left_out)
    if lost := sorted(taught.difference(*(site["classes"] for site in waited_for))):
        say(f"Until the sites left out catch up, the new one lacks {listing(lost, most=30)}.")


def _plan_row(site: SitePlan) -> list[object]:
    if site["lacking"] is None:
        waits = "; the move waits for it, unless you give --without" if site["pictures"] else ""
        return [
            site["name"],
            site["pictures"],
            "?",
            "?",
            f"unknown while it is offline or needs upgrading{waits}",
        ]
    lacking = [f"{name} ({number:,})" for name, number in sorted(site["lacking"].items())]
    return [
        site["name"],
        site["pictures"],
        size(site["download"] or 0),
        site["work"],
        listing(lacking, most=30) or "-",
    ]


def _describe(site: SiteProgress) -> str:
    parts = [f"{site['done']:,} of {count(site['pictures'], 'picture')}"]
    if site["lacking"]:
        parts.append(f"{site['lacking']:,} of them without a copy")
    if site["downloaded"] is not None:
        parts.append(f"{site['downloaded']}% of the backbone downloaded")
    if not site["online"]:
        parts.append("offline, and waited for" if site["waited_for"] else "offline")
    return ", ".join(filter(None, [*parts, site["error"]]))


def _show_state(state: BackboneStatus) -> None:
    moving = f", and is moving to {state['moving_to']}" if state["moving_to"] else ""
    say(f"The fleet uses {state['backbone']}{moving}.")
    table(["", ""], ([site["name"], _describe(site)] for site in state["sites"]))
    if state["obstacle"]:
        say(f"The move waits: {state['obstacle']}.")
    if state["kept"]:
        say(f"The vectors of {listing(state['kept'])} are kept, until --remove-old.")

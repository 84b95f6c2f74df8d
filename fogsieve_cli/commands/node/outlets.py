"""`fogsieve outlets …`."""

from typing import Annotated

import typer

import fogsieve
from fogsieve.replies import FOG_URL
from fogsieve_cli.options import Ca, Fog, Json
from fogsieve_cli.output import count, emit_json, say, table, warn, when

outlets = typer.Typer(
    help="See where events go, and send refused ones again.", no_args_is_help=True
)

Outlet = Annotated[str, typer.Argument(metavar="OUTLET", help="mqtt or webhook.")]
Which = Annotated[int | None, typer.Argument(metavar="[ID]", help="One event, and not all.")]


@outlets.command("list")
def list_outlets(fog: Fog = FOG_URL, ca: Ca = None, json: Json = False) -> None:
    """Show each outlet, and the last events that it has set aside."""
    with fogsieve.Client(fog, ca=ca) as client:
        rows = client.outlets()
        # A site may upgrade later.
        refused = {r["name"]: client.set_aside(r["name"]) for r in rows if r.get("set_aside")}
    if json:
        emit_json([{**row, "refused": refused.get(row["name"], [])} for row in rows])
        return
    if not rows:
        say("No outlets. Start the node with --mqtt or --webhook.")
        return
    table(
        ["outlet", "address", ">waiting", ">set aside", ""],
        (
            [r["name"], r["address"], r["waiting"], r.get("set_aside", 0), r["error"] or ""]
            for r in rows
        ),
    )
    for row in rows:
        for warning in row.get("warnings", ()):
            warn(warning)
    for name, some in refused.items():
        say()
        events = ((each["event"], each["reason"]) for each in some)
        table(
            [">id", "time", "camera", "region", "set aside because"],
            ([str(e["id"]), when(e["time"]), e["camera"], e["region"], why] for e, why in events),
        )
        say(f"Run `fogsieve outlets resend {name}`, or `fogsieve outlets dismiss {name}`.")


@outlets.command()
def resend(outlet: Outlet, event: Which = None, fog: Fog = FOG_URL, ca: Ca = None) -> None:
    """Send the events that were set aside again."""
    with fogsieve.Client(fog, ca=ca) as client:
        say(f"Sending {count(client.resend_events(outlet, event), 'event')} again.")


@outlets.command()
def dismiss(outlet: Outlet, event: Which = None, fog: Fog = FOG_URL, ca: Ca = None) -> None:
    """Give up the events that were set aside. They stay in the history."""
    with fogsieve.Client(fog, ca=ca) as client:
        say(f"Dismissed {count(client.dismiss_events(outlet, event), 'event')}.")

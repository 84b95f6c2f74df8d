"""`fogsieve messages …`."""

import re
from typing import Annotated

import typer

import fogsieve
from fogsieve.errors import InvalidError
from fogsieve.replies import FOG_URL, MessageRow, RuleRow
from fogsieve_cli.options import Ca, Fog, Json
from fogsieve_cli.output import count, emit_json, say, table, warn, when

UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}

messages = typer.Typer(
    help="Be told of a region's state and of cameras' problems.", no_args_is_help=True
)

Name = Annotated[str, typer.Argument(metavar="RECIPIENT", help="The recipient's name.")]


# Typer's own refusal of a further argument would repeat it, and it may be a URL.
@messages.command(context_settings={"allow_extra_args": True})
def add(
    context: typer.Context,
    name: Name,
    url: Annotated[
        str | None,
        typer.Argument(
            envvar="FOGSIEVE_APPRISE_URL",
            metavar="[URL]",
            help="Such as tgram://BOT_TOKEN/CHAT_ID.",
        ),
    ] = None,
    pictures: Annotated[
        bool | None,
        typer.Option("--pictures/--no-pictures", help="Send it pictures. At first, no."),
    ] = None,
    problems: Annotated[
        bool | None,
        typer.Option(
            "--problems/--no-problems", help="Tell it of cameras' problems. At first, yes."
        ),
    ] = None,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Add a recipient by its Apprise URL, or change one."""
    if context.args:
        raise InvalidError("give one name and one URL; put each in quotes if it has spaces")
    with fogsieve.Client(fog, ca=ca) as client:
        row = client.set_recipient(name, url, pictures=pictures, problems=problems)
    if json:
        emit_json(row)
    else:
        pictured = "with" if row["pictures"] else "without"
        say(f"{row['name']} gets messages by {row['address']}, {pictured} pictures.")
        say("Try it with `fogsieve messages test`, and add rules with `fogsieve messages rule`.")


@messages.command()
def test(name: Name, fog: Fog = FOG_URL, ca: Ca = None) -> None:
    """Send a test message now."""
    with fogsieve.Client(fog, ca=ca) as client:
        client.test_recipient(name)
    say("Sent.")


@messages.command()
def remove(name: Name, fog: Fog = FOG_URL, ca: Ca = None) -> None:
    """Forget a recipient, and the rules that are for it alone."""
    with fogsieve.Client(fog, ca=ca) as client:
        client.remove_recipient(name)
    say(f"Removed {name}.")


@messages.command()
def rule(
    camera: Annotated[str, typer.Argument(metavar="CAMERA", help="The camera's name.")],
    region: Annotated[str, typer.Argument(metavar="REGION", help="The region's name.")],
    label: Annotated[str | None, typer.Argument(metavar="[CLASS]", help="What it shows.")] = None,
    unknown: Annotated[bool, typer.Option("--unknown", help="In place of a class.")] = False,
    fewer_than: Annotated[int | None, typer.Option(metavar="N", help="For a count.")] = None,
    more_than: Annotated[int | None, typer.Option(metavar="N", help="For a count.")] = None,
    lasting: Annotated[
        str, typer.Option("--for", metavar="TIME", help="How long it must last, such as 10m.")
    ] = "0s",
    quiet: Annotated[
        str | None, typer.Option(metavar="TIME", help="No new message so soon after it ends; 5m.")
    ] = None,
    to: Annotated[str | None, typer.Option(metavar="RECIPIENT", help="One, and not all.")] = None,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Send a message when a region has shown something for a while."""
    with fogsieve.Client(fog, ca=ca) as client:
        row = client.add_rule(
            camera,
            region,
            label,
            unknown=unknown,
            fewer_than=fewer_than,
            more_than=more_than,
            seconds=_seconds(lasting),
            quiet=None if quiet is None else _seconds(quiet),
            to=to,
        )
    if json:
        emit_json(row)
    else:
        _show_rules([row])


@messages.command()
def remove_rule(
    id: Annotated[int, typer.Argument(metavar="RULE", help="Its number.")],
    fog: Fog = FOG_URL,
    ca: Ca = None,
) -> None:
    """Remove a rule."""
    with fogsieve.Client(fog, ca=ca) as client:
        client.remove_rule(id)
    say(f"Removed rule {id}.")


@messages.command("list")
def list_all(
    last: Annotated[int, typer.Option(min=0, help="How many messages.")] = 10,
    fog: Fog = FOG_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Show the recipients, the rules and the last messages."""
    with fogsieve.Client(fog, ca=ca) as client:
        recipients, rules, sent = client.recipients(), client.rules(), client.messages(last)
    if json:
        emit_json({"recipients": recipients, "rules": rules, "messages": sent})
        return
    if recipients:
        table(
            ["recipient", "by", "pictures", "problems", ">waiting", ">set aside", ""],
            (
                [
                    *(row["name"], row["address"]),
                    *("yes" if each else "no" for each in (row["pictures"], row["problems"])),
                    *(row["waiting"], row["set_aside"], row["error"] or ""),
                ]
                for row in recipients
            ),
        )
    else:
        say("No recipients. Add one with `fogsieve messages add NAME URL`.")
    if rules:
        say()
        _show_rules(rules)
    if sent:
        say()
        cells = ([when(m["time"]), m["recipient"], _fate(m), m["text"]] for m in sent)
        table(["time", "to", "state", "message"], cells)
    if any(row["set_aside"] for row in recipients):
        say("Run `fogsieve messages resend RECIPIENT`, or `fogsieve messages dismiss RECIPIENT`.")


@messages.command()
def resend(name: Name, fog: Fog = FOG_URL, ca: Ca = None) -> None:
    """Send the messages that were set aside again."""
    with fogsieve.Client(fog, ca=ca) as client:
        say(f"Sending {count(client.resend_messages(name), 'message')} again.")


@messages.command()
def dismiss(name: Name, fog: Fog = FOG_URL, ca: Ca = None) -> None:
    """Give up the messages that wait or are set aside."""
    with fogsieve.Client(fog, ca=ca) as client:
        say(f"Dismissed {count(client.dismiss_messages(name), 'message')}.")


def _show_rules(rules: list[RuleRow]) -> None:
    table(
        [">rule", "camera", "region", "shows", "for", "quiet", "to"],
        (
            [
                *(row["id"], row["camera"], row["region"], row["condition"]),
                *(_time(row["seconds"]), _time(row["quiet"]), row["to"] or "everyone"),
            ]
            for row in rules
        ),
    )
    for row in rules:
        if row["warning"]:
            warn(f"rule {row['id']} sends nothing: {row['warning']}")


def _fate(message: MessageRow) -> str:
    if message["refusal"]:
        return f"set aside: {message['refusal']}"
    return "sent" if message["sent"] else "waiting"


def _seconds(text: str) -> float:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([dhms]?)", text)):
        raise InvalidError("a time is a number and a unit, such as 90s, 10m, 2h or 1d")
    return float(found[1]) * UNITS[found[2] or "s"]


def _time(seconds: float) -> str:
    unit = next((unit for unit, size in UNITS.items() if seconds and not seconds % size), "s")
    return f"{seconds / UNITS[unit]:g}{unit}"

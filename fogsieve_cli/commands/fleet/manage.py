"""The commands that change the fleet or undo what it was taught."""

from typing import Annotated

import typer

import fogsieve
from fogsieve.replies import SERVER_URL
from fogsieve_cli.options import Ca, Json, Server, Yes, confirm
from fogsieve_cli.output import count, emit_json, say, warn

Class = Annotated[str, typer.Argument(metavar="CLASS", help="As `fogsieve classes` lists it.")]
Node = Annotated[str, typer.Argument(metavar="NAME", help="The node's name.")]


def invite(
    name: Node,
    address: Annotated[
        str | None,
        typer.Option(
            envvar="FOGSIEVE_ADDRESS",
            metavar="HOST:PORT",
            help="Where the node will find the server's gRPC port.",
        ),
    ] = None,
    server: Server = SERVER_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Print a join token for a node."""
    with fogsieve.Admin(server, ca=ca) as admin:
        invitation = admin.invite(name, address)
    if json:
        emit_json(invitation)
    else:
        say(invitation["token"])
    if invitation["loopback"]:
        warn(
            f"the token dials {invitation['address']}, a loopback address that works only on the "
            "server's machine. For another site, give --address HOST:PORT and start the server "
            "with --grpc-host 0.0.0.0."
        )


def revoke(name: Node, server: Server = SERVER_URL, ca: Ca = None, yes: Yes = False) -> None:
    """Shut a node out until it is invited again. What it sent stays."""
    with fogsieve.Admin(server, ca=ca) as admin:
        name = admin.find_node(name)["name"]
        confirm(f"Revoke {name!r}? It will need a new token to connect again.", yes)
        admin.revoke(name)
    say(f"Revoked {name!r}.")


def rename(
    name: Class,
    new_name: Annotated[str, typer.Argument(metavar="NAME", help="Its new name.")],
    server: Server = SERVER_URL,
    ca: Ca = None,
) -> None:
    """Rename a class. Uploads under the old name still reach it."""
    with fogsieve.Admin(server, ca=ca) as admin:
        admin.rename(name, new_name)
        _report(admin, f"Renamed {name!r} to {new_name!r}.")


def merge(
    name: Class,
    into: Annotated[str, typer.Argument(metavar="INTO", help="The class that remains.")],
    server: Server = SERVER_URL,
    ca: Ca = None,
    yes: Yes = False,
) -> None:
    """Move all of a class into another."""
    with fogsieve.Admin(server, ca=ca) as admin:
        source, into = admin.find_class(name), admin.find_class(into)["name"]
        what = f"{source['name']!r} ({count(source['images'], 'image')}) into {into!r}"
        confirm(f"Merge {what}? They cannot be split again.", yes)
        admin.merge(name, into)
        _report(admin, f"Merged {what}.")


def delete(name: Class, server: Server = SERVER_URL, ca: Ca = None, yes: Yes = False) -> None:
    """Delete a class. Its images can be taught again."""
    with fogsieve.Admin(server, ca=ca) as admin:
        found = admin.find_class(name)
        what = f"{found['name']!r} ({count(found['images'], 'image')})"
        confirm(f"Delete {what}?", yes)
        admin.delete(name)
        _report(admin, f"Deleted {what}.")


def drop_round(
    round_id: Annotated[int, typer.Argument(metavar="ROUND", help="From `fogsieve rounds`.")],
    server: Server = SERVER_URL,
    ca: Ca = None,
    yes: Yes = False,
) -> None:
    """Undo one round. Pictures that it moved return to their earlier classes."""
    confirm(f"Drop round {round_id}?", yes)
    with fogsieve.Admin(server, ca=ca) as admin:
        admin.drop_round(round_id)
        _report(admin, f"Dropped round {round_id}.")


def drop_node(name: Node, server: Server = SERVER_URL, ca: Ca = None, yes: Yes = False) -> None:
    """Undo every round of one node. The node stays joined."""
    with fogsieve.Admin(server, ca=ca) as admin:
        name = admin.find_node(name)["name"]
        confirm(f"Drop all that {name!r} has sent?", yes)
        admin.drop_node(name)
        _report(admin, f"Dropped all that {name!r} had sent.")


def rollback(
    version: Annotated[int, typer.Argument(metavar="VERSION", help="From `fogsieve heads`.")],
    server: Server = SERVER_URL,
    ca: Ca = None,
) -> None:
    """Put every node on an earlier head until `fogsieve release`."""
    with fogsieve.Admin(server, ca=ca) as admin:
        admin.rollback(version)
    say(f"Rolled back to head {version}. Rounds are still stored, but not learned.")
    say("Drop the round at fault, then run `fogsieve release`.")


def release(server: Server = SERVER_URL, ca: Ca = None) -> None:
    """End a rollback, and train on all that is stored."""
    with fogsieve.Admin(server, ca=ca) as admin:
        admin.release()
        _report(admin, "Released.")


def _report(admin: "fogsieve.Admin", done: str) -> None:
    if admin.status()["held"]:
        say(f"{done} The fleet is rolled back, so nodes follow only after `fogsieve release`.")
    else:
        say(f"{done} Every node gets the new head once it is trained.")

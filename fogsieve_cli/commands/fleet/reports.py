"""The commands that only look."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

import fogsieve
from fogsieve import labels
from fogsieve.replies import SERVER_URL, NodeStatus, ServerStatus
from fogsieve_cli.options import Ca, Json, Server
from fogsieve_cli.output import count, emit_json, listing, savings, say, size, state, table, when

NOTHING_TAUGHT = "Nothing has been taught yet; start with `fogsieve learn`."


def status(
    fog: Annotated[
        str | None,
        typer.Option(envvar="FOGSIEVE_FOG", metavar="URL", help="The node, if not the local one."),
    ] = None,
    server: Annotated[
        str | None,
        typer.Option(envvar="FOGSIEVE_SERVER", metavar="URL", help="Show this server's state."),
    ] = None,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """Show a node's state, or with --server the fleet's."""
    node = fleet = None
    if fog or not server:
        with fogsieve.Client(fog, ca=ca) as client:
            node = client.status()
    if server:
        with fogsieve.Admin(server, ca=ca) as admin:
            fleet = admin.status()
    if json:
        emit_json({**node, "server": fleet} if node and fleet else node or fleet)
        return
    if node:
        _show_node(client.url, node)
    if fleet:
        _show_server(admin.url, fleet)


def classes(server: Server = SERVER_URL, ca: Ca = None, json: Json = False) -> None:
    """List the classes."""
    with fogsieve.Admin(server, ca=ca) as admin:
        rows = admin.classes()
    cells = (
        [
            row["name"],
            row["images"],
            row["vectors"],
            listing([alias for alias in row["aliases"] if alias != labels.key(row["name"])]),
        ]
        for row in rows
    )
    _list(rows, json, ["class", ">images", ">vectors", "also known as"], cells)


def rounds(
    limit: Annotated[int, typer.Option(envvar="FOGSIEVE_LIMIT", min=1, help="How many.")] = 100,
    server: Server = SERVER_URL,
    ca: Ca = None,
    json: Json = False,
) -> None:
    """List the rounds, newest first."""
    with fogsieve.Admin(server, ca=ca) as admin:
        rows = admin.rounds(limit)
    cells = (
        [
            str(row["id"]),
            row["node"],
            when(row["received"]),
            row["images"],
            row["vectors"],
            listing(row["classes"], most=4),
        ]
        for row in rows
    )
    _list(rows, json, ["round", "node", "received", ">images", ">vectors", "classes"], cells)


def nodes(server: Server = SERVER_URL, ca: Ca = None, json: Json = False) -> None:
    """List the nodes."""
    with fogsieve.Admin(server, ca=ca) as admin:
        rows = admin.nodes()
    cells = (
        [
            row["name"],
            "revoked" if row["revoked"] else "online" if row["online"] else "offline",
            when(row["last_seen"]),
            str(row["head"] or "-"),
            row["outbox"],
            row["images"].get("accepted", 0),
            size(row["bytes"].get("sent", 0)),
            size(row["bytes"].get("received", 0)),
            row["problem"] or "",
        ]
        for row in rows
    )
    header = ["node", "state", "last seen", ">head", ">outbox", ">images", ">up", ">down", ""]
    _list(rows, json, header, cells, "There are no nodes; add one with `fogsieve invite NAME`.")


def regions(server: Server = SERVER_URL, ca: Ca = None, json: Json = False) -> None:
    """List every site's regions and their states, as last reported."""
    with fogsieve.Admin(server, ca=ca) as admin:
        members = [node for node in admin.nodes() if not node["revoked"]]
    found = [(node, row) for node in members for row in node.get("regions") or ()]
    cells = (
        [
            node["name"],
            row["camera"],
            row["region"],
            row["trouble"] or state(row),
            when(row["since"]) if row["since"] else "",
            when(node["last_seen"]) + ("" if node["online"] else " (offline)"),
        ]
        for node, row in found
    )
    rows = [{"node": node["name"], **row} for node, row in found]
    header = ["node", "camera", "region", "state", "since", "reported"]
    _list(rows, json, header, cells, "No site has reported a region.")


def heads(server: Server = SERVER_URL, ca: Ca = None, json: Json = False) -> None:
    """List the heads that can be rolled back to, newest first."""
    with fogsieve.Admin(server, ca=ca) as admin:
        rows = admin.heads()
    cells = (
        [
            str(row["version"]),
            when(row["created"]),
            row["classes"],
            row["images"],
            "current" if row["current"] else "",
        ]
        for row in rows
    )
    _list(rows, json, ["head", "created", ">classes", ">images", ""], cells)


def _list(
    rows: Sequence[object],
    json: bool,
    header: Sequence[str],
    cells: Iterable[Sequence[object]],
    empty: str = NOTHING_TAUGHT,
) -> None:
    if json:
        emit_json(rows)
    elif rows:
        table(header, cells)
    else:
        say(empty)


def _show_node(url: str, node: NodeStatus) -> None:
    link, head = node["link"], node["head"]
    state = "connected to" if link["connected"] else "not connected to"
    cause = f" ({link['error']})" if link["error"] and not link["connected"] else ""
    refused = f", {node['refused']:,} refused" if node["refused"] else ""
    say(f"Node {url}, {state} {link['address']}{cause}")
    say(f"Head: {head['version']}, {count(head['classes'], 'class')}" if head else "Head: none yet")
    say(f"Outbox: {node['outbox']:,} waiting{refused}")
    for warning in node.get("warnings", ()):  # a site may upgrade later
        say(warning)
    _show_totals(node)


def _show_server(url: str, server: ServerStatus) -> None:
    head, nodes = server["head"], server["nodes"]
    say(f"Server {url}, {nodes['online']:,} of {count(nodes['total'], 'node')} online")
    say(f"Head: {head['version']}, {count(head['classes'], 'class')}" if head else "Head: none yet")
    if server["held"]:
        say("Rolled back: no new head goes out until `fogsieve release`")
    if server["training"]["error"]:
        say(f"Training failed and will be retried: {server['training']['error']}")
    elif server["training"]["pending"] and not server["held"]:
        say("Training is under way")
    for warning in server["warnings"]:
        say(warning)
    _show_totals(server)


def _show_totals(state: NodeStatus | ServerStatus) -> None:
    if state["profile"]:
        say(f"Profile: {state['profile']}, on {state['backbone']}")
    say("Images: " + ", ".join(f"{number:,} {stage}" for stage, number in state["images"].items()))
    savings(state["bytes"])

"""The node at a glance: its counters, and the reply of its status route."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence

from fog_service.classifier.answers import Classifier
from fog_service.classifier.judge import Judge
from fog_service.node import Node
from fog_service.store import disk_budget, files, rounds
from fog_service.store.sending import outbox, packing
from fogsieve import labels
from fogsieve.errors import FullError
from fogsieve.link import counters
from fogsieve.link.counters import Readings
from fogsieve.replies import NodeHead, NodeStatus, OutletRow, RecipientRow

GAUGE_SECONDS = 2
FORGETTING = (
    "The disk budget is spent, and the copies of the {:,} oldest pictures are gone. They stay"
    " learned, but cannot be shown or moved to another backbone. Raise --disk-budget."
)
DAMAGED_COPIES = (
    "The copies of {:,} pictures were damaged, and are gone. Check the disk. To supply them again,"
    " give the files to `fogsieve inbox add`."
)
NO_ROOM_TO_MEND = "The database is damaged. To have it mended, free as much space as node.db takes."


def readings(node: Node) -> Readings:
    """Every counter and gauge, as metrics and reports to the server give them."""
    counts = node.totals.read()
    dimensions = node.backbone.space.dimensions if node.backbone.ready else 0
    with node.db.read() as connection:
        backlog = outbox.backlog(connection)
        waiting = disk_budget.undelivered_bytes(connection, dimensions)
    counts["outbox.depth"] = backlog.depth
    counts["outbox.age"] = max(0, int(time.time() - backlog.oldest)) if backlog.oldest else 0
    counts["outbox.fill"] = 100 * waiting // node.disk_budget.size
    counts["head.version"] = node.head.version or 0
    return counts


async def gauge_outlets(node: Node, *lists: Callable[[], Awaitable[Sequence[OutletRow]]]) -> None:
    """The server hears at once when something is first amiss, and when all is well again."""
    amiss = [False, False]
    while True:
        outlets = [row for rows in lists for row in await rows()]
        stuck = sum(outlet["error"] is not None for outlet in outlets)
        set_aside = sum(outlet["set_aside"] for outlet in outlets)
        node.totals.set({"outlets.stuck": stuck, "outlets.set_aside": set_aside})
        if amiss != [stuck > 0, set_aside > 0]:
            amiss = [stuck > 0, set_aside > 0]
            node.link.report_soon()
        await asyncio.sleep(GAUGE_SECONDS)


def status(
    node: Node, judge: Judge, outlets: list[OutletRow], recipients: list[RecipientRow]
) -> NodeStatus:
    with node.db.read() as connection:
        still_open, refused = rounds.open_images(connection), rounds.refusals(connection)
        unpacked = packing.is_due(connection) and not node.outbox.packed
    counts, classifier, link = readings(node), node.head.classifier, node.link
    terms = node.backbone.terms if node.backbone.ready else None
    totals = counters.totals(counts)
    totals["images"]["open"] = still_open
    return {
        **totals,
        "name": link.name,
        "head": _describe(classifier) if classifier else None,
        "outbox": counts["outbox.depth"] + unpacked,
        "refused": refused,
        "keeps_pictures": node.keeps_pictures,
        "outlets": outlets,
        "recipients": recipients,
        "warnings": [
            *_warnings(node, counts),
            *_lapses(judge),
            *_blockages(outlets, "outlet", "events", "outlets", "System"),
            *_blockages(recipients, "recipient", "messages", "messages", "Messages"),
        ],
        "link": {"connected": link.connected, "address": link.address, "error": link.error},
        "profile": terms.profile.name if terms else None,
        "backbone": node.backbone.space.backbone if terms else None,
    }


def _warnings(node: Node, counts: Readings) -> Iterator[str]:
    yield from files.damage_reports(node.settings.data)
    if node.db.damaged:
        yield NO_ROOM_TO_MEND
    if counts["copies.damaged"] and node.backbone.ready and node.backbone.fleet.next:
        yield DAMAGED_COPIES.format(counts["copies.damaged"])
    try:
        if counts["copies.forgotten"] and node.disk_budget.room() < node.disk_budget.size / 10:
            yield FORGETTING.format(counts["copies.forgotten"])
    except FullError:
        yield "The node's disk is full, so it takes no pictures. Free some space."


def _lapses(judge: Judge) -> Iterator[str]:
    for origin, known in judge.regions.items():
        if lapsed := ", ".join(f"{name!r} ({count})" for name, count in known.lapsed.items()):
            yield (
                f"The region {origin} cannot use its lessons of {lapsed}: the node has neither"
                " their features for the present backbone nor copies of them. Teach it again."
            )


def _blockages(
    rows: Sequence[OutletRow], kind: str, things: str, command: str, view: str
) -> Iterator[str]:
    for row in rows:
        name = f"The {kind} {row['name']} ({row['address']})"
        if row["error"]:
            yield f"{name} is stuck: {row['error']}. Its waiting {things}: {row['waiting']:,}."
        if row["set_aside"]:
            yield (
                f"{name} has set aside {row['set_aside']:,} of its {things}."
                f" To send them again, see {view} on the node's page, or `fogsieve {command} list`."
            )
        yield from (f"{name}: {warning}." for warning in row["warnings"])


def _describe(classifier: Classifier) -> NodeHead:
    head = classifier.head
    return {
        "version": head.version,
        "classes": len(head.classes),
        "labels": [each.name for each in head.classes],
        "aliases": {
            key: each.name
            for key, each in classifier.by_key.items()
            if key != labels.key(each.name)
        },
        "digest": head.digest.hex(),
    }

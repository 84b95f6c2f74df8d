"""Changing the labels of pictures that the catalogue holds. Each request is one transaction."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from fog_service.inbox import audit
from fog_service.inbox.inbox import Inbox
from fog_service.node import Node
from fog_service.pictures import Picture
from fog_service.store import catalogue, schema, taught, waiting
from fog_service.store.catalogue import Row
from fog_service.store.schema import copies, images
from fogsieve.replies import Rejection, Upload

GONE = "no picture with this id waits in the inbox; `fogsieve inbox` lists those that do"
TAKES_MARKS = "it is a counting region's frame: mark its things, with this id as the `frame`"


async def label(
    node: Node, inbox: Inbox, labels: Mapping[str, str | None], ticket: str | None
) -> Upload:
    """Teach the inbox's pictures, by their ids, and dismiss those whose label is None.

    A request is safe to repeat: a second label for a picture is a duplicate, or a correction.
    """
    given = {taught.from_id(id): label for id, label in labels.items()}
    rows, judge = await _find(node, given), await node.judge.get()
    named = [row for row in rows if given[row.hash] and row.copy_size and not row.scene]
    dismissed = [row for row in rows if not given[row.hash] and not row.labelled]
    pictures = [
        replace(catalogue.picture_of(row), label=given[row.hash], size=row.copy_size)
        for row in named
    ]
    pictures = await asyncio.to_thread(judge.answer, pictures)
    estimate = audit.estimate(await asyncio.to_thread(inbox.traffic.answered, judge))

    def settle(connection: sa.Connection) -> None:
        waiting.set_dismissed(connection, [row.hash for row in named], False)
        waiting.set_dismissed(connection, [row.hash for row in dismissed], True)
        new = [p for p, row in zip(pictures, named, strict=True) if not row.labelled]
        audit.mark(connection, new, estimate)

    reply = await node.rounds.teach(ticket, pictures, also=settle)
    inbox.stir()
    frames = [row for row in rows if given[row.hash] and row.scene]
    rejected = [Rejection(name=row.hash.hex(), reason=TAKES_MARKS) for row in frames]
    return reply | {"rejected": rejected + _rejections(labels, [*named, *dismissed, *frames])}


async def undo(node: Node, inbox: Inbox, ids: Sequence[str], ticket: str | None) -> Upload:
    """Have pictures wait again. Those that were labelled are taken out of their classes."""
    rows = [row for row in await _find(node, set(map(taught.from_id, ids))) if row.copy_size]

    def reopen(connection: sa.Connection) -> None:
        waiting.set_dismissed(connection, [row.hash for row in rows], False)

    labelled = [Picture(row.name, hash=row.hash) for row in rows if row.labelled]
    reply = await node.rounds.teach(ticket, labelled, also=reopen)
    inbox.stir()
    return reply | {"accepted": len(rows), "rejected": _rejections(ids, rows)}


async def relabel(
    node: Node, inbox: Inbox, labels: Mapping[bytes, str | None], ticket: str | None
) -> Upload:
    """Give taught pictures other labels, or remove them with None. All must be there."""

    def check_and_remove(connection: sa.Connection) -> None:
        taught.require(connection, labels)
        removed = catalogue.numbers_of([hash for hash, label in labels.items() if not label])
        connection.execute(schema.inbox.delete().where(schema.inbox.c.image.in_(removed)))

    space = node.backbone.space.fingerprint
    pictures = [Picture("", label=label, hash=hash, space=space) for hash, label in labels.items()]
    reply = await node.rounds.teach(ticket, pictures, also=check_and_remove)
    inbox.stir()
    return reply | {"accepted": len(labels) - reply["duplicate"]}


async def _find(node: Node, hashes: Collection[bytes]) -> Sequence[Row]:
    query = waiting.items(node.backbone.space.fingerprint).where(images.c.hash.in_(hashes))
    query = query.outerjoin(copies).add_columns(sa.func.length(copies.c.data).label("copy_size"))
    return await node.db.reading(lambda connection: connection.execute(query).all())


def _rejections(ids: Collection[str], done: Sequence[Row]) -> list[Rejection]:
    hashes = {row.hash for row in done}
    return [Rejection(name=id, reason=GONE) for id in ids if taught.from_id(id) not in hashes]

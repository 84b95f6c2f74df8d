"""Labelling and dismissing the inbox's pictures, and taking that back."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa

from fog_service.inbox import audit, schema, storage
from fog_service.inbox.inbox import Inbox
from fog_service.inbox.schema import copies, vectors
from fog_service.inbox.storage import Row
from fog_service.node import Node
from fog_service.pictures import Item, Picture
from fog_service.pipeline.learn import learn
from fog_service.store import taught
from fogsieve.errors import NotFoundError
from fogsieve.replies import Rejection, Upload
from fogsieve.replies.teaching import add_upload, no_upload

AT_ONCE = 128  # pictures in memory
GONE = "no picture with this id waits in the inbox; `fogsieve inbox` lists those that do"


class Place(NamedTuple):
    """A region's picture that got a label, or lost it."""

    camera: str
    region: str
    picture: str  # its id
    label: str | None


async def label(
    node: Node, inbox: Inbox, labels: Mapping[str, str | None], ticket: str | None
) -> tuple[Upload, list[Place]]:
    """Teach pictures, by their ids, and dismiss those whose label is None.

    A request is safe to repeat: a second label for a picture is a duplicate, or a correction.
    """
    ticket = ticket or node.rounds.shared_ticket()
    reply = no_upload(ticket)
    given = {taught.hash_of(id): label for id, label in labels.items()}
    hashes, db = list(given), await inbox.open()
    done, tried, places = set[bytes](), set[bytes](), list[Place]()
    async with inbox.settling:
        for start in range(0, len(hashes), AT_ONCE):
            rows = await db.reading(storage.find, hashes[start : start + AT_ONCE], copies, vectors)
            new = [(row, name) for row in rows if row.copies and (name := given[row.hash])]
            tried |= {row.hash for row, _ in new}
            done |= await _teach(node, inbox, new, reply)
            again = {r.hash: name for r in rows if not r.copies and (name := given[r.hash])}
            done |= await _correct(node, again, reply)
            dismissed = [
                row.hash for row in rows if row.state != schema.LABELLED and not given[row.hash]
            ]
            await db.writing(storage.settle, dismissed, schema.DISMISSED)
            stored = {row.hash: given[row.hash] for row in rows if row.hash in done}
            places += _places(rows, stored)
            done |= {*dismissed}
    inbox.stir()
    reply["rejected"] += [
        Rejection(name=id, reason=GONE) for id in labels if taught.hash_of(id) not in done | tried
    ]
    return reply, places


async def follow_edit(node: Node, inbox: Inbox, given: Mapping[bytes, str | None]) -> list[Place]:
    """Taught pictures have been relabelled or removed, and some may have come through here."""
    if not inbox.is_on:
        return []
    db = await inbox.database()
    async with inbox.settling:
        rows = await db.reading(storage.find, list(given))
        await db.writing(storage.forget, [hash for hash, label in given.items() if not label])
    inbox.stir()
    return _places(rows, given)


def _places(rows: Sequence[Row], given: Mapping[bytes, str | None]) -> list[Place]:
    return [
        Place(row.camera, row.region, row.hash.hex(), given[row.hash])
        for row in rows
        if row.camera and row.hash in given
    ]


async def undo(
    node: Node, inbox: Inbox, ids: Sequence[str], ticket: str | None
) -> tuple[Upload, list[Place]]:
    """Have pictures wait again. Those that were labelled are taken out of their classes."""
    ticket = ticket or node.rounds.shared_ticket()
    hashes, db = list(set(map(taught.hash_of, ids))), await inbox.open()
    done, places = set[bytes](), list[Place]()
    async with inbox.settling:
        for start in range(0, len(hashes), AT_ONCE):
            rows = await db.reading(storage.find, hashes[start : start + AT_ONCE], copies)
            back = {row.hash: row.copies for row in rows if row.copies}
            labelled = await node.db.reading(taught.among, [row.hash for row in rows])
            for hash in labelled:
                with suppress(NotFoundError):
                    back[hash] = await node.db.reading(taught.copy, hash)
            if to_remove := labelled & back.keys():
                await node.rounds.edit(ticket, dict.fromkeys(to_remove))
            await db.writing(storage.reopen, back)
            done |= back.keys()
            places += _places(rows, dict.fromkeys(to_remove))
    inbox.stir()
    rejected = [Rejection(name=id, reason=GONE) for id in ids if taught.hash_of(id) not in done]
    reply = Upload(accepted=len(done), duplicate=0, corrected=0, rejected=rejected, round=ticket)
    return reply, places


async def _teach(node: Node, inbox: Inbox, new: list[tuple[Row, str]], reply: Upload) -> set[bytes]:
    """Gives those that are stored. Only then does the inbox let go, so a crash loses no label."""
    if not new:
        return set()
    rows, classifier = [row for row, _ in new], node.head.classifier
    stored = [storage.vector_of(row) for row in rows]
    guesses = await asyncio.to_thread(inbox.guesser.guess, rows, stored)
    _, estimate = await asyncio.to_thread(inbox.traffic.estimate)

    async def one_batch() -> AsyncIterator[list[Item]]:
        yield [Picture(row.name, row.copies, label, row.hash) for row, label in new]

    add_upload(reply, await learn(node, one_batch(), ticket=reply["round"]))
    done = await node.db.reading(taught.among, [row.hash for row in rows])

    def settle(connection: sa.Connection) -> None:
        storage.settle(connection, done, schema.LABELLED)
        if classifier:
            audit.mark(connection, list(zip(rows, guesses, strict=True)), classifier, estimate)

    await (await inbox.database()).writing(settle)
    return done


async def _correct(node: Node, labels: Mapping[bytes, str], reply: Upload) -> set[bytes]:
    """Relabel those of these pictures that are taught already, and say which they are."""
    if known := await node.db.reading(taught.among, list(labels)):
        edited = await node.rounds.edit(reply["round"], {hash: labels[hash] for hash in known})
        reply["duplicate"] += edited.duplicate
        reply["accepted"] += edited.moved.total()
        reply["corrected"] += edited.moved.total()
    return known

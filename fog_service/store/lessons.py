"""Accepting labelled pictures into a round: new ones, corrections and duplicates."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from fog_service.pictures import Content
from fog_service.store import rounds, schema, summaries
from fog_service.store.round_writer import Accepted, Classes, RoundWriter, StoredPicture
from fog_service.store.schema import copies, groups, images, repeats
from fog_service.store.totals import commit_counts
from fogsieve import labels
from fogsieve.head import Head
from fogsieve.link.counters import Readings
from fogsieve.link.messages import FINGERPRINT_BYTES
from fogsieve.numerics.arrays import Floats
from fogsieve.v1 import link_pb2 as pb

JUDGED_AT_ONCE = 1000


@dataclass
class Arrival:
    """A labelled image on its way in."""

    hash: bytes
    label: str
    size: int  # of the file
    vector: Floats | None = None  # not needed where the node has it
    copy: bytes | None = None  # likewise
    name: str | None = None
    guess: str | None = None
    guessed_with: int | None = None


def image_hash(data: Content) -> bytes:
    return hashlib.sha256(data if isinstance(data, bytes) else data.tobytes()).digest()[:16]


_PICTURES: sa.Select[*tuple[Any, ...]] = sa.select(
    images.c.number,
    images.c.hash,
    summaries.has_vector(images.c.number, sa.bindparam("space")),
    summaries.has_copy(images.c.number),
    *(images.c.group, groups.c.key, groups.c.label, groups.c.fate, groups.c.round),
    schema.rounds.c.rank,
).select_from(images.outerjoin(groups).outerjoin(schema.rounds))
_BY_HASH = _PICTURES.where(images.c.hash.in_(sa.bindparam("hashes", expanding=True)))
_ADD_IMAGES = images.insert().returning(images.c.hash, images.c.number)
_THIS_IMAGE = images.c.number == sa.bindparam("image")


def remembered(
    connection: sa.Connection, hashes: Sequence[bytes], space: str
) -> dict[bytes, StoredPicture]:
    """The pictures that the node knows, by their hashes or by their fingerprints alone."""
    fingerprints = {each[:FINGERPRINT_BYTES]: each for each in hashes}
    rows = connection.execute(_BY_HASH, {"hashes": [*hashes, *fingerprints], "space": space})
    return {fingerprints.get(row.hash, row.hash): StoredPicture(*row) for row in rows}


def accept(
    connection: sa.Connection,
    ticket: str,
    arrivals: Sequence[Arrival],
    space: str,
    classes: Classes,
) -> Accepted | None:
    """Add the pictures to the ticket's open round. Of two labels for one, the later wins.

    `space` is the fingerprint of their vectors'.
    The result is None, with nothing stored, if a vector that was left out has been forgotten since.
    """
    pictures = remembered(connection, [arrival.hash for arrival in arrivals], space)
    given = {a.hash: a for a in arrivals if a.vector is not None}
    held = {hash for hash, picture in pictures.items() if picture.has_vector}
    if any(arrival.hash not in held and arrival.hash not in given for arrival in arrivals):
        return None
    _store(connection, list(given.values()), space, pictures)

    rounds.reuse_ticket(connection, ticket)
    lesson, counts = RoundWriter(connection, ticket, classes), Readings()
    for arrival in arrivals:
        picture = pictures[arrival.hash]
        if has_label(picture, arrival.label, classes):
            lesson.repeat(picture, arrival.label)
        elif lesson.teach(picture, arrival.label):
            counts["bytes.uploaded"] += arrival.size
            counts["bytes.float32"] += 0 if arrival.vector is None else 4 * arrival.vector.size
    accepted = lesson.store()
    counts.update({"images.accepted": accepted.new, "images.duplicate": accepted.duplicate})
    commit_counts(connection, counts)
    return accepted


def uncopied(connection: sa.Connection, hashes: Sequence[bytes]) -> set[bytes]:
    """Those of these pictures that are taught, and have no copy."""
    known = remembered(connection, hashes, "")
    return {hash for hash, each in known.items() if each.fate == pb.LIVE and not each.has_copy}


def supply(connection: sa.Connection, arrivals: Sequence[Arrival], space: str) -> None:
    """Store the copies and vectors of taught pictures, whose labels stay as they are."""
    pictures = remembered(connection, [arrival.hash for arrival in arrivals], space)
    _store(connection, [a for a in arrivals if a.hash in pictures], space, pictures)


def confirm_repeats(
    connection: sa.Connection, rank: int, classes: Classes, head: Head | None = None
) -> bool:
    """Teach, after all, the duplicates of rounds up to `rank` that need it.

    Those are the ones that have lost their label, and those that `head` still gets wrong. Call it
    once the rounds are delivered: by then the node has heard of all that was deleted, dropped or
    corrected before them. Returns whether it closed a round.
    """
    theirs = schema.rounds.alias()
    delivered = sa.select(theirs.c.ticket).where(
        theirs.c.number == repeats.c.round, theirs.c.rank <= rank
    )
    query = _PICTURES.join(repeats, repeats.c.image == images.c.number).where(delivered.exists())
    query = query.add_columns(schema.rounds.c.learned, repeats.c.label, delivered.scalar_subquery())
    lost = defaultdict(list)
    for rows in connection.execute(query, {"space": ""}).partitions(JUDGED_AT_ONCE):
        learned = {row.number: row[-2] for row in rows if row.learned}
        mistaken = _mistaken(connection, learned, head) if head else set()
        for *columns, _, label, ticket in rows:
            picture = StoredPicture(*columns)
            if picture.number in mistaken or not has_label(picture, label, classes):
                lost[ticket].append((picture, label))
    connection.execute(repeats.delete().where(delivered.exists()))
    for ticket, pictures in lost.items():
        lesson = RoundWriter(connection, ticket, classes, all_known=True)
        for picture, label in pictures:
            lesson.teach(picture, label)
        lesson.store()
        rounds.close_ticket(connection, ticket)
    return bool(lost)


def _mistaken(connection: sa.Connection, taught: dict[int, str], head: Head) -> set[int]:
    """Those of these pictures that the head does not answer with their labels."""
    stored = summaries.vectors_of(connection, list(taught), head.space)
    answers = head.predict(summaries.stacked(stored.values(), head.space)).answers
    return {
        picture
        for picture, answer in zip(stored, answers, strict=True)
        if head.by_key.get(labels.key(taught[picture]), answer) != answer
    }


def has_repeats(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.exists(repeats.select()).select()))


def has_label(picture: StoredPicture, label: str, classes: Classes) -> bool:
    if picture.fate != pb.LIVE or picture.key is None:
        return False
    key = labels.key(label)
    return classes.get(picture.key, picture.key) == classes.get(key, key)


def _store(
    connection: sa.Connection,
    arrivals: Sequence[Arrival],
    space: str,
    pictures: dict[bytes, StoredPicture],
) -> None:
    """Their vectors and copies. New ones are added to `pictures`."""
    if known := [a for a in arrivals if a.hash in pictures]:
        rows = [{"image": pictures[a.hash].number, "hash": a.hash, "name": a.name} for a in known]
        connection.execute(images.update().where(_THIS_IMAGE), rows)  # it may be a fingerprint
        # A group that had to do without these can be summarised anew now.
        theirs = groups.c.number.in_({pictures[a.hash].group for a in known})
        connection.execute(groups.update().where(theirs).values(due=groups.c.due + 1))
    if new := [
        {"hash": a.hash, "name": a.name, "guess": a.guess, "guessed_with": a.guessed_with}
        for a in arrivals
        if a.hash not in pictures
    ]:
        added = connection.execute(_ADD_IMAGES, new)
        pictures |= {hash: StoredPicture(number, hash, True, False) for hash, number in added}
    summaries.keep_vectors(connection, space, {pictures[a.hash].number: a.vector for a in arrivals})
    needed = (a for a in arrivals if a.copy and not pictures[a.hash].has_copy)
    if new_copies := [{"image": pictures[a.hash].number, "data": a.copy} for a in needed]:
        connection.execute(copies.insert(), new_copies)

"""Giving pictures labels in a round: new ones, corrections, removals and duplicates."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from fog_service.classifier.class_list import Classes
from fog_service.pictures import Picture
from fog_service.store import catalogue, ledger, rounds, schema
from fog_service.store.catalogue import Record
from fog_service.store.round_writer import Accepted, RoundWriter
from fog_service.store.schema import images, repeats
from fog_service.store.totals import commit_counts
from fogsieve import labels
from fogsieve.errors import ConflictError
from fogsieve.head import Head
from fogsieve.link.counters import Readings
from fogsieve.v1 import link_pb2 as pb

CONFIRMED_AT_ONCE = 500

_NOTE_GUESS = images.update().where(images.c.number == sa.bindparam("image"))


def teach(
    connection: sa.Connection, ticket: str, pictures: Sequence[Picture], classes: Classes
) -> Accepted:
    """Give the pictures their labels in the ticket's open round. A label of None removes one.

    Of two labels for one picture, the later wins. A picture needs no vector or copy if the
    catalogue has one.
    """
    records = catalogue.keep(connection, pictures) if pictures else {}
    rounds.reuse_ticket(connection, ticket)
    lesson, counts, guesses = RoundWriter(connection, ticket, classes), Readings(), []
    for picture in pictures:
        record, label, answer = records.get(picture.hash), picture.label, picture.answer
        if record and label is None:
            lesson.remove(record)
        elif record and label and has_label(record, label, classes):
            lesson.repeat(record, label)
        elif not (record and label and (record.has_vector or record.has_copy)):
            raise ConflictError(
                f"the picture {picture.hash.hex()} was forgotten for want of room: upload it again"
            )
        else:
            if record.group is None and answer.likeliest and labels.key(label) in classes:
                guess = {"guess": labels.key(answer.likeliest), "guessed_with": answer.learned}
                guesses.append({"image": record.number, **guess})
            if lesson.teach(record, label):
                counts["bytes.uploaded"] += picture.size or len(picture.copy or b"")
                counts["bytes.float32"] += 0 if picture.vector is None else 4 * picture.vector.size
    accepted = lesson.store()
    accepted.of_regions = any(p.origin or records[p.hash].camera for p in pictures)
    if guesses:
        connection.execute(_NOTE_GUESS, guesses)
    ledger.relabel_these(connection, [records[p.hash].number for p in pictures if not p.label])
    counts.update({"images.accepted": accepted.new, "images.duplicate": accepted.duplicate})
    commit_counts(connection, counts)
    return accepted


def has_repeats(connection: sa.Connection, rank: int) -> bool:
    return connection.execute(_delivered_repeats(rank).limit(1), {"space": ""}).first() is not None


def confirm_repeats(
    connection: sa.Connection, rank: int, classes: Classes, head: Head | None = None
) -> list[str]:
    """Settle some duplicates of rounds up to `rank`, and give the tickets that are to be closed.

    It teaches, after all, the ones that have lost their label, and those that `head` still gets
    wrong. Call it once the rounds are delivered: by then the node has heard of all that was
    deleted, dropped or corrected before them.
    """
    query = _delivered_repeats(rank).limit(CONFIRMED_AT_ONCE)
    rows = connection.execute(query, {"space": ""}).all()
    learned = {row.number: row.repeated_as for row in rows if row.learned}
    mistaken = _mistaken(connection, learned, head) if head else set()
    lost = defaultdict(list)
    for *columns, _, label, ticket in rows:
        record = Record(*columns)
        if record.number in mistaken or not has_label(record, label, classes):
            lost[ticket].append((record, label))
    connection.execute(repeats.delete().where(repeats.c.image.in_([row.number for row in rows])))
    for ticket, pictures in lost.items():
        lesson = RoundWriter(connection, ticket, classes, all_known=True)
        for record, label in pictures:
            lesson.teach(record, label)
        lesson.store()
    return list(lost)


def _delivered_repeats(rank: int) -> sa.Select[*tuple[Any, ...]]:
    """Each one's record, whether that is learned, and the label and ticket that it came with."""
    theirs = schema.rounds.alias()
    query = catalogue.RECORDS.join(repeats, repeats.c.image == images.c.number)
    query = query.join(theirs, theirs.c.number == repeats.c.round).where(theirs.c.rank <= rank)
    return query.add_columns(
        schema.rounds.c.learned, repeats.c.label.label("repeated_as"), theirs.c.ticket
    )


def _mistaken(connection: sa.Connection, taught: dict[int, str], head: Head) -> set[int]:
    """Those of these pictures that the head does not answer with their labels."""
    stored = catalogue.stored_vectors(connection, list(taught), head.space)
    answers = head.predict(catalogue.stacked(stored.values(), head.space)).answers
    return {
        picture
        for picture, answer in zip(stored, answers, strict=True)
        if head.by_key.get(labels.key(taught[picture]), answer) != answer
    }


def has_label(record: Record, label: str, classes: Classes) -> bool:
    if record.fate != pb.LIVE or record.key is None:
        return False
    key = labels.key(label)
    return classes.get(record.key, record.key) == classes.get(key, key)

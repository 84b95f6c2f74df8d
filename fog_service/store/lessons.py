"""Accepting labelled pictures into a round: new ones, corrections and duplicates."""

import hashlib
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from fog_service.pictures import Content
from fog_service.store import ledger, rounds, schema
from fog_service.store.schema import groups, images, members, repeats, vectors
from fog_service.store.totals import commit_counts
from fogsieve import labels, limits
from fogsieve.head import HeadClass
from fogsieve.link.counters import Readings
from fogsieve.link.messages import FINGERPRINT_BYTES
from fogsieve.numerics.arrays import Floats
from fogsieve.v1 import link_pb2 as pb

Classes = Mapping[str, HeadClass]  # a head's, by the key of each name that they have had


@dataclass
class Arrival:
    """A labelled image on its way in."""

    hash: bytes
    label: str
    size: int  # of the file
    vector: Floats | None = None  # not needed where the node has it
    guess: str | None = None
    guessed_with: int | None = None


@dataclass
class Picture:
    """A stored picture, and its latest group if it has one."""

    number: int
    hash: bytes
    has_vector: bool
    group: int | None = None
    key: str | None = None
    label: str | None = None
    fate: int | None = None
    round: int | None = None
    rank: int | None = None


@dataclass
class Accepted:
    new: int = 0
    duplicate: int = 0
    moved: Counter[str] = field(default_factory=Counter)  # corrections, by the class that they left
    closed_another: bool = False  # round, which held some of the same pictures


def image_hash(data: Content) -> bytes:
    return hashlib.sha256(data if isinstance(data, bytes) else data.tobytes()).digest()[:16]


_PICTURES = sa.select(
    images.c.number,
    images.c.hash,
    sa.exists().where(vectors.c.image == images.c.number),
    *(images.c.group, groups.c.key, groups.c.label, groups.c.fate, groups.c.round),
    schema.rounds.c.rank,
).select_from(images.outerjoin(groups).outerjoin(schema.rounds))
_BY_HASH = _PICTURES.where(images.c.hash.in_(sa.bindparam("hashes", expanding=True)))
_IN_ROUND = sa.select(groups.c.number, groups.c.key, groups.c.images).where(
    groups.c.round == sa.bindparam("round")
)
_ADD_IMAGES = images.insert().returning(images.c.hash, images.c.number)
_THIS_IMAGE = images.c.number == sa.bindparam("image")
_THIS_ROUND = schema.rounds.c.number == sa.bindparam("round")
_LEAVE = members.delete().where(
    members.c.image == sa.bindparam("image"), members.c.group == sa.bindparam("left")
)
_UNREPEAT = repeats.delete().where(repeats.c.image == sa.bindparam("taught"))


def remembered(connection: sa.Connection, hashes: Sequence[bytes]) -> dict[bytes, Picture]:
    """The pictures that the node knows, by their hashes or by their fingerprints alone."""
    fingerprints = {each[:FINGERPRINT_BYTES]: each for each in hashes}
    rows = connection.execute(_BY_HASH, {"hashes": [*hashes, *fingerprints]})
    return {fingerprints.get(row.hash, row.hash): Picture(*row) for row in rows}


def accept(
    connection: sa.Connection, ticket: str, arrivals: Sequence[Arrival], classes: Classes
) -> Accepted | None:
    """Add the pictures to the ticket's open round. Of two labels for one, the later wins.

    The result is None, with nothing stored, if a vector that was left out has been forgotten since.
    """
    pictures = remembered(connection, [arrival.hash for arrival in arrivals])
    given = {a.hash: a for a in arrivals if a.vector is not None}
    held = {hash for hash, picture in pictures.items() if picture.has_vector}
    if any(arrival.hash not in held and arrival.hash not in given for arrival in arrivals):
        return None
    _store_vectors(connection, [a for hash, a in given.items() if hash not in held], pictures)

    lesson, counts = _Lesson(connection, ticket, classes), Readings()
    for arrival in arrivals:
        picture = pictures[arrival.hash]
        if _has_label(picture, arrival.label, classes):
            lesson.repeat(picture, arrival.label)
        elif lesson.teach(picture, arrival.label):
            counts["bytes.uploaded"] += arrival.size
            counts["bytes.float32"] += 0 if arrival.vector is None else 4 * arrival.vector.size
    accepted = lesson.store()
    counts.update({"images.accepted": accepted.new, "images.duplicate": accepted.duplicate})
    commit_counts(connection, counts)
    return accepted


def confirm_repeats(connection: sa.Connection, rank: int, classes: Classes) -> bool:
    """Teach, after all, the duplicates of rounds up to `rank` that have lost their label.

    Call it once those rounds are delivered: by then the node has heard of all that was deleted,
    dropped or corrected before them. Returns whether it closed a round.
    """
    theirs = schema.rounds.alias()
    delivered = sa.select(theirs.c.ticket).where(
        theirs.c.number == repeats.c.round, theirs.c.rank <= rank
    )
    query = _PICTURES.join(repeats, repeats.c.image == images.c.number).where(delivered.exists())
    lost = defaultdict(list)
    for *columns, label, ticket in connection.execute(
        query.add_columns(repeats.c.label, delivered.scalar_subquery())
    ):
        if not _has_label(picture := Picture(*columns), label, classes):
            lost[ticket].append((picture, label))
    connection.execute(repeats.delete().where(delivered.exists()))
    for ticket, pictures in lost.items():
        lesson = _Lesson(connection, ticket, classes, all_known=True)
        for picture, label in pictures:
            lesson.teach(picture, label)
        lesson.store()
        rounds.close_ticket(connection, ticket)
    return bool(lost)


def has_repeats(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.exists(repeats.select()).select()))


def _has_label(picture: Picture, label: str, classes: Classes) -> bool:
    if picture.fate != pb.LIVE or picture.key is None:
        return False
    key = labels.key(label)
    return classes.get(picture.key, picture.key) == classes.get(key, key)


def _store_vectors(
    connection: sa.Connection, arrivals: Sequence[Arrival], pictures: dict[bytes, Picture]
) -> None:
    """Also adds the new ones to `pictures`."""
    if known := [
        {"image": pictures[a.hash].number, "hash": a.hash} for a in arrivals if a.hash in pictures
    ]:
        connection.execute(images.update().where(_THIS_IMAGE), known)  # it may be a fingerprint
        # A group that changed while it lacked these vectors can be summarised anew now.
        theirs = groups.c.number.in_(
            {pictures[a.hash].group for a in arrivals if a.hash in pictures}
        )
        connection.execute(groups.update().where(theirs).values(due=groups.c.due + 1))
    if new := [
        {"hash": a.hash, "guess": a.guess, "guessed_with": a.guessed_with}
        for a in arrivals
        if a.hash not in pictures
    ]:
        added = connection.execute(_ADD_IMAGES, new)
        pictures |= {hash: Picture(number, hash, has_vector=True) for hash, number in added}
    if rows := [
        {"image": pictures[a.hash].number, "vector": a.vector.astype("<f4", copy=False).tobytes()}
        for a in arrivals
        if a.vector is not None
    ]:
        connection.execute(vectors.insert(), rows)


class _Lesson:
    """Changes to one open round, gathered for the length of a transaction."""

    def __init__(
        self, connection: sa.Connection, ticket: str, classes: Classes, all_known: bool = False
    ) -> None:
        self._connection, self._classes, self._all_known = connection, classes, all_known
        self._round = rounds.open_round(connection, ticket)
        rows = connection.execute(_IN_ROUND.order_by("number"), {"round": self._round.number}).all()
        self._newest: dict[str, int] = {row.key: row.number for row in rows}
        self._sizes = Counter({row.number: row.images for row in rows})
        self._moves: dict[int, tuple[int | None, int]] = {}  # each picture's old and new group
        self._repeats: dict[int, str] = {}
        self._accepted = Accepted()

    def teach(self, picture: Picture, label: str) -> bool:
        """Returns whether the picture had no label."""
        self._follow(picture)
        key, old = labels.key(label), self._classes.get(picture.key or "")
        is_new = picture.fate not in (pb.LIVE, pb.FOREIGN) or picture.key == key
        if is_new:
            self._accepted.new += 1
        else:
            self._accepted.moved[old.name if old else picture.label or ""] += 1
        group = self._group_with_room(key, label)
        first_group, _ = self._moves.get(picture.number, (picture.group, None))
        self._moves[picture.number] = first_group, group
        self._repeats.pop(picture.number, None)
        picture.group, picture.key, picture.label, picture.fate = group, key, label, pb.LIVE
        picture.round, picture.rank = self._round.number, None
        return is_new

    def repeat(self, picture: Picture, label: str) -> None:
        self._follow(picture)
        self._accepted.duplicate += 1
        if (picture.round, picture.key) != (self._round.number, labels.key(label)):
            self._repeats[picture.number] = label

    def store(self) -> Accepted:
        execute, number = self._connection.execute, self._round.number
        if moves := self._moves.items():
            # A label that was mended within the round leaves no trace.
            if left := [{"image": n, "left": old} for n, (old, _) in moves if old in self._sizes]:
                execute(_LEAVE, left)
            execute(members.insert(), [{"image": n, "group": new} for n, (_, new) in moves])
            execute(_UNREPEAT, [{"taught": n} for n, _ in moves])
            ledger.move(self._connection, self._moves)
        if self._repeats:
            rows = [{"image": n, "round": number, "label": x} for n, x in self._repeats.items()]
            execute(repeats.insert().prefix_with("OR REPLACE"), rows)
            # An empty group goes to the server in their name, and its receipt confirms them.
            marker = {"id": self._round.id, "round": number, "fate": pb.DROPPED}
            execute(insert(groups).on_conflict_do_nothing(), marker)
        totals: dict[str, Any] = {
            "touched": time.time(),
            "images": self._round.images + len(self._moves),
            "moved": Counter(self._round.moved) + self._accepted.moved,
        }
        execute(schema.rounds.update().where(_THIS_ROUND), {"round": number, **totals})
        return self._accepted

    def _follow(self, picture: Picture) -> None:
        """Close any other open round that holds the picture, so that this one comes after it."""
        if picture.rank is None and picture.round not in (None, self._round.number):
            closed = rounds.close(self._connection, schema.rounds.c.number == picture.round)
            self._accepted.closed_another |= bool(closed)

    def _group_with_room(self, key: str, label: str) -> int:
        group = self._newest.get(key)
        if group is None or self._sizes[group] >= limits.GROUP_IMAGES:
            create = groups.insert().values(
                id=secrets.randbits(63),
                round=self._round.number,
                key=key,
                label=label,
                known=self._all_known or key in self._classes,
            )
            group = int(self._connection.execute(create.returning(groups.c.number)).scalar_one())
            self._newest[key] = group
        self._sizes[group] += 1
        return group

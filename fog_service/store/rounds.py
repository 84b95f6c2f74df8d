"""The open round: accepting images into groups, correcting them, and closing."""

import hashlib
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from fog_service.pictures import Content
from fog_service.store.schema import groups, images, parcels
from fog_service.store.totals import commit_counts
from fogsieve import labels, limits
from fogsieve.link.counters import Readings
from fogsieve.numerics.arrays import Floats


@dataclass
class Arrival:
    """A labelled image on its way in."""

    hash: bytes
    label: str
    size: int  # of the file
    vector: Floats | None = None  # not needed where the node remembers the image
    guess: str | None = None
    guessed_with: int | None = None


@dataclass(frozen=True)
class OpenRound:
    images: int
    opened: float | None


def image_hash(data: Content) -> bytes:
    return hashlib.sha256(data if isinstance(data, bytes) else data.tobytes()).digest()[:16]


_REMEMBERED = (
    sa.select(images.c.hash, images.c.group, groups.c.key)
    .add_columns(parcels.c.refusal.is_not(None).label("refused"))
    .select_from(images.join(groups).outerjoin(parcels, parcels.c.number == groups.c.parcel))
    .where(images.c.hash.in_(sa.bindparam("hashes", expanding=True)))
)
_THIS_GROUP = groups.c.number == sa.bindparam("group")
# A closed group's revisions follow the clock, so a node restored from a copy repeats none.
_CLOCK = sa.case((groups.c.open, 0), else_=sa.bindparam("now"))
_RESIZE = (
    groups.update()
    .where(_THIS_GROUP)
    .values(
        images=groups.c.images + sa.bindparam("more"),
        revision=sa.func.max(groups.c.revision + 1, _CLOCK),
    )
)
_OPEN = sa.select(groups.c.number, groups.c.round, groups.c.key, groups.c.images).where(
    groups.c.open
)


def remembered(connection: sa.Connection, hashes: Sequence[bytes]) -> dict[bytes, sa.Row[Any]]:
    return {row.hash: row for row in connection.execute(_REMEMBERED, {"hashes": hashes})}


def accept(
    connection: sa.Connection, arrivals: Sequence[Arrival], class_of: Callable[[str], object]
) -> Counter[str] | None:
    """Count the images as new, corrected or duplicate, and store the first two kinds.

    `class_of` gives the same value for keys that name one class. The result is None, with nothing
    stored, if an image that came without its vector has been forgotten since.
    """
    known = remembered(connection, [arrival.hash for arrival in arrivals])
    vectors = {arrival.hash for arrival in arrivals if arrival.vector is not None}
    if any(arrival.hash not in known and arrival.hash not in vectors for arrival in arrivals):
        return None
    # What the server refused is not learned, so giving it again is no duplicate.
    places = {
        h: (row.group, None if row.refused else class_of(row.key)) for h, row in known.items()
    }
    shelves = _Shelves(connection)
    outcome, counts = Counter[str](), Readings()
    fresh: dict[bytes, dict[str, Any]] = {}
    for arrival in arrivals:
        key = labels.key(arrival.label)
        old_group, old_class = places.get(arrival.hash, (None, None))
        if old_class == class_of(key):
            outcome["duplicate"] += 1
            continue
        group = shelves.place(key, arrival.label)
        places[arrival.hash] = (group, class_of(key))
        if old_group is None:
            assert arrival.vector is not None
            outcome["new"] += 1
            vector = arrival.vector.astype("<f4", copy=False).tobytes()
            counts.update({"bytes.uploaded": arrival.size, "bytes.float32": len(vector)})
            fresh[arrival.hash] = {
                "hash": arrival.hash,
                "group": group,
                "guess": arrival.guess,
                "guessed_with": arrival.guessed_with,
                "vector": vector,
            }
            continue
        outcome["corrected"] += 1
        shelves.growth[old_group] -= 1
        if arrival.hash in fresh:
            fresh[arrival.hash]["group"] = group
        else:
            this = images.update().where(images.c.hash == arrival.hash)
            connection.execute(this.values(group=group, held_back=False))
    if fresh:
        connection.execute(images.insert(), list(fresh.values()))
    if shelves.growth:
        now = int(time.time())
        connection.execute(
            _RESIZE, [{"group": g, "more": n, "now": now} for g, n in shelves.growth.items()]
        )
    counts.update({"images.accepted": outcome["new"], "images.duplicate": outcome["duplicate"]})
    commit_counts(connection, counts)
    return outcome


class _Shelves:
    """The open round's groups, for the length of one transaction."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        rows = connection.execute(_OPEN.order_by(groups.c.number)).all()
        self._round = rows[0].round if rows else secrets.randbits(63)
        self._newest: dict[str, int] = {row.key: row.number for row in rows}
        self._sizes = Counter({row.number: row.images for row in rows})
        self.growth = Counter[int]()

    def place(self, key: str, label: str) -> int:
        group: int | None = self._newest.get(key)
        if group is None or self._sizes[group] + self.growth[group] >= limits.GROUP_IMAGES:
            create = groups.insert().values(
                id=secrets.randbits(63),
                round=self._round,
                key=key,
                label=label,
                opened=time.time(),
                open=True,
            )
            group = int(self._connection.execute(create.returning(groups.c.number)).scalar_one())
            self._newest[key] = group
        self.growth[group] += 1
        return group


def open_round(connection: sa.Connection) -> OpenRound:
    query = sa.select(sa.func.total(groups.c.images), sa.func.min(groups.c.opened))
    count, opened = connection.execute(query.where(groups.c.open)).one()
    return OpenRound(int(count), opened)


def close(connection: sa.Connection) -> None:
    connection.execute(groups.update().where(groups.c.open).values(open=False))

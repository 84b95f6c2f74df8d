"""Which arriving pictures the inbox keeps.

It keeps every file that it is given. From a stream (a region, a video, predictions) it keeps no
twin of a picture that it has seen, and few that are near one. Of the node's traffic it first sets
a random sample aside, whatever the head makes of it.
"""

import random
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import sqlalchemy as sa

from fog_service.inbox import likeness, schema, storage
from fog_service.inbox.guesses import NO_GUESS, Guess
from fog_service.inbox.schema import copies, items, thumbnails, vectors
from fogsieve.numerics.arrays import Floats

FILES, PREDICTIONS = "files", "predictions"

TWINS_TRIED = 12  # a picture's nearest neighbours by their features
# In 1 − cosine. Noise alone moves a picture by up to NEAR; most have one of their kind in FAMILIAR.
NEAR, FAMILIAR = 0.03, 0.1
MOST_NEAR = 40  # waiting pictures of one stream that came with a near neighbour
MOST_OF_A_REGION = 500
SURE_LEAD = 4.6  # 100 times as likely as the runner-up

SAMPLED_SHARE = 0.25
MOST_SAMPLED, MOST_SAMPLED_OF_A_REGION = 300, 50  # those with the lowest lots stay

Taught = Callable[[Sequence[bytes]], Collection[bytes]]  # which of these hashes have a label

# Made once, since making a statement takes longer than running it.
_CANDIDATES = storage.with_parts(thumbnails).where(
    items.c.hash.in_(sa.bindparam("hashes", expanding=True))
)
_INSERTS = {table: table.insert() for table in (items, copies, vectors, thumbnails)}


@dataclass
class Sight:
    """A picture that the CNN has seen."""

    name: str
    stream: str  # FILES, PREDICTIONS, or that of one region or video
    vector: Floats
    space: str  # its fingerprint
    copy: bytes
    hash: bytes  # of the original
    camera: str | None = None
    region: str | None = None

    @property
    def is_traffic(self) -> bool:
        """Whether the node was asked to classify it."""
        return self.camera is not None or self.stream == PREDICTIONS


@dataclass
class Admitted:
    kept: int
    distinct: list[Sight]  # all but twins and repeats, whether kept or not


def admit(
    connection: sa.Connection, arrivals: Sequence[tuple[Sight, Guess]], taught: Taught
) -> Admitted:
    def source(arrival: tuple[Sight, Guess]) -> tuple[str, str]:
        return arrival[0].stream, arrival[0].space

    admitted = Admitted(0, [])
    for _, some in groupby(sorted(arrivals, key=source), source):
        _Stream(connection, list(some), taught).admit(admitted)
    storage.keep_best(connection, items.c.sampled, MOST_SAMPLED)
    if storage.count_waiting(connection) > storage.MOST_WAITING:
        storage.keep_best(connection, sa.true(), storage.MOST_WAITING)
    return admitted


class _Stream:
    """New pictures of one stream, beside those that the inbox remembers of it."""

    def __init__(
        self, connection: sa.Connection, arrivals: list[tuple[Sight, Guess]], taught: Taught
    ) -> None:
        self._connection, self._arrivals, self._taught = connection, arrivals, taught
        self._first = arrivals[0][0]
        self._own = items.c.stream == self._first.stream
        query = sa.select(items.c.hash, items.c.sketch)
        old = connection.execute(query.where(self._own, items.c.space == self._first.space)).all()
        self._sketches = [likeness.sketch(sight.vector) for sight, _ in arrivals]
        # The columns of the distances are the old pictures, and then the new ones.
        self._hashes = [row.hash for row in old] + [sight.hash for sight, _ in arrivals]
        self._distances = likeness.distances(
            self._sketches, [row.sketch for row in old] + self._sketches
        )
        self._is_held = np.arange(len(self._hashes)) < len(old)
        self._old = len(old)

    def admit(self, admitted: Admitted) -> None:
        seen_again = Counter[bytes]()
        has_label = self._taught([sight.hash for sight, _ in self._arrivals])
        for n, (sight, guess) in enumerate(self._arrivals):
            held = np.flatnonzero(self._is_held)
            nearest = held[np.argsort(self._distances[n, held])[:TWINS_TRIED]]
            thumbnail = None if sight.stream == FILES else likeness.thumbnail(sight.copy)
            if twin := self._twin(sight, thumbnail, [self._hashes[each] for each in nearest]):
                seen_again[twin] += 1
                continue
            if sight.hash in has_label:
                continue
            admitted.distinct.append(sight)
            isolation, lot = float(self._distances[n, nearest].min(initial=1)), random.random()
            sampled = sight.is_traffic and guess != NO_GUESS and lot < SAMPLED_SHARE
            is_dull = guess.lead >= SURE_LEAD and not guess.unknown and isolation < FAMILIAR
            if sampled or not (sight.is_traffic and is_dull):
                facts = {"lot": lot, "sampled": sampled, "isolation": isolation}
                self._keep(sight, thumbnail, facts | {"sketch": self._sketches[n]})
                self._is_held[self._old + n] = True
                admitted.kept += 1
        for hash, times in seen_again.items():
            again = items.update().where(items.c.hash == hash)
            self._connection.execute(again.values(seen=items.c.seen + times))
        self._trim()

    def _twin(self, sight: Sight, thumbnail: bytes | None, nearest: list[bytes]) -> bytes | None:
        """The hash of an item that makes it needless to ask about this picture."""
        tried = [sight.hash, *nearest] if thumbnail else [sight.hash]
        for row in self._connection.execute(_CANDIDATES, {"hashes": tried}).all():
            if row.hash == sight.hash or (
                thumbnail and row.thumbnails and likeness.are_twins(thumbnail, row.thumbnails)
            ):
                lost_its_label = row.state == schema.LABELLED and not self._taught([row.hash])
                is_wanted_again = row.state == schema.DISMISSED and sight.stream == FILES
                if not lost_its_label and not is_wanted_again:
                    return bytes(row.hash)
                self._connection.execute(items.delete().where(items.c.hash == row.hash))
        return None

    def _keep(self, sight: Sight, thumbnail: bytes | None, facts: dict[str, object]) -> None:
        for name in ("hash", "name", "camera", "region", "stream", "space"):
            facts[name] = getattr(sight, name)
        self._connection.execute(_INSERTS[items], facts | {"arrived": time.time()})
        vector = sight.vector.astype("<f4").tobytes()
        for part, data in ((copies, sight.copy), (vectors, vector), (thumbnails, thumbnail)):
            if data:
                self._connection.execute(_INSERTS[part], {"hash": sight.hash, "data": data})

    def _trim(self) -> None:
        if self._first.stream == FILES or not self._is_held[self._old :].any():
            return
        chosen, sampled = self._own & ~items.c.sampled, self._own & items.c.sampled
        storage.keep_best(self._connection, chosen & (items.c.isolation < NEAR), MOST_NEAR)
        if self._first.camera:
            storage.keep_best(self._connection, chosen, MOST_OF_A_REGION)
            storage.keep_best(self._connection, sampled, MOST_SAMPLED_OF_A_REGION)

"""Which arriving pictures the inbox keeps.

It keeps every file that it is given. From a stream (a region, a video, predictions) it keeps no
twin of a picture that it has seen, and few that are near one. Of the node's traffic it first sets
a random sample aside, whatever the head makes of it.
"""

import random
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sqlalchemy as sa

from fog_service.features import likeness
from fog_service.pictures import NO_ANSWER, Picture, vectors_of
from fog_service.store import catalogue, waiting
from fog_service.store.schema import images, inbox
from fogsieve.numerics.arrays import Floats, squared_distances

# A stream is one of these two, or is named after its region or its video.
FILES, PREDICTIONS = "files", "predictions"

TWINS_TRIED = 12  # a picture's nearest neighbours by their features
# In 1 − cosine. Noise alone moves a picture by up to NEAR; most have one of their kind in FAMILIAR.
NEAR, FAMILIAR = 0.03, 0.1
SURE_LEAD = 4.6  # 100 times as likely as the runner-up
MOST_OF_A_REGION = 500
# So that one scene cannot fill the inbox: of a stream's near pictures, and of a region's sample.
MOST_OF_A_SCENE = 40

SAMPLE_EVERY = 4  # one picture in so many is drawn, and gets that share of the places offered
MOST_SAMPLED = 300  # those with the lowest lots stay

# Made once, since making a statement takes longer than running it.
_HELD = sa.select(images.c.hash).join(inbox).order_by(inbox.c.image.desc())
_HELD = _HELD.where(inbox.c.stream == sa.bindparam("stream")).limit(waiting.MOST_WAITING)
_KNOWN = (
    sa.select(images.c.hash, inbox.c.thumbnail, inbox.c.dismissed)
    .join(inbox)
    .where(images.c.hash.in_(sa.bindparam("hashes", expanding=True)))
)
_NUMBER = sa.select(images.c.number).where(images.c.hash == sa.bindparam("hash")).scalar_subquery()
_SEE_AGAIN = (
    inbox.update().where(inbox.c.image == _NUMBER).values(seen=inbox.c.seen + sa.bindparam("times"))
)


@dataclass
class Choice:
    """What is to become of some pictures of one stream."""

    stream: str
    kept: dict[Picture, dict[str, Any]] = field(default_factory=dict)  # with their inbox columns
    taught: list[Picture] = field(default_factory=list)  # they may bring a copy that is lacking
    seen_again: Counter[bytes] = field(default_factory=Counter)


class Intake:
    """Choosing takes a while, and needs only to read. One thread at a time may call it."""

    def __init__(self) -> None:
        self._sketches: dict[tuple[bytes, str], Floats] = {}  # by hash and feature space

    def choose(
        self,
        connection: sa.Connection,
        stream: str,
        pictures: list[Picture],
        lacking: Collection[str] = (),
    ) -> Choice:
        """The pictures share a feature space. They have answers and, unless files, thumbnails.

        Those of the classes that their region is `lacking` are kept, however sure the model is.
        """
        choice, new = Choice(stream), likeness.sketches(vectors_of(pictures))
        old = self._held(connection, stream, pictures[0].space)
        # The columns of the distances are the old pictures, and then the new ones.
        hashes = [*old, *(picture.hash for picture in pictures)]
        distances = squared_distances(new, np.array([*old.values(), *new])) / 2
        is_held = np.arange(len(hashes)) < len(old)
        records = catalogue.records(connection, hashes[len(old) :], "")
        thumbnails: dict[bytes, bytes] = {}  # of the new ones that are kept
        for n, picture in enumerate(pictures):
            held = np.flatnonzero(is_held)
            nearest = held[np.argsort(distances[n, held])[:TWINS_TRIED]]
            tried = [picture.hash, *(hashes[each] for each in nearest)]
            record = records.get(picture.hash)
            if record and picture.origin and record.hash != picture.hash:
                continue  # it shares a bare fingerprint, so the catalogue would store nothing of it
            if is_taught := record and record.is_labelled:
                choice.taught.append(picture)
            if twin := _twin(connection, stream, picture.thumbnail, tried, thumbnails):
                choice.seen_again[twin] += 1
            elif not is_taught:
                isolation = float(distances[n, nearest].min(initial=1))
                if facts := _facts(picture, stream, lacking, isolation):
                    choice.kept[picture] = facts | {"thumbnail": picture.thumbnail}
                    thumbnails[picture.hash], is_held[len(old) + n] = picture.thumbnail, True
        return choice

    def _held(self, connection: sa.Connection, stream: str, space: str) -> dict[bytes, Floats]:
        """The sketches of the pictures that the inbox remembers of a stream."""
        if len(self._sketches) > 2 * waiting.MOST_WAITING:
            self._sketches = {}
        hashes, sketches = connection.scalars(_HELD, {"stream": stream}).all(), self._sketches
        if lacking := [hash for hash in hashes if (hash, space) not in sketches]:
            rows = connection.execute(
                catalogue.with_vectors(space).where(images.c.hash.in_(lacking))
            )
            for picture in (catalogue.picture_of(row) for row in rows if row.vector):
                (sketches[picture.hash, space],) = likeness.sketches(vectors_of([picture]))
        return {hash: sketches[hash, space] for hash in hashes if (hash, space) in sketches}


def _twin(
    connection: sa.Connection,
    stream: str,
    thumbnail: bytes,
    tried: Sequence[bytes],
    new: dict[bytes, bytes],
) -> bytes | None:
    """The first of those tried that makes it needless to ask. The very first is its own hash."""
    rows = connection.execute(_KNOWN, {"hashes": tried})
    # A file that was dismissed, and is given again, is wanted after all.
    known = {row.hash: row.thumbnail for row in rows if not (row.dismissed and stream == FILES)}
    known |= new
    if tried[0] in known:
        return tried[0]
    return likeness.twin_among(thumbnail, {hash: known[hash] for hash in tried if hash in known})


def _facts(
    picture: Picture, stream: str, lacking: Collection[str], isolation: float
) -> dict[str, Any] | None:
    """Its columns in the inbox, if it is worth keeping."""
    answer, lot = picture.answer, random.random()
    is_traffic = picture.origin is not None or stream == PREDICTIONS
    sampled = is_traffic and answer != NO_ANSWER and lot < 1 / SAMPLE_EVERY
    is_dull = answer.lead >= SURE_LEAD and not answer.unknown and isolation < FAMILIAR
    if is_traffic and is_dull and not sampled and answer.label not in lacking:
        return None
    return {"stream": stream, "lot": lot, "sampled": sampled, "isolation": isolation}


def store(connection: sa.Connection, choices: Sequence[Choice]) -> None:
    for choice in choices:
        if pictures := [*choice.kept, *choice.taught]:
            records = catalogue.keep(connection, pictures)
        if rows := [{"image": records[p.hash].number, **facts} for p, facts in choice.kept.items()]:
            connection.execute(inbox.insert().prefix_with("OR REPLACE"), rows)
            waiting.set_dismissed(connection, [picture.hash for picture in choice.kept], False)
            _trim(connection, choice.stream, of_region=pictures[0].origin is not None)
        if again := [{"hash": hash, "times": n} for hash, n in choice.seen_again.items()]:
            connection.execute(_SEE_AGAIN, again)
    if any(choice.kept for choice in choices):
        waiting.keep_best(connection, inbox.c.sampled, MOST_SAMPLED)
        if waiting.count(connection) > waiting.MOST_WAITING:
            waiting.keep_best(connection, sa.true(), waiting.MOST_WAITING)


def _trim(connection: sa.Connection, stream: str, of_region: bool) -> None:
    own = inbox.c.stream == stream
    if stream != FILES:
        waiting.keep_best(
            connection, own & ~inbox.c.sampled & (inbox.c.isolation < NEAR), MOST_OF_A_SCENE
        )
    if of_region:
        waiting.keep_best(connection, own & ~inbox.c.sampled, MOST_OF_A_REGION)
        waiting.keep_best(connection, own & inbox.c.sampled, MOST_OF_A_SCENE)

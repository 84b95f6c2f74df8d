"""What the inbox offers to be labelled next: chosen pictures, and some of the random sample."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from fog_service.inbox import choosing, schema, storage
from fog_service.inbox.guesser import Guesser
from fog_service.inbox.guesses import Guess
from fog_service.inbox.schema import items, vectors
from fog_service.inbox.storage import IS_WAITING, Row
from fog_service.store.summaries import stacked
from fogsieve.feature_space import FeatureSpace
from fogsieve.numerics.arrays import Floats
from fogsieve.replies import InboxItem, InboxOffer

SAMPLE_EVERY = 4  # one place in so many goes to the random sample, while any of it waits
# Choosing takes time as the square of the pictures. From a larger inbox it takes those that came
# most isolated, so that no odd one is missed, and others by lot, which stand for the rest.
SHORTLIST, ISOLATED = 1_500, 300
DISMISSED = 200  # the newest count as labelled, so that their like is not offered next
MOST_ALIKE = 40  # listed with one picture

_WITH_VECTORS = storage.with_parts(vectors)


def offer(
    connection: sa.Connection,
    guesser: Guesser,
    space: FeatureSpace,
    taught: Floats,
    limit: int,
    only_sample: bool,
) -> InboxOffer:
    """The chooser never sees the sample, which is offered by lot: so those labelled are fair."""
    by_lot = _WITH_VECTORS.where(IS_WAITING).order_by(items.c.lot)
    sample = list(connection.execute(by_lot.where(items.c.sampled).limit(limit)))
    places = 0 if only_sample else limit - min(len(sample), limit // SAMPLE_EVERY)
    chosen = _chosen(connection, guesser, space, taught, places) if places else []
    if len(chosen) < places:  # the rest are past the shortlist, or await their new vectors
        others = items.c.hash.not_in([bytes.fromhex(item["id"]) for item in chosen])
        rest = connection.execute(
            by_lot.where(~items.c.sampled, others).limit(places - len(chosen))
        )
        chosen += _described(list(rest), guesser)
    for n, item in enumerate(_described(sample[: limit - len(chosen)], guesser), 1):
        chosen.insert(n * SAMPLE_EVERY - 1, item)
    return {"waiting": storage.count_waiting(connection), "items": chosen}


def _chosen(
    connection: sa.Connection, guesser: Guesser, space: FeatureSpace, taught: Floats, count: int
) -> list[InboxItem]:
    in_space = items.c.space == space.fingerprint
    rows, shares = _shortlist(connection, IS_WAITING & ~items.c.sampled & in_space)
    dismissed = sa.select(vectors.c.data).join(items)
    dismissed = dismissed.where(items.c.state == schema.DISMISSED, in_space)
    newest = connection.scalars(dismissed.order_by(items.c.settled.desc()).limit(DISMISSED)).all()
    labelled = np.concatenate([taught, stacked(newest, space)])

    pool = stacked((row.vectors for row in rows), space)
    guesses, classifier = guesser.guess(rows, list(pool)), guesser.classifier
    sizes = {each.name: each.images for each in classifier.head.classes} if classifier else {}
    # A scene that keeps coming back matters more, but must not drown the odd one.
    weights = choosing.doubts(guesses, sizes) * shares * (1 + np.log([row.seen for row in rows]))
    return [
        {
            **_item(rows[pick.index], guesses[pick.index]),
            "group": rows[pick.group].hash.hex(),
            "alike": [rows[index].hash.hex() for index in pick.alike[:MOST_ALIKE]],
        }
        for pick in choosing.choose(pool, labelled, weights, guesses, count)
    ]


def _shortlist(
    connection: sa.Connection, which: sa.ColumnElement[bool]
) -> tuple[list[Row], Floats]:
    """The pictures to choose among, and for how many each one stands."""
    query = sa.select(items.c.hash).where(which).order_by(items.c.lot)
    by_lot = connection.scalars(query).all()
    most_isolated = query.order_by(None).order_by(items.c.isolation.desc()).limit(ISOLATED)
    isolated = set(connection.scalars(most_isolated))
    others = [hash for hash in by_lot if hash not in isolated]
    drawn = others[: SHORTLIST - ISOLATED]
    rows = storage.find(connection, [*isolated, *drawn], vectors)
    return rows, np.array([1 if r.hash in isolated else len(others) / len(drawn) for r in rows])


def _described(rows: Sequence[Row], guesser: Guesser) -> list[InboxItem]:
    guesses = guesser.guess(rows, [storage.vector_of(row) for row in rows])
    return list(map(_item, rows, guesses))


def _item(row: Row, guess: Guess) -> InboxItem:
    return {
        "id": row.hash.hex(),
        "name": row.name,
        "camera": row.camera,
        "region": row.region,
        "guess": guess.label,
        "confidence": guess.confidence and round(guess.confidence, 6),
        "unknown": guess.unknown,
        "time": row.arrived,
        "seen": row.seen,
        "sampled": row.sampled,
        "group": row.hash.hex(),
        "alike": [],
    }

"""What the inbox offers to be labelled next: chosen pictures, and some of the random sample."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from fog_service.classifier.judge import Judge
from fog_service.inbox import choosing, doubtful
from fog_service.inbox.intake import SAMPLE_EVERY
from fog_service.pictures import Picture
from fog_service.store import catalogue, summaries, waiting
from fog_service.store.catalogue import Row, picture_of, stacked
from fog_service.store.schema import images, inbox, vectors
from fog_service.store.waiting import IS_WAITING
from fogsieve.feature_space import FeatureSpace
from fogsieve.replies import InboxItem, InboxOffer

# Choosing takes time as the square of the pictures. From a larger inbox it takes those that came
# most isolated, so that no odd one is missed, and others by lot, which stand for the rest.
SHORTLIST, ISOLATED = 1_500, 300
DISMISSED = 200  # the newest count as labelled, so that their like is not offered next
MOST_ALIKE = 40  # listed with one picture


def offer(
    connection: sa.Connection, judge: Judge, space: FeatureSpace, limit: int, only_sample: bool
) -> InboxOffer:
    """Counting regions' frames come first. They get the sample's share of places, and any left."""
    frames = [] if only_sample else _items(doubtful.rows(connection, limit), judge)
    places = limit - min(len(frames), math.ceil(limit / SAMPLE_EVERY))
    pictures = _pictures(connection, judge, space, places, only_sample)
    items = frames[: limit - len(pictures)] + pictures
    return {"waiting": waiting.count(connection), "items": items}


def _pictures(
    connection: sa.Connection, judge: Judge, space: FeatureSpace, limit: int, only_sample: bool
) -> list[InboxItem]:
    """The chooser never sees the sample, which is offered by lot: so those labelled are fair."""

    def by_lot(which: sa.ColumnElement[bool], count: int) -> list[Row]:
        numbers = waiting.NUMBERS.where(IS_WAITING, images.c.scene.is_(None), which)
        numbers = numbers.order_by(inbox.c.lot).limit(count)
        return _rows(connection, space, connection.scalars(numbers).all())

    drawn = by_lot(inbox.c.sampled, limit)
    places = 0 if only_sample else limit - min(len(drawn), limit // SAMPLE_EVERY)
    chosen = _chosen(connection, judge, space, places) if places else []
    if len(chosen) < places:  # the rest are past the shortlist, or await their new vectors
        others = images.c.hash.not_in([bytes.fromhex(item["id"]) for item in chosen])
        chosen += _items(by_lot(~inbox.c.sampled & others, places - len(chosen)), judge)
    for n, item in enumerate(_items(drawn[: limit - len(chosen)], judge), 1):
        chosen.insert(n * SAMPLE_EVERY - 1, item)
    return chosen


def sample(connection: sa.Connection, space: FeatureSpace) -> list[Picture]:
    query = waiting.items(space.fingerprint).where(IS_WAITING, inbox.c.sampled)
    return [replace(picture_of(row), thumbnail=row.thumbnail) for row in connection.execute(query)]


def _chosen(
    connection: sa.Connection, judge: Judge, space: FeatureSpace, count: int
) -> list[InboxItem]:
    shares = _shortlist(connection, space)
    rows = _rows(connection, space, list(shares))
    dismissed = sa.select(vectors.c.vector).select_from(inbox.join(images).join(vectors))
    dismissed = dismissed.where(inbox.c.dismissed, vectors.c.space == space.fingerprint)
    newest = connection.scalars(dismissed.order_by(images.c.touched.desc()).limit(DISMISSED))
    labelled = np.concatenate([summaries.newest(connection, space).vectors, stacked(newest, space)])

    pictures = judge.answer(list(map(picture_of, rows)))
    answers, classifier = [picture.answer for picture in pictures], judge.classifier
    sizes = {each.name: each.images for each in classifier.head.classes} if classifier else {}
    weights = choosing.doubts(answers, sizes) * [shares[row.number] for row in rows]
    pool = stacked((row.vector for row in rows), space)
    had = [judge.of(each.origin).lessons.get(each.answer.label or "", 0) for each in pictures]
    picks = choosing.choose(pool, labelled, weights, answers, count, choosing.Turns(pictures, had))
    return [
        {
            **_item(rows[pick.index], pictures[pick.index]),
            "group": rows[pick.group].hash.hex(),
            "alike": [rows[index].hash.hex() for index in pick.alike[:MOST_ALIKE]],
        }
        for pick in picks
    ]


def _shortlist(connection: sa.Connection, space: FeatureSpace) -> dict[int, float]:
    """The numbers of the pictures to choose among, and for how many each one stands."""
    is_ready = catalogue.has_vector(images.c.number, space.fingerprint)
    query = waiting.NUMBERS.where(IS_WAITING, ~inbox.c.sampled, is_ready)
    isolated = set(connection.scalars(query.order_by(inbox.c.isolation.desc()).limit(ISOLATED)))
    others = [n for n in connection.scalars(query.order_by(inbox.c.lot)) if n not in isolated]
    drawn = others[: SHORTLIST - ISOLATED]
    return dict.fromkeys(isolated, 1.0) | {n: len(others) / len(drawn) for n in drawn}


def _rows(connection: sa.Connection, space: FeatureSpace, numbers: Sequence[int]) -> list[Row]:
    query = waiting.items(space.fingerprint).where(inbox.c.image.in_(numbers))
    return sorted(connection.execute(query), key=lambda row: row.lot)


def _items(rows: Sequence[Row], judge: Judge) -> list[InboxItem]:
    return list(map(_item, rows, judge.answer(list(map(picture_of, rows)))))


def _item(row: Row, picture: Picture) -> InboxItem:
    return {
        "id": row.hash.hex(),
        "name": row.name,
        "camera": row.camera,
        "region": row.region,
        "guess": picture.answer.likeliest,
        "confidence": picture.answer.confidence,
        "unknown": picture.answer.unknown,
        "time": row.time,
        "count": picture.scene is not None,
        "seen": row.seen,
        "sampled": row.sampled,
        "group": row.hash.hex(),
        "alike": [],
    }

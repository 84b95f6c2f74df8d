"""From closed groups to parcels in the outbox."""

import time
from collections.abc import Callable
from itertools import takewhile
from typing import Any

import numpy as np
import sqlalchemy as sa

from fog_service.selection.packing import Group, groups_in_first_parcel, pack
from fog_service.selection.summarise import Outcome
from fog_service.store import outbox
from fog_service.store.schema import groups, images
from fog_service.store.totals import commit_counts
from fogsieve.feature_space import FeatureSpace
from fogsieve.link import messages
from fogsieve.link.counters import Readings
from fogsieve.service.database import Database
from fogsieve.v1 import link_pb2 as pb

DUE = ~groups.c.open & (groups.c.packed != groups.c.revision)
NOTHING = Outcome(selected=0, retained=0, held_back=np.zeros(0, np.int64))


def is_due(connection: sa.Connection) -> bool:
    return bool(connection.scalar(sa.exists().where(DUE).select()))


def pack_next(
    db: Database, terms: messages.Terms, space: FeatureSpace, observe: Callable[[str, float], None]
) -> bool:
    """Make one parcel of the oldest due groups, if there are any."""
    started = time.perf_counter()
    with db.read() as connection:
        due = connection.execute(groups.select().where(DUE).order_by(groups.c.number)).all()
        if not due:
            return False
        same_round = list(takewhile(lambda group: group.round == due[0].round, due))
        sizes = [group.images for group in same_round]
        batch = same_round[: groups_in_first_parcel(sizes, space.dimensions)]
        in_round = sa.select(groups.c.key, groups.c.number).where(groups.c.round == batch[0].round)
        members = connection.execute(in_round).all()
        filled = [group for group in batch if group.images]
        loaded = [_load(connection, group, space) for group in filled]

    parcel = pb.Parcel(round=batch[0].round, more=len(batch) < len(due))
    for group in batch:
        parcel.groups.add(
            id=group.id, revision=group.revision, label=group.label, images=group.images
        )
    outcomes: list[Outcome] = []
    if filled:
        parcel.payload, outcomes = pack(
            [group for group, _ in loaded],
            min(member.number for member in members),
            {member.key for member in members},
            terms.profile,
            terms.seed,
        )
        parcel.space.CopyFrom(messages.space_to_proto(space))
        observe("selection", time.perf_counter() - started)

    with db.write() as connection:
        revisions = sa.select(groups.c.number, groups.c.revision)
        now = connection.execute(revisions.where(groups.c.number.in_([g.number for g in batch])))
        if set(now) != {(group.number, group.revision) for group in batch}:
            return True  # corrected or dropped meanwhile; the next call starts over
        opened = min((group.opened for group in filled if not group.packed), default=None)
        number = outbox.append(connection, parcel, opened)
        results = {g.number: (o, n) for g, o, (_, n) in zip(filled, outcomes, loaded, strict=True)}
        counts = Readings({"bytes.encoded": len(parcel.payload)})
        for group in batch:
            outcome, numbers = results.get(group.number, (NOTHING, []))
            _mark_packed(connection, group, number, outcome, numbers)
            for stage in ("selected", "retained"):
                more = getattr(outcome, stage) - getattr(group, stage)
                counts.update(
                    {f"images.{stage}": more, f"bytes.{stage}": more * 4 * space.dimensions}
                )
        commit_counts(connection, counts)
    return True


def _load(
    connection: sa.Connection, group: sa.Row[Any], space: FeatureSpace
) -> tuple[Group, list[int]]:
    """The group's vectors and their images' numbers, in an order that uploading has no say in."""
    query = sa.select(images.c.hash, images.c.number, images.c.vector)
    rows = sorted(connection.execute(query.where(images.c.group == group.number)))
    vectors = np.frombuffer(bytearray().join(row[2] for row in rows), "<f4")
    before = (groups.c.key == group.key) & (groups.c.number < group.number)
    earlier = int(connection.scalar(sa.select(sa.func.total(groups.c.images)).where(before)) or 0)
    loaded = Group(group.number, group.key, vectors.reshape(-1, space.dimensions), earlier)
    return loaded, [row[1] for row in rows]


def _mark_packed(
    connection: sa.Connection, group: sa.Row[Any], parcel: int, outcome: Outcome, numbers: list[int]
) -> None:
    connection.execute(
        groups.update().where(groups.c.number == group.number),
        {
            "packed": group.revision,
            "parcel": parcel,
            "selected": outcome.selected,
            "retained": outcome.retained,
        },
    )
    if group.packed or len(outcome.held_back):
        chosen = images.c.number.in_([numbers[index] for index in outcome.held_back])
        differs = (images.c.group == group.number) & (images.c.held_back != chosen)
        connection.execute(images.update().where(differs).values(held_back=chosen))

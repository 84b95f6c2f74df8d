"""Changes to one open round, gathered for the length of a transaction."""

import secrets
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from fog_service.classifier.class_list import Classes
from fog_service.store import ledger, rounds, schema
from fog_service.store.catalogue import Record
from fog_service.store.schema import groups, images, members, repeats
from fogsieve import labels, limits
from fogsieve.v1 import link_pb2 as pb

_IN_ROUND = sa.select(groups.c.number, groups.c.key, groups.c.images).where(
    groups.c.round == sa.bindparam("round")
)
_THIS_ROUND = schema.rounds.c.number == sa.bindparam("round")
_LEAVE = members.delete().where(
    members.c.image == sa.bindparam("image"), members.c.group == sa.bindparam("left")
)
_RELIST = (
    members.update()
    .where(members.c.image == sa.bindparam("repeated"), ~members.c.lists)
    .where(sa.exists().where(images.c.number == members.c.image, images.c.group == members.c.group))
    .values(lists=True)
)
_UNREPEAT = repeats.delete().where(repeats.c.image == sa.bindparam("taught"))


@dataclass
class Accepted:
    new: int = 0
    duplicate: int = 0
    moved: Counter[str] = field(default_factory=Counter)  # corrections, by the class that they left
    closed_another: bool = False  # round, which held some of the same pictures
    of_regions: bool = False  # some of the pictures came from a region


class RoundWriter:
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

    def teach(self, picture: Record, label: str) -> bool:
        """Returns whether it was not moved out of another class."""
        self._follow(picture)
        key, old = labels.key(label), self._classes.get(picture.key or "")
        is_new = picture.fate not in (pb.LIVE, pb.FOREIGN) or picture.key == key
        is_new |= old is not None and old == self._classes.get(key)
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

    def remove(self, picture: Record) -> None:
        """Cover it with a group that is deleted from the start."""
        self._follow(picture)
        group = self._group_with_room("", "", pb.DELETED)
        self._moves[picture.number] = picture.group, group

    def repeat(self, picture: Record, label: str) -> None:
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
            execute(_RELIST, [{"repeated": n} for n in self._repeats])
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

    def _follow(self, picture: Record) -> None:
        """Close any other open round that holds the picture, so that this one comes after it."""
        if picture.rank is None and picture.round not in (None, self._round.number):
            closed = rounds.close(self._connection, schema.rounds.c.number == picture.round)
            self._accepted.closed_another |= bool(closed)

    def _group_with_room(self, key: str, label: str, fate: int = pb.LIVE) -> int:
        group = self._newest.get(key)
        if group is None or self._sizes[group] >= limits.GROUP_IMAGES:
            create = groups.insert().values(
                id=secrets.randbits(63),
                round=self._round.number,
                key=key,
                label=label,
                fate=fate,
                known=self._all_known or key in self._classes,
            )
            group = int(self._connection.execute(create.returning(groups.c.number)).scalar_one())
            self._newest[key] = group
        self._sizes[group] += 1
        return group

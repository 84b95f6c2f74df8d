"""The store's count of changes, and the marks that say which of them training must act on."""

from dataclasses import dataclass, fields

import sqlalchemy as sa

from fogsieve.feature_space import FeatureSpace
from server_service.store.schema import store


@dataclass(frozen=True)
class Move:
    """A change of backbone that is under way."""

    space: FeatureSpace
    without: list[str]  # the names of the nodes that it does not wait for
    accept_loss: list[str]  # and of those that may lack pictures


@dataclass(frozen=True)
class Marks:
    """Every change to the training data has a number. A mark is the last change of some kind."""

    change: int  # the last of all
    wanted: int  # that completed a round
    forced: int  # after which a head must go out
    undone: int  # that took something back
    trained: int  # that the last training run saw
    orders: int  # counts drops and revocations, which open streams must pass on
    head: int | None  # the current version
    held: bool  # rolled back
    error: str | None  # why the last training run failed
    space: FeatureSpace | None  # fixed by the first parcel
    backbone: str
    move: Move | None

    @property
    def fingerprint(self) -> str:
        return self.space.fingerprint if self.space else ""

    @property
    def has_untrained_changes(self) -> bool:
        return self.change > self.trained

    @property
    def has_untrained_round(self) -> bool:
        return self.wanted > self.trained

    @property
    def must_publish(self) -> bool:
        return self.forced > self.trained

    @property
    def must_unlearn(self) -> bool:
        return self.undone > self.trained


_MARKS = sa.select(*(store.c[field.name] for field in fields(Marks)))


def marks(connection: sa.Connection) -> Marks:
    row = connection.execute(_MARKS).one()._asdict()
    space, move = row.pop("space"), row.pop("move")
    move = move and Move(**move | {"space": FeatureSpace(**move["space"])})
    return Marks(**row, move=move, space=FeatureSpace(**space) if space else None)


def count_change(connection: sa.Connection, *also: str) -> None:
    """Note a change to the training data, and move the marks named in `also` up to it."""
    after = store.c.change + 1
    connection.execute(store.update().values(dict.fromkeys(("change", *also), after)))


def count_order(connection: sa.Connection) -> None:
    """Make every open stream look again at its node's access and dropped groups."""
    connection.execute(store.update().values(orders=store.c.orders + 1))

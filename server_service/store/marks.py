"""The store's count of changes, and the marks that say which of them training must act on."""

from typing import Any

import sqlalchemy as sa

from fogsieve.feature_space import FeatureSpace
from server_service.store import schema


def marks(connection: sa.Connection) -> sa.Row[Any]:
    """The store's changing columns."""
    fixed = {"backbone", "profile", "seed", "certificate", "private_key"}
    return connection.execute(sa.select(*(c for c in schema.store.c if c.name not in fixed))).one()


def space_of(row: sa.Row[Any]) -> FeatureSpace | None:
    return FeatureSpace(**row.space) if row.space else None


def count_change(connection: sa.Connection, *also: str) -> None:
    """Note a change to the training data, and move the marks named in `also` up to it."""
    after = schema.store.c.change + 1
    connection.execute(schema.store.update().values(dict.fromkeys(("change", *also), after)))


def count_order(connection: sa.Connection) -> None:
    """Make every open stream look again at its node's access and dropped groups."""
    connection.execute(schema.store.update().values(orders=schema.store.c.orders + 1))

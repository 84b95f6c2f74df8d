"""The directions that the server will have once the outbox is empty, and so the next parcel's."""

import sqlalchemy as sa

from fog_service.store.schema import directions
from fogsieve.coding.directions import Directions
from fogsieve.feature_space import FeatureSpace


def sent(connection: sa.Connection, space: FeatureSpace) -> Directions | None:
    query = sa.select(directions.c.data).where(directions.c.space == space.fingerprint)
    data = connection.scalar(query)
    return Directions.from_bytes(data) if data else None


def keep(connection: sa.Connection, space: FeatureSpace, new: Directions) -> None:
    forget(connection)
    connection.execute(directions.insert().values(space=space.fingerprint, data=new.to_bytes()))


def forget(connection: sa.Connection) -> None:
    """Always safe: the next parcel then builds on nothing."""
    connection.execute(directions.delete())

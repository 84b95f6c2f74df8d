"""The directions that each node has sent, on which its next parcel builds."""

import sqlalchemy as sa

from fogsieve.coding.directions import Directions
from server_service.store.schema import directions


def of_node(connection: sa.Connection, node: int) -> Directions | None:
    data = connection.scalar(sa.select(directions.c.data).where(directions.c.node == node))
    return Directions.from_bytes(data) if data else None


def keep(connection: sa.Connection, node: int, new: Directions) -> None:
    forget(connection, node)
    connection.execute(directions.insert().values(node=node, data=new.to_bytes()))


def forget(connection: sa.Connection, node: int) -> None:
    """If the node builds on them all the same, it is made to pack its parcels again."""
    connection.execute(directions.delete().where(directions.c.node == node))

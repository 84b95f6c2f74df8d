"""What has arrived of each node's unfinished parcel."""

import sqlalchemy as sa

from fogsieve.link import chunks
from server_service.store.schema import pieces


def save(connection: sa.Connection, node: int, parcel: bytes, start: int, data: bytes) -> None:
    """Keep part of a parcel, so that a broken link resumes on any replica."""
    outdated = (pieces.c.parcel != parcel) | (pieces.c.start >= start)
    connection.execute(pieces.delete().where(pieces.c.node == node, outdated))
    connection.execute(pieces.insert().values(node=node, parcel=parcel, start=start, data=data))


def load(connection: sa.Connection, node: int) -> chunks.Assembler:
    arrived = chunks.Assembler()
    query = pieces.select().where(pieces.c.node == node).order_by(pieces.c.start)
    for piece in connection.execute(query):
        # A dying stream and its successor may both have saved the same stretch.
        if piece.start <= len(arrived.data):
            arrived.id = piece.parcel
            arrived.data[piece.start :] = piece.data
    return arrived

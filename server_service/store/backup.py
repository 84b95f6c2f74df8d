"""Whole copies of a store: to a backup file, and from SQLite to PostgreSQL."""

from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from fogsieve.errors import ConflictError, NotFoundError
from fogsieve.service.database import Database, Sqlite
from server_service.store import schema
from server_service.store.backends import STORE_FILE, open_backend

COUNTED = (schema.nodes, schema.classes, schema.rounds)


def back_up(source: Database, folder: Path) -> Path:
    """One moment of a running store, of either kind, as a SQLite file."""
    with closing(Sqlite(folder / STORE_FILE)) as target:
        _copy(source, target)
    return target.path


def copy_to_postgres(data: Path, database_url: str) -> None:
    if not (data / STORE_FILE).exists():
        raise NotFoundError(f"there is no {STORE_FILE} in {data}: name the server's folder")
    with (
        closing(open_backend(data, None)) as source,
        closing(open_backend(data, database_url)) as target,
    ):
        source.migrate(schema.FORMAT)
        _copy(source, target)


def _copy(source: Database, target: Database) -> None:
    target.migrate(schema.FORMAT)
    with source.read() as reader, target.write() as writer:
        if writer.scalar(sa.select(schema.store.c.seed)) is not None:
            raise ConflictError("that database already holds a store: name an empty one")
        for table in schema.metadata.sorted_tables:
            rows = reader.execute(table.select().execution_options(yield_per=16)).mappings()
            for some in rows.partitions():
                writer.execute(table.insert(), [dict(row) for row in some])
        if writer.dialect.name == "postgresql":
            for table in COUNTED:
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                writer.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))

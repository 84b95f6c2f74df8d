"""Opening a service's database: durable, private, of a known format, with one writer at a time."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from filelock import FileLock, Timeout

from fogsieve.errors import ConflictError, FullError, InvalidError, UnavailableError

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Format:
    """A schema, its version, and the Alembic revisions that lead to it."""

    metadata: sa.MetaData
    version: str
    revisions: Path


class Database:
    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        self._writer, self._next_writer = threading.Lock(), threading.Lock()
        self._queue = threading.Lock()  # of writers that are not urgent

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One consistent view, which blocks no writer."""
        with expected_failures(), self.engine.begin() as connection:
            self._begin(connection, write=False)
            yield connection

    @contextmanager
    def write(self, urgent: bool = False) -> Iterator[sa.Connection]:
        """A transaction that no other overlaps, and that is on disk once the block ends.

        An urgent one goes before all that are waiting.
        """
        with nullcontext() if urgent else self._queue:
            with self._next_writer:
                self._writer.acquire()
            try:
                with expected_failures(), self.engine.begin() as connection:
                    self._begin(connection, write=True)
                    yield connection
            finally:
                self._writer.release()

    async def reading(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`query(connection, ...)` in a read of its own, in a thread, so that no loop waits."""
        return await _in_thread(self.read, query, *args, **kwargs)

    async def writing(
        self, change: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """The same in a write."""
        return await _in_thread(self.write, change, *args, **kwargs)

    def close(self) -> None:
        self.engine.dispose()

    def _begin(self, connection: sa.Connection, write: bool) -> None:
        raise NotImplementedError

    def migrate(self, current: Format) -> None:
        with self.write() as connection:
            found = None
            if sa.inspect(connection).has_table("alembic_version"):
                found = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
            if found == current.version:
                return
            if found is not None and not (current.revisions / f"{found}.py").exists():
                raise ConflictError(
                    f"the stored data has format {found}, and this fogsieve reads up to"
                    f" {current.version}: upgrade fogsieve"
                )
            from alembic import command, config  # slow to import, and rarely needed

            alembic = config.Config(attributes={"connection": connection})
            alembic.set_main_option("script_location", "fogsieve.service:migrations")
            alembic.set_main_option("path_separator", "newline")
            alembic.set_main_option("version_locations", str(current.revisions).replace("%", "%%"))
            if found is None:
                current.metadata.create_all(connection)
                command.stamp(alembic, current.version)
            else:
                command.upgrade(alembic, current.version)


class Sqlite(Database):
    """A database file in a folder that this process alone may use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged = False  # a statement has found the file to be corrupt
        self._lock = FileLock(path.parent / "lock", blocking=False, mode=0o600, thread_local=False)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
            path.touch(mode=0o600)
            path.chmod(0o600)  # a copied-in backup may have come with wider rights
        except Timeout:
            raise ConflictError(
                f"another fogsieve is using {path.parent}: stop it, or choose another --data"
            ) from None
        except OSError as error:
            raise InvalidError(f"cannot store data in {path.parent}: {error.strerror}") from None
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"isolation_level": None, "timeout": 30},
            max_overflow=-1,
            hide_parameters=True,
        )
        sa.event.listen(engine, "connect", _configure)
        sa.event.listen(engine, "handle_error", self._note_damage)
        super().__init__(engine)

    def wipe_log(self) -> bool:
        """Empty the write-ahead log, where deleted data lingers. False if it is long in use."""
        with expected_failures(), self.engine.connect() as connection:
            connection.detach()  # so that no other user gets its short patience
            connection.exec_driver_sql("PRAGMA busy_timeout=200")
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()

    def close(self) -> None:
        super().close()
        self._lock.release()

    def _begin(self, connection: sa.Connection, write: bool) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    def _note_damage(self, context: sa.engine.ExceptionContext) -> None:
        self.damaged |= is_damage(context.original_exception)


def is_damage(error: BaseException | None) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the higher bits give a finer cause
    is_garbled = str(error).startswith("Could not decode to UTF-8")  # which has no code
    return is_garbled or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


async def _in_thread(
    begin: Callable[[], AbstractContextManager[sa.Connection]],
    work: Callable[..., T],
    *args: Any,
    **kwargs: Any,
) -> T:
    def transaction() -> T:
        with begin() as connection:
            return work(connection, *args, **kwargs)

    return await asyncio.to_thread(transaction)


def _configure(connection: sqlite3.Connection, _record: Any) -> None:
    connection.executescript(
        "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON;"
        "PRAGMA journal_size_limit=16777216; PRAGMA secure_delete=ON;"
        "PRAGMA fullfsync=ON"  # on macOS a plain fsync leaves the data in the drive's cache
    )


@contextmanager
def expected_failures() -> Iterator[None]:
    try:
        yield
    except sa.exc.TimeoutError as error:
        raise UnavailableError("the database has no connection to spare") from error
    except sa.exc.DBAPIError as error:
        code = getattr(error.orig, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_FULL:
            raise FullError("the disk is full: free some space, and work resumes") from error
        if isinstance(error, sa.exc.OperationalError) or is_damage(error.orig):
            raise UnavailableError(f"the database failed: {error.orig}") from error
        raise

"""The two databases, and the two things that replicas ask of them: news, and one trainer."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from fogsieve.errors import InvalidError, UnavailableError
from fogsieve.service.database import Database, Sqlite, expected_failures

STORE_FILE = "server.db"
WRITER_LOCK, TRAINER_LOCK = 0x666F6701, 0x666F6702
# Both ends give up on a silent peer in about 10 s, which frees a dead replica's locks.
KEEPALIVE = {"keepalives_idle": 4, "keepalives_interval": 2, "keepalives_count": 3}


class Backend(Database):
    """As a single process needs it."""

    on_news: Callable[[], None] = staticmethod(lambda: None)

    @contextmanager
    def announce(self) -> Iterator[sa.Connection]:
        """A write after which `on_news` is called, on every replica."""
        with self.write() as connection:
            yield connection
        self.on_news()

    def is_trainer(self) -> bool:
        return True


class SqliteBackend(Sqlite, Backend):
    pass


class PostgresBackend(Backend):
    def __init__(self, url: sa.URL) -> None:
        options = " ".join(f"-c tcp_{name}={value}" for name, value in KEEPALIVE.items())
        options = f"{url.query.get('options', '')} {options}"
        engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={**KEEPALIVE, "connect_timeout": 5, "options": options},
            pool_pre_ping=True,
            pool_size=12,
            hide_parameters=True,
        )
        super().__init__(engine)
        self._closed = threading.Event()
        self._lock_holder: sa.Connection | None = None
        threading.Thread(target=self._listen, daemon=True).start()

    @contextmanager
    def announce(self) -> Iterator[sa.Connection]:
        with super().announce() as connection:
            yield connection
            connection.exec_driver_sql("NOTIFY fogsieve")

    def is_trainer(self) -> bool:
        """Whether this replica holds the training lock, taking it if it is free."""
        try:
            with expected_failures():
                self._lock_holder = self._lock_holder or self._connect_apart()
                attempt = sa.select(sa.func.pg_try_advisory_lock(TRAINER_LOCK))
                return bool(self._lock_holder.scalar(attempt))
        except UnavailableError:
            self._resign()
            return False

    def close(self) -> None:
        self._closed.set()
        self._resign()
        super().close()

    def _begin(self, connection: sa.Connection, write: bool) -> None:
        if write:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(WRITER_LOCK)))
        else:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")

    def _connect_apart(self) -> sa.Connection:
        """A connection whose locks and subscriptions end with it, and never reach the pool."""
        connection = self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        connection.detach()
        return connection

    def _resign(self) -> None:
        if self._lock_holder:
            self._lock_holder.close()
        self._lock_holder = None

    def _listen(self) -> None:
        import psycopg

        while not self._closed.is_set():
            try:
                with self._connect_apart() as connection:
                    connection.exec_driver_sql("LISTEN fogsieve")
                    self.on_news()  # there may have been some while nobody listened
                    driver = connection.connection.dbapi_connection
                    assert isinstance(driver, psycopg.Connection)
                    while not self._closed.is_set():
                        for _ in driver.notifies(timeout=1):
                            self.on_news()
            except (sa.exc.DBAPIError, psycopg.Error):
                self._closed.wait(1)


def open_backend(data: Path, database_url: str | None) -> Backend:
    if database_url is None:
        return SqliteBackend(data / STORE_FILE)
    if not database_url.startswith(("postgres://", "postgresql://", "postgresql+psycopg://")):
        raise InvalidError("the database URL must read postgresql://USER:PASSWORD@HOST/DATABASE")
    return PostgresBackend(sa.make_url(database_url))

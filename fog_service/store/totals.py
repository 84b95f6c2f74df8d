"""The node's running totals, which survive restarts."""

import threading
from collections.abc import Mapping

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite import insert

from fog_service.store import schema
from fogsieve.link.counters import Readings, observation
from fogsieve.service.database import Database

_insert = insert(schema.readings)
_ADD = _insert.on_conflict_do_update(
    set_={"value": schema.readings.c.value + _insert.excluded.value}
)


def commit_counts(connection: sa.Connection, counts: Mapping[str, int]) -> None:
    """Add to the totals inside the transaction that they describe."""
    connection.execute(_ADD, [{"name": name, "value": value} for name, value in counts.items()])


class Totals:
    """Counts too frequent for a commit each. A crash loses the last few seconds of them."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._unsaved = Readings()
        self._gauges: dict[str, int] = {}
        self._counting = threading.Lock()
        self._saving = threading.Lock()

    def add(self, counts: Mapping[str, int]) -> None:
        with self._counting:
            self._unsaved.update(counts)

    def set(self, gauges: Mapping[str, int]) -> None:
        """Readings of the moment, which are not saved."""
        self._gauges = {**self._gauges, **gauges}

    def observe(self, stage: str, seconds: float) -> None:
        self.add(observation(stage, seconds))

    def save(self) -> None:
        with self._saving:
            if counts := self._pending():
                with self._db.write() as connection:
                    commit_counts(connection, counts)
                self.add({name: -value for name, value in counts.items()})

    def read(self) -> Readings:
        with self._saving, self._db.read() as connection:
            totals = self._pending()
            totals.update(dict(connection.execute(schema.readings.select()).all()))
            totals.update(self._gauges)
            return totals

    def _pending(self) -> Readings:
        with self._counting:
            return Readings({name: value for name, value in self._unsaved.items() if value})

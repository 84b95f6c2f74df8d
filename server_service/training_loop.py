"""The training loop: whatever has changed since the last run goes into the next."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import sqlalchemy as sa

from fogsieve.coding.parcels import Retained
from fogsieve.errors import FogsieveError
from fogsieve.feature_space import FeatureSpace
from fogsieve.head import Head, HeadClass
from fogsieve.service import devices
from fogsieve.service.cores import cores
from server_service.store import classes, heads, schema, spaces
from server_service.store.founding import Store
from server_service.store.marks import Marks, count_change, marks
from server_service.store.schema import groups, summaries

log = logging.getLogger(__name__)

# How long a round that has arrived only in part may keep the others' changes waiting.
PARTIAL_ROUND_SECONDS = 30
LONGEST_RETRY_SECONDS = 60


class TrainingLoop:
    def __init__(self, store: Store, device: str, observe: Callable[[str, float], None]) -> None:
        self._store = store
        self._device = device
        self._observe = observe
        self._news = threading.Event()
        self._stopped = threading.Event()
        self._behind_since: float | None = None
        self.leading = False
        self.warm = False

    def wake(self) -> None:
        self._news.set()

    def start(self) -> None:
        """Blocks for the seconds that torch takes to import, so that no round waits for them."""
        # By default idle threads spin so long that training crawls whenever a node takes a core.
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
        import torch

        import server_service.learning.training_run  # noqa: F401

        self._device = devices.choose(self._device)
        torch.set_num_threads(cores())
        threading.Thread(target=self._run, daemon=True).start()
        self.warm = True

    def stop(self) -> None:
        """Start no further run."""
        self._stopped.set()

    def _run(self) -> None:
        failures = 0
        while not self._stopped.is_set():
            self._news.clear()
            try:
                self.leading = self._store.db.is_trainer()
                if self.leading and self._is_due():
                    self.train()
                    failures = 0
                self._news.wait(1)
            except Exception as error:
                failures += 1
                self._report(error)
                self._stopped.wait(min(2 ** (failures - 1), LONGEST_RETRY_SECONDS))

    def _is_due(self) -> bool:
        with self._store.db.read() as connection:
            now = marks(connection)
            if now.move and not now.held and spaces.ready_move(connection):
                return True
        if now.held or not (now.has_untrained_changes or now.error):
            self._behind_since = None
            return False
        self._behind_since = self._behind_since or time.monotonic()
        waited = time.monotonic() - self._behind_since
        return bool(now.has_untrained_round or now.error or waited > PARTIAL_ROUND_SECONDS)

    def train(self) -> None:
        """One run, on the store as it is now: in the new space, if a move is ready to end."""
        with self._store.db.read() as connection:
            before, move = marks(connection), spaces.ready_move(connection)
            space = move.space if move else before.space
            members = _members(connection, space) if space else ()
            last = Head.from_bytes(heads.stored(connection, before.head)) if before.head else None
            head, seconds = None, (0.0, 0.0)
            if space and members:
                head, seconds = self._fit(connection, before, members, space, last)
        with self._store.db.announce() as connection:
            now = marks(connection)
            if now.held or (now.head, now.trained, now.space) != (
                before.head,
                before.trained,
                before.space,
            ):
                return  # rolled back meanwhile, or a replica took over and was quicker
            if move:
                if now.move != move:
                    return
                spaces.switch(connection, move.space)
                log.info("the fleet now uses %s", move.space)
            if head:
                heads.publish(connection, head, last, seconds)
            elif not members:
                connection.execute(schema.store.update().values(head=None))
            connection.execute(schema.store.update().values(trained=before.change, error=None))
            if move:  # vectors in the new space that came during the run were no change until now
                count_change(connection, "wanted")
        self._behind_since = None
        if head:
            log.info("published head %d with %d classes", head.version, len(members))

    def _fit(
        self,
        connection: sa.Connection,
        before: Marks,
        members: tuple[HeadClass, ...],
        space: FeatureSpace,
        last: Head | None,
    ) -> tuple[Head | None, tuple[float, float]]:
        """The head to publish, if it is worth its bytes, and the seconds to balance and train."""
        from server_service.learning import training_run

        terms = self._store.terms
        order = training_run.Order(
            members,
            space,
            heads.next_version(connection),
            last if last and last.space == space else None,
            afresh=before.must_unlearn,
            force=before.must_publish,
        )
        stored = _retained(connection, members, space)
        run = training_run.run(order, stored, terms.profile, terms.seed, self._device)
        self._observe("balancing", run.balance_seconds)
        self._observe("training", run.train_seconds)
        return run.head, (run.balance_seconds, run.train_seconds)

    def _report(self, error: Exception) -> None:
        expected = isinstance(error, FogsieveError)
        log.error("training failed and will be retried: %s", error, exc_info=not expected)
        try:
            with self._store.db.announce() as connection:
                connection.execute(schema.store.update().values(error=str(error) or repr(error)))
        except FogsieveError:
            pass  # the database is what failed, and the log has it


def _usable(space: FeatureSpace) -> sa.Select[bytes, int]:
    query = sa.select(summaries.c.data, groups.c.images).select_from(groups.join(summaries))
    return query.where(
        groups.c.images > 0, summaries.c.space == space.fingerprint, summaries.c.vectors > 0
    )


def _members(connection: sa.Connection, space: FeatureSpace) -> tuple[HeadClass, ...]:
    return tuple(
        m
        for m in classes.members(connection)
        if connection.scalar(_usable(space).where(groups.c.class_id == m.id).exists().select())
    )


def _retained(
    connection: sa.Connection, members: tuple[HeadClass, ...], space: FeatureSpace
) -> Iterator[list[Retained]]:
    """One class at a time, so that memory follows the largest class and not the store."""
    query = _usable(space).order_by(groups.c.change, groups.c.images, groups.c.id)
    for member in members:
        stored = connection.execute(query.where(groups.c.class_id == member.id))
        yield [replace(Retained.from_bytes(data), images=images) for data, images in stored]

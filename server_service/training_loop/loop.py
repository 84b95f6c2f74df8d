"""The training loop: whatever has changed since the last run goes into the next."""

import logging
import os
import threading
import time
from collections.abc import Callable

from fogsieve.errors import FogsieveError
from fogsieve.feature_space import FeatureSpace
from fogsieve.head import Head, HeadClass
from fogsieve.service import devices
from fogsieve.service.cores import cores
from server_service.learning.class_summary import ClassSummary
from server_service.store import heads, schema, spaces
from server_service.store.founding import Store
from server_service.store.marks import Marks, count_change, marks
from server_service.training_loop.summary_cache import SummaryCache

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
        self._summaries = SummaryCache(store.terms.profile)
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
        # imbalanced-learn takes over a second to import, and the server is ready without it.
        import server_service.learning.synthetic  # noqa: F401

        failures = 0
        while not self._stopped.is_set():
            self._news.clear()
            try:
                was_leading, self.leading = self.leading, self._store.db.is_trainer()
                if self.leading and not was_leading:
                    self._read_ahead()
                if self.leading and self._is_due():
                    self.train()
                    failures = 0
                self._news.wait(1)
            except Exception as error:
                failures += 1
                self._report(error)
                self._stopped.wait(min(2 ** (failures - 1), LONGEST_RETRY_SECONDS))

    def _read_ahead(self) -> None:
        """Summarise the store now, so that the first round does not wait for that."""
        with self._store.db.read() as connection:
            if space := marks(connection).space:
                self._summaries.refresh(connection, space)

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
            started = time.perf_counter()
            members = self._summaries.refresh(connection, space) if space else {}
            last = Head.from_bytes(heads.stored(connection, before.head)) if before.head else None
            version = heads.next_version(connection)
        head, seconds = None, (0.0, 0.0)
        if space and members:
            reading = time.perf_counter() - started
            head, seconds = self._fit(before, members, space, version, last, reading)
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
        before: Marks,
        members: dict[HeadClass, ClassSummary],
        space: FeatureSpace,
        version: int,
        last: Head | None,
        reading_seconds: float,
    ) -> tuple[Head | None, tuple[float, float]]:
        """The head to publish, if it is worth its bytes, and the seconds to balance and train."""
        from server_service.learning import training_run

        terms, published = self._store.terms, last if last and last.space == space else None
        order = training_run.Order(
            tuple(members),
            space,
            version,
            published,
            afresh=before.must_unlearn,
            force=before.must_publish,
        )
        parts = ([summary] for summary in members.values())
        run = training_run.run(order, parts, terms.profile, terms.seed, self._device)
        seconds = reading_seconds + run.balance_seconds, run.train_seconds
        self._observe("balancing", seconds[0])
        self._observe("training", seconds[1])
        return run.head, seconds

    def _report(self, error: Exception) -> None:
        expected = isinstance(error, FogsieveError)
        log.error("training failed and will be retried: %s", error, exc_info=not expected)
        try:
            with self._store.db.announce() as connection:
                connection.execute(schema.store.update().values(error=str(error) or repr(error)))
        except FogsieveError:
            pass  # the database is what failed, and the log has it

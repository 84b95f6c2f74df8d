"""The head that the node predicts with."""

import asyncio
from collections import deque
from contextlib import suppress

from fog_service.classifier.answers import Classifier
from fog_service.classifier.class_list import Classes
from fog_service.state.backbone import Backbone
from fog_service.store import accuracy, files
from fog_service.store.membership import Membership
from fog_service.store.totals import Totals
from fogsieve import labels
from fogsieve.errors import ConflictError, FogsieveError, InvalidError
from fogsieve.head import Head
from fogsieve.link.quality import Scores
from fogsieve.service.database import Sqlite
from fogsieve.service.tasks import Bell


class CurrentHead:
    def __init__(
        self, db: Sqlite, membership: Membership, backbone: Backbone, totals: Totals, bell: Bell
    ) -> None:
        self._db, self._backbone, self._totals, self._bell = db, backbone, totals, bell
        self._membership = membership
        self._file = db.path.with_name(files.HEAD)
        stored = files.read(self._file, Head.from_bytes)
        self._classifier = Classifier(stored) if stored else None
        if self._classifier:
            backbone.expect(self._classifier.head.space)
        self.assessed = self.digest  # the last head to be compared with its forerunner
        self._regressions: deque[accuracy.Regression] = deque(maxlen=4)

    @property
    def classifier(self) -> Classifier | None:
        return self._classifier

    @property
    def classes(self) -> Classes:
        return self._classifier.by_key if self._classifier else {}

    def name_of(self, label: str) -> str:
        """What the class that was taught under this label is called today."""
        known = self.classes.get(labels.key(label))
        return known.name if known else label

    @property
    def digest(self) -> bytes:
        return self._classifier.head.digest if self._classifier else b""

    @property
    def version(self) -> int | None:
        return self._classifier.head.version if self._classifier else None

    @property
    def rolled_back_to(self) -> int | None:
        """The version that the fleet is held at, as the server last said."""
        return self.version if self._membership.held else None

    def require(self) -> Classifier:
        """The classifier, or else the reason why the node cannot predict now."""
        self._backbone.require_ready()
        if (classifier := self._classifier) is None:
            raise ConflictError(
                "there is no head yet: teach pictures with `fogsieve learn`, or label the inbox's"
            )
        return classifier

    async def install(self, head: Head | None) -> None:
        """Predict with this head from now on, also after a restart.

        The last head keeps serving, with its own backbone, until this one's is running.
        """
        backbone = self._backbone
        if head:
            await self._bell.until(
                lambda: backbone.has(head.space) or head.space != backbone.fleet.active
            )
            if not backbone.has(head.space):
                raise InvalidError(
                    f"the fleet no longer uses this head's feature space {head.space}"
                )
        self._classifier = await asyncio.to_thread(self._store, head)
        backbone.serve(head.space if head else None)
        self._bell.ring()

    async def assess(self, old: Classifier | None) -> None:
        """Note whether the current head does clearly worse than the one before it."""
        digest = self.digest
        with suppress(FogsieveError):  # a failing disk must not keep rounds waiting on a warning
            if regression := await asyncio.to_thread(self._compare, old, self._classifier):
                self._regressions.append(regression)
        self.assessed = digest
        self._bell.ring()

    def take_regressions(self) -> list[accuracy.Regression]:
        """Those that no round has been told of yet."""
        taken = list(self._regressions)
        self._regressions.clear()
        return taken

    def scores(self) -> Scores:
        if (classifier := self._classifier) is None:
            return Scores()
        with self._db.read() as connection:
            return accuracy.score(connection, classifier)

    def _store(self, head: Head | None) -> Classifier | None:
        files.write(self._file, head.to_bytes() if head else None)
        return Classifier(head) if head else None

    def _compare(
        self, old: Classifier | None, new: Classifier | None
    ) -> accuracy.Regression | None:
        regression = None
        if old and new and old.head.space == new.head.space and old.head.version < new.head.version:
            with self._db.read() as connection:
                regression = accuracy.regression(connection, old, new)
        flag = (regression is not None) - self._totals.read()["head.regressed"]
        self._totals.add({"head.regressed": flag})
        return regression

"""The head that the node predicts with."""

import asyncio

import sqlalchemy as sa

from fog_service.classifier import accuracy
from fog_service.classifier.answers import Classifier
from fog_service.state.backbone import Backbone
from fog_service.store import schema
from fog_service.store.totals import Totals, commit_counts
from fogsieve.errors import ConflictError
from fogsieve.head import Head
from fogsieve.link.quality import Scores
from fogsieve.service.database import Database
from fogsieve.service.tasks import Bell


class CurrentHead:
    def __init__(self, db: Database, backbone: Backbone, totals: Totals, bell: Bell) -> None:
        self._db, self._backbone, self._totals, self._bell = db, backbone, totals, bell
        with db.read() as connection:
            stored = connection.scalar(sa.select(schema.head.c.data))
        self._classifier = Classifier(Head.from_bytes(stored)) if stored else None

    @property
    def classifier(self) -> Classifier | None:
        return self._classifier

    @property
    def digest(self) -> bytes:
        return self._classifier.head.digest if self._classifier else b""

    @property
    def version(self) -> int | None:
        return self._classifier.head.version if self._classifier else None

    def require(self) -> Classifier:
        """The classifier, or else the reason why the node cannot predict now."""
        self._backbone.require_ready()
        if (classifier := self._classifier) is None:
            raise ConflictError("there is no head yet: teach some images with `fogsieve learn`")
        classifier.head.space.require(self._backbone.space)
        return classifier

    async def install(self, head: Head | None) -> str | None:
        """Predict with this head from now on, also after a restart. Says if it is clearly worse."""
        new = Classifier(head) if head else None
        regression = await asyncio.to_thread(self._store, self._classifier, new)
        self._classifier = new
        self._bell.ring()
        return regression

    def scores(self) -> Scores:
        if (
            classifier := self._classifier
        ) is None or classifier.head.space != self._backbone.space:
            return Scores()
        with self._db.read() as connection:
            return accuracy.score(connection, classifier)

    def _store(self, old: Classifier | None, new: Classifier | None) -> str | None:
        regression = None
        if old and new and old.head.space == new.head.space and old.head.version < new.head.version:
            with self._db.read() as connection:
                regression = accuracy.regression(connection, old, new)
        flag = (regression is not None) - self._totals.read()["head.regressed"]
        with self._db.write() as connection:
            connection.execute(schema.head.delete())
            if new:
                connection.execute(schema.head.insert().values(data=new.head.to_bytes()))
            commit_counts(connection, {"head.regressed": flag})
        return regression

"""The judge that goes with the node's present head, regions and lessons."""

import asyncio
from contextlib import suppress

from fog_service.classifier import class_list
from fog_service.classifier.answers import Classifier
from fog_service.classifier.judge import Judge, Names
from fog_service.pictures import Origin
from fog_service.state.head import CurrentHead
from fog_service.state.outbox import Outbox
from fog_service.store import cameras
from fogsieve.errors import FullError
from fogsieve.service.database import Database
from fogsieve.service.tasks import Bell


class CurrentJudge:
    """It is worked out from the catalogue whenever that may have changed, and is stored nowhere."""

    def __init__(self, db: Database, head: CurrentHead, outbox: Outbox, bell: Bell) -> None:
        self._db, self._head, self._outbox, self._bell = db, head, outbox, bell
        self._edits = 0
        self._making = asyncio.Lock()
        self._judge, self._made_from = Judge(), object()

    def basis(self) -> object:
        """What it depends on. The outbox makes a pass after every drop, deletion and restore."""
        return self._head.classifier, self._outbox.passes, self._edits

    def note_edit(self) -> None:
        """A region's list or lessons have changed."""
        self._edits += 1
        self._bell.ring()

    async def get(self) -> Judge:
        async with self._making:
            if (basis := self.basis()) != self._made_from:
                judge = await asyncio.to_thread(self._make, self._head.classifier)
                self._judge = self._judge if judge == self._judge else judge
                self._made_from = basis
            return self._judge

    def _make(self, classifier: Classifier | None) -> Judge:
        classes = classifier.by_key if classifier else {}
        with self._db.read() as connection:
            listed, taught = cameras.listed(connection), cameras.taught(connection)
        if any(entry.follow(classes) != entry for some in listed.values() for entry in some):
            with suppress(FullError), self._db.write() as connection:
                cameras.follow_classes(connection, classes)
        lists: dict[Origin | None, Names] = {
            origin: class_list.names([*entries, *taught[origin]], classes)
            for origin, entries in listed.items()
        }
        return Judge(classifier, lists)

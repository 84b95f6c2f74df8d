"""The classes that can appear in a region, followed through renames, merges and deletions."""

from collections.abc import Iterable
from typing import NamedTuple

from fog_service.classifier.answers import Classifier
from fogsieve import labels
from fogsieve.head import HeadClass


class Entry(NamedTuple):
    name: str
    id: int | None = None  # None until a class of that name has been taught


class ClassList:
    """An entry means the class with its id, or else the class that its name leads to.

    The id survives renames, and the name leads to the survivor of a merge. An entry that means no
    class is kept, since an undo may bring that class back.
    """

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = list(entries)
        self._found: list[HeadClass | None] = [None] * len(self.entries)
        self._followed: bytes | None = None  # the digest of the head

    def follow(self, classifier: Classifier | None) -> None:
        digest = classifier.head.digest if classifier else b""
        if not self.entries or digest == self._followed:
            return
        self._followed = digest
        by_key = classifier.by_key if classifier else {}
        by_id = {each.id: each for each in by_key.values()}
        for n, (name, class_id) in enumerate(self.entries):
            same = None if class_id is None else by_id.get(class_id)
            self._found[n] = found = same or by_key.get(labels.key(name))
            if found and (same or class_id is None):
                self.entries[n] = Entry(found.name, found.id)

    @property
    def ids(self) -> set[int] | None:
        """Of the classes allowed, or None if all are."""
        return {found.id for found in self._found if found} if self.entries else None

    @property
    def names(self) -> list[str] | None:
        """As they are now, with those yet to be taught and without those deleted."""
        shown = [
            found.name if found else entry.name
            for entry, found in zip(self.entries, self._found, strict=True)
            if found or entry.id is None
        ]
        return list(dict.fromkeys(shown)) if self.entries else None

"""The classes that can appear in a region, followed through renames, merges and deletions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fog_service.classifier.answers import Classifier
from fogsieve import labels
from fogsieve.head import HeadClass

Given = Mapping[str, str | None]  # pictures' labels, by their ids; None takes one away
MOST_PICTURES = 100  # a class that more labels have put on a list is no slip, and stays


class Entry(NamedTuple):
    name: str
    id: int | None = None  # None until a class of that name has been taught
    pictures: Sequence[str] = ()  # whose labels put it on the list; none if it is there to stay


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
        for n, (name, class_id, pictures) in enumerate(self.entries):
            same = None if class_id is None else by_id.get(class_id)
            self._found[n] = found = same or by_key.get(labels.key(name))
            if found and (same or class_id is None):
                self.entries[n] = Entry(found.name, found.id, pictures)

    def after(self, given: Given) -> "ClassList":
        """With the classes of these labels, and without those that only the old labels brought."""
        if not self.entries:
            return self
        spellings = {labels.key(label): label for label in given.values() if label}
        labelled = defaultdict(list)
        for picture, label in given.items():
            labelled[label and labels.key(label)].append(picture)
        entries = []
        for entry, found in zip(self.entries, self._found, strict=True):
            is_deleted = entry.id is not None and not found
            keys = found.aliases if found else [] if is_deleted else [labels.key(entry.name)]
            pictures = [picture for picture in entry.pictures if picture not in given]
            pictures += [picture for key in keys for picture in labelled.pop(key, ())]
            if not entry.pictures:
                entries.append(entry)
            elif pictures:
                entries.append(entry._replace(pictures=_remembered(pictures)))
        for key, label in spellings.items():
            if key in labelled:
                entries.append(Entry(label, None, _remembered(labelled[key])))
        return ClassList(entries)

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


def _remembered(pictures: list[str]) -> list[str]:
    return pictures if len(pictures) <= MOST_PICTURES else []

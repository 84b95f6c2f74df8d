"""The classes that can appear in a region, followed through renames, merges and deletions.

A list goes by names alone. Classes' ids cannot be trusted, since a restored server gives them anew.
"""

from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

from fogsieve import labels
from fogsieve.head import HeadClass

Classes = Mapping[str, HeadClass]  # a head's, by the key of each name that they have had


class Entry(NamedTuple):
    """A class that the user has listed."""

    name: str
    # The keys of all the names that its class was seen with. An entry that has some, but no class,
    # stands for a deleted class. It is kept, since an undo may bring that class back.
    keys: Sequence[str] = ()

    def find(self, classes: Classes) -> HeadClass | None:
        known = (key for key in (labels.key(self.name), *self.keys) if key in classes)
        return classes.get(next(known, ""))

    def follow(self, classes: Classes) -> "Entry":
        found = self.find(classes)
        keys = {*self.keys, *(found.aliases if found else ())}
        return self if keys == set(self.keys) else Entry(self.name, sorted(keys))


def spellings(entries: Sequence[Entry], classes: Classes) -> dict[str, str]:
    """What each entry's class is called now. One that the head lacks goes by its first spelling."""
    first = {labels.key(entry.name): entry.name for entry in reversed(entries)}
    found = {entry.name: entry.find(classes) for entry in reversed(entries)}
    return {name: each.name if each else first[labels.key(name)] for name, each in found.items()}


def names(entries: Sequence[Entry], classes: Classes, undeleted: Set[str]) -> tuple[str, ...]:
    """As they are now, with the classes yet to be taught and without those deleted.

    `undeleted` has the keys of classes that a head may lack for another reason.
    """
    name_of = spellings(entries, classes)
    shown = (
        name_of[entry.name]
        for entry in entries
        if entry.find(classes) or not entry.keys or not undeleted.isdisjoint(entry.keys)
    )
    return tuple(dict.fromkeys(shown))

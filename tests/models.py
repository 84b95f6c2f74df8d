"""Simple models of what a fleet should hold, which share no code with it."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass(eq=False)
class Class:
    name: str
    names: set[str]


@dataclass
class Lesson:
    ticket: str
    kind: Class | None  # None once that is deleted, and for a removal


@dataclass
class Model:
    """Each picture of each site has a pile of lessons, and the top one gives it its label."""

    piles: dict = field(default_factory=lambda: defaultdict(list))

    def labels(self):
        found = defaultdict(list)
        for (_, picture), pile in self.piles.items():
            if pile and pile[-1].kind:
                found[pile[-1].kind].append(picture)
        return found

    def piles_of(self, site):
        """{picture: [(ticket, its class's name or None)]}"""
        return {
            picture: [(lesson.ticket, lesson.kind and lesson.kind.name) for lesson in pile]
            for (its_site, picture), pile in self.piles.items()
            if its_site == site
        }

    def named(self, name):
        kinds = (lesson.kind for pile in self.piles.values() for lesson in pile if lesson.kind)
        return next((kind for kind in kinds if name in kind.names), None)

    def has(self, site, picture, name):
        pile = self.piles[site, picture]
        return bool(pile and pile[-1].kind and name in pile[-1].kind.names)

    def learn(self, site, ticket, taught):
        """One round of {picture: name or None}. A class with no pictures left begins anew."""
        alive, kinds = self.labels(), {None: None}
        for name in filter(None, taught.values()):
            kind = self.named(name) or kinds.get(name) or Class(name, {name})
            if kind not in alive:
                kind.name, kind.names = name, {name}
            kinds[name] = kind
        for picture, name in taught.items():
            self.piles[site, picture].append(Lesson(ticket, kinds[name]))

    def replace(self, old, new):
        for lesson in itertools.chain(*self.piles.values()):
            lesson.kind = new if lesson.kind is old else lesson.kind

    def drop(self, ticket):
        for pile in self.piles.values():
            pile[:] = [lesson for lesson in pile if lesson.ticket != ticket]


@dataclass
class SiteModel:
    """What one node should show. It knows of the fleet only what it last heard."""

    classes: list = field(default_factory=list)  # each one's name, and all that it has had
    # Each picture's lessons, oldest first, as {ticket: the name taught, or None for no label}.
    lessons: dict = field(default_factory=lambda: defaultdict(dict))
    origins: dict = field(default_factory=dict)  # the region of each picture that was posted
    ever_taught: set = field(default_factory=set)  # names
    inbox: set = field(default_factory=set)  # the pictures that came without a label
    dismissed: set = field(default_factory=set)
    # For each region, what the user has listed: a name, and the names of its class so far.
    lists: dict = field(default_factory=dict)
    unlisted: set = field(default_factory=set)  # (picture, ticket): older than its region's list

    def latest(self, picture):
        """Its ticket and name."""
        return next(reversed(self.lessons[picture].items()), (None, None))

    def label(self, picture):
        return self.latest(picture)[1]

    def waiting(self):
        return {p: self.origins[p] for p in self.inbox - self.dismissed if not self.label(p)}

    def listed(self, region, shown):
        """In alphabetical order; None for a region that allows every class.

        A class that was taught here and has left the head stays listed if its rounds were dropped,
        and goes if it was deleted. This model cannot tell which, so for those it follows `shown`.
        """
        if not self.lists.get(region):
            return None
        names = set()
        for name, former in self.lists[region]:
            if (found := self._find(name, *sorted(former))) or not former:
                names.add(found[0] if found else name)
            elif former & self.ever_taught and name in (shown or ()):
                names.add(name)
        for picture in self._pictures_of(region):
            ticket, name = self.latest(picture)
            if name and (picture, ticket) not in self.unlisted:
                names.add((self._find(name) or [name])[0])
        return sorted(names)

    def post(self, region, picture):
        self.origins[picture] = region
        if not self.label(picture):
            self.inbox.add(picture)

    def teach(self, ticket, picture, name):
        self.lessons[picture][ticket] = name
        self.ever_taught.add(name)

    def repeat(self, picture):
        self.unlisted.discard((picture, self.latest(picture)[0]))

    def forget(self, picture):
        self.inbox.discard(picture)
        self.dismissed.discard(picture)

    def set_list(self, region, names):
        self.lists[region] = [(name, set()) for name in names]
        self.unlisted |= {(p, t) for p in self._pictures_of(region) for t in self.lessons[p]}
        self._follow()

    def hear(self, piles, classes):
        """Take up each picture's lessons, as (ticket, name or None), and the fleet's classes."""
        for picture, pile in piles.items():
            old = self.lessons[picture]
            self.lessons[picture] = {
                ticket: name and old.get(ticket, name) for ticket, name in pile
            }
            ticket, name = self.latest(picture)
            if old.get(ticket) and not name:  # its class was deleted
                self.forget(picture)
            self.ever_taught |= {name for _, name in pile}
        self.classes = [(name, set(names)) for name, names in classes]
        self._follow()

    def _follow(self):
        for name, former in itertools.chain(*self.lists.values()):
            if found := self._find(name, *sorted(former)):
                former |= found[1]

    def _find(self, *names):
        return next((each for name in names for each in self.classes if name in each[1]), None)

    def _pictures_of(self, region):
        return [picture for picture, origin in self.origins.items() if origin == region]

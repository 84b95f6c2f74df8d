"""Both ledgers against a simple model of who has which label, through what people do to a fleet."""

import itertools
import os
import shutil
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from sqlalchemy import true

from fog_service.store import disk_budget, rounds
from server_service.store import heads, schema
from server_service.store.lessons import classes, ledger
from tests.stores import FINGERPRINT, NodeStore, ServerStore, change, look

SITES = st.sampled_from([0, 1])
NAMES = st.sampled_from(["owl", "fox", "elk", "emu"])
ANY = st.integers(0, 99)  # picks from what there is


@dataclass(eq=False)
class Class:
    name: str
    names: set[str]


@dataclass
class Lesson:
    ticket: str
    kind: Class | None  # None once that is deleted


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

    def named(self, name):
        kinds = (lesson.kind for pile in self.piles.values() for lesson in pile if lesson.kind)
        return next((kind for kind in kinds if name in kind.names), None)

    def has(self, site, picture, name):
        pile = self.piles[site, picture]
        return bool(pile and pile[-1].kind and name in pile[-1].kind.names)

    def learn(self, site, ticket, taught):
        """One round of {picture: name}. A class with no pictures left begins anew."""
        alive, kinds = self.labels(), {}
        for name in taught.values():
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


class Fleet(RuleBasedStateMachine):
    """A node is offline whenever it is not syncing."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.names = (f"{n}" for n in itertools.count())
        self.server = ServerStore(self.folder / "server")
        self.nodes = [self.join(next(self.names)) for _ in range(2)]
        self.model = Model()
        self.waiting = [[], []]  # each site's undelivered rounds: (ticket, taught, duplicates)
        self.stored_as = {}
        self.copies = [None, None]
        self.backup = None
        self.has_all_vectors = True

    def join(self, name):
        return NodeStore(self.folder / name, self.server, self.server.invite(name))

    def classes(self):
        return sorted(self.model.labels(), key=lambda kind: kind.name)

    def upload(self, site, pictures, name):
        ticket, taught, duplicates = next(self.names), {}, {}
        for picture in pictures:
            accepted = self.nodes[site].upload(ticket, picture, name)
            (duplicates if accepted.duplicate else taught)[picture] = name
            for _, _, earlier in self.waiting[site]:
                earlier.pop(picture, None)
        self.waiting[site].append((ticket, taught, duplicates))

    @rule(
        site=SITES,
        pictures=st.sets(st.integers(0, 5), min_size=1),
        name=NAMES,
        online=st.booleans(),
    )
    def teach_or_correct(self, site, pictures, name, online):
        self.upload(site, sorted(pictures), name)
        if online:
            self.sync(site)

    @rule(site=SITES, which=ANY)
    def remove_a_picture(self, site, which):
        self.sync(site)
        if own := [
            p for (s, p), pile in self.model.piles.items() if s == site and pile and pile[-1].kind
        ]:
            picture, ticket = pick(own, which), next(self.names)
            if self.nodes[site].remove(ticket, picture):
                self.model.piles[site, picture].append(Lesson(ticket, None))
                self.sync(site)

    @rule(site=SITES)
    def close_and_pack(self, site):
        self.nodes[site].close_rounds()
        self.nodes[site].pack()

    @rule(site=SITES, breaks_after=st.none() | st.integers(1, 2))
    def sync(self, site, breaks_after=None):
        node, model = self.nodes[site], self.model
        waiting, self.waiting[site] = self.waiting[site], []
        node.close_rounds()
        node.sync(breaks_after)
        node.sync()
        order = look(node.db, lambda db: db.execute(rounds.rounds.select().order_by("rank")).all())
        ranks = [row.ticket for row in order]
        for ticket, taught, _ in sorted(waiting, key=lambda each: ranks.index(each[0])):
            model.learn(site, ticket, taught)
        lost = [
            (t, {p: n for p, n in d.items() if not model.has(site, p, n)}) for t, _, d in waiting
        ]
        for ticket, taught in lost:
            model.learn(site, ticket, taught)
        for ticket, _, _ in waiting:
            self.stored_as[ticket] = look(node.db, rounds.outcome, [ticket]).stored_as

    @precondition(lambda self: self.classes())
    @rule(which=ANY, name=NAMES)
    def rename(self, which, name):
        kind, owner = pick(self.classes(), which), self.model.named(name)
        if owner is kind or owner not in self.model.labels():
            change(self.server.db, classes.rename, self.server.class_id(kind.name), name)
            kind.name, kind.names = name, kind.names | {name} | (owner.names if owner else set())
            if owner:
                self.model.replace(owner, kind)
            self.backup = None  # a restored server needs renames and merges repeated

    @precondition(lambda self: len(self.classes()) > 1)
    @rule(which=ANY)
    def merge(self, which):
        kind, into = pick(self.classes(), which), pick(self.classes(), which + 1)
        change(self.server.db, classes.merge, *map(self.server.class_id, (kind.name, into.name)))
        into.names |= kind.names
        self.model.replace(kind, into)
        self.backup = None

    @precondition(lambda self: self.classes())
    @rule(which=ANY)
    def delete(self, which):
        kind = pick(self.classes(), which)
        change(self.server.db, ledger.delete_class, self.server.class_id(kind.name))
        self.model.replace(kind, None)

    @precondition(lambda self: any(self.stored_as.values()))
    @rule(which=ANY)
    def drop(self, which):
        ticket = pick([ticket for ticket, ids in self.stored_as.items() if ids], which)
        for round_id in self.stored_as.pop(ticket):
            change(self.server.db, ledger.drop_round, round_id)
        self.model.drop(ticket)

    @rule(held=st.booleans())
    def roll_back_or_release(self, held):
        """A node then judges duplicates by a head that knows other names, or none."""
        if held:
            change(self.server.db, lambda db: db.execute(schema.store.update().values(held=True)))
            for node in self.nodes:
                node.classes = {}
        else:
            change(self.server.db, heads.release)

    @rule(site=SITES)
    def forget_for_the_disk_budget(self, site):
        self.sync(site)
        change(self.nodes[site].db, disk_budget._forget_vectors, [FINGERPRINT], true())
        self.has_all_vectors, self.backup = False, None

    @rule(site=SITES)
    def copy_node(self, site):
        self.copies[site] = self.nodes[site].copy(self.folder / f"copy {site}")

    @precondition(lambda self: any(self.copies))
    @rule(site=SITES, at_once=st.booleans())
    def restore_node(self, site, at_once):
        if self.copies[site]:
            self.sync(site)  # what a lost disk had not delivered is lost
            self.nodes[site].restore(self.copies[site])
            self.has_all_vectors, self.backup = False, None
            if at_once:
                self.sync(site)

    @rule(site=SITES, pictures=st.sets(st.integers(0, 5), min_size=1), name=NAMES)
    def clone_node(self, site, pictures, name):
        """The clone is taught, gets a name of its own, and runs the site from then on."""
        self.sync(site)
        original, new_name = self.nodes[site], next(self.names)
        original.copy(self.folder / new_name)
        clone = self.nodes[site] = NodeStore(self.folder / new_name, self.server, original.token)
        clone.token = self.server.invite(new_name)
        clone.db.close()
        clone.open()
        clone.sync()
        self.upload(site, sorted(pictures), name)
        self.sync(site)
        original.sync()
        original.db.close()
        self.has_all_vectors, self.backup, self.copies[site] = False, None, None

    @precondition(lambda self: self.has_all_vectors)
    @rule()
    def back_up_server(self):
        self.backup = self.server.copy(self.folder / "backup")

    @precondition(lambda self: self.backup)
    @rule()
    def restore_server(self):
        for site in (0, 1):
            self.sync(site)  # a deletion that no node has heard of is lost with the server
        self.server.restore(self.backup)
        for node in self.nodes:
            node.sync()
        for ticket in self.stored_as:
            outcomes = (look(node.db, rounds.outcome, [ticket]) for node in self.nodes)
            self.stored_as[ticket] = [n for outcome in outcomes for n in outcome.stored_as]

    @invariant()
    def each_picture_counts_once_under_its_label(self):
        expected = {kind.name: len(pictures) for kind, pictures in self.model.labels().items()}
        assert self.server.images() == expected

    def teardown(self):
        try:
            for site in (0, 1):
                self.sync(site)
            self.each_picture_counts_once_under_its_label()
            if self.has_all_vectors:
                labels = self.model.labels().items()
                assert self.server.vectors() == {kind.name: sorted(p) for kind, p in labels}
        finally:
            for store in (self.server, *self.nodes):
                store.db.close()
            shutil.rmtree(self.folder)


def pick(items, which):
    return items[which % len(items)]


TestFleet = Fleet.TestCase
TestFleet.settings = settings(
    max_examples=int(os.environ.get("FOGSIEVE_EXAMPLES", 30)),
    stateful_step_count=30,
    report_multiple_bugs=False,
    phases=[Phase.generate],
)

"""A fleet's labels, regions' lists, inboxes and events against simple models, through what people
do to it."""

import itertools
import os
import shutil
import tempfile
from copy import deepcopy
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from sqlalchemy import true

from fog_service.store import disk_budget, rounds
from server_service.store import heads, schema
from server_service.store.lessons import classes, ledger
from tests.clocks import CLOCK_ERRORS, EventReader
from tests.models import Model, SiteModel
from tests.numbered import FINGERPRINT
from tests.stores import NodeStore, ServerStore, change, look

BOXES = {"gate": [0, 0, 0.5, 1], "yard": [0.5, 0, 1, 1]}
SITES = st.sampled_from([0, 0, 1])  # so that many moves meet at one site
NAMES = st.sampled_from(["owl", "fox", "elk", "emu"])
REGIONS = st.sampled_from(list(BOXES))
FILES = st.sets(st.integers(0, 5), min_size=1)
ANY = st.integers(0, 99)  # picks from what there is


class Fleet(RuleBasedStateMachine):
    """A node is offline whenever it is not syncing."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.names = (f"{n}" for n in itertools.count())
        self.server = ServerStore(self.folder / "server")
        self.nodes = [self.join(next(self.names)) for _ in range(2)]
        self.model, self.sites = Model(), [SiteModel(), SiteModel()]
        self.readers = [EventReader(), EventReader()]
        self.new_pictures = itertools.count(6)
        self.scenes = [None, None]
        self.inherited = [set(), set()]
        self.waiting = [[], []]  # each site's undelivered rounds: (ticket, taught, duplicates)
        self.stored_as = {}
        self.copies = [None, None]
        self.backup = None
        self.has_all_vectors = True

    def join(self, name):
        return NodeStore(self.folder / name, self.server, self.server.invite(name))

    def classes(self):
        return sorted(self.model.labels(), key=lambda kind: kind.name)

    def note_lesson(self, site, ticket, name, replies):
        """`replies` has the node's for each picture."""
        taught, duplicates = {}, {}
        for picture, reply in replies.items():
            if reply["duplicate"]:
                duplicates[picture] = name
                self.sites[site].repeat(picture)
            else:
                taught[picture] = name
                self.sites[site].teach(ticket, picture, name)
            for _, _, earlier in self.waiting[site]:
                earlier.pop(picture, None)
        self.waiting[site].append((ticket, taught, duplicates))

    def upload(self, site, pictures, name):
        ticket = next(self.names)
        replies = {p: self.nodes[site].upload(ticket, p, name) for p in sorted(pictures)}
        self.note_lesson(site, ticket, name, replies)

    def change_scenes(self, site):
        """A camera shows one of two scenes, but none from the other side of a copy or restore."""
        self.scenes[site] = [{name: next(self.new_pictures) for name in BOXES} for _ in range(2)]

    def in_inbox(self, site):
        """With the pictures that have been labelled or dismissed there."""
        return sorted(self.sites[site].inbox - self.inherited[site])

    @initialize(listed=NAMES, taught=NAMES)
    def add_cameras(self, listed, taught):
        for site, node in enumerate(self.nodes):
            node.set_regions({name: {"box": box} for name, box in BOXES.items()})
            self.set_a_list(site, "gate", [listed])
            self.change_scenes(site)
        self.teach_a_region(0, 0, "gate", taught, online=True)

    @rule(site=SITES, pictures=FILES, name=NAMES, online=st.booleans())
    def teach_or_correct(self, site, pictures, name, online):
        self.upload(site, pictures, name)
        if online:
            self.sync(site)

    @rule(site=SITES, which=ANY)
    def remove_a_picture(self, site, which):
        self.sync(site)
        if own := [
            p for (s, p), pile in self.model.piles.items() if s == site and pile and pile[-1].kind
        ]:
            picture, ticket = pick(own, which), next(self.names)
            if reply := self.nodes[site].remove(ticket, picture):
                self.note_lesson(site, ticket, None, {picture: reply})
                self.sites[site].forget(picture)
                self.sync(site)

    @rule(site=SITES, which=ANY)
    def post_a_frame(self, site, which):
        scene = pick(self.scenes[site], which)
        self.nodes[site].post(scene.values())
        self.nodes[site].waiting()  # the inbox stores what it has noticed
        for region, picture in scene.items():
            self.sites[site].post(region, picture)

    @rule(site=SITES, which=ANY, region=REGIONS, name=NAMES, online=st.booleans())
    def teach_a_region(self, site, which, region, name, online):
        self.post_a_frame(site, which)
        ticket, picture = next(self.names), pick(self.scenes[site], which)[region]
        reply = self.nodes[site].teach_region(ticket, region, name)
        self.note_lesson(site, ticket, name, {picture: reply})
        if online:
            self.sync(site)

    @rule(site=SITES, which=ANY, name=NAMES, online=st.booleans())
    def label_in_the_inbox(self, site, which, name, online):
        if pictures := self.in_inbox(site):
            picture, ticket = pick(pictures, which), next(self.names)
            reply = self.nodes[site].label(ticket, picture, name)
            assert not reply["rejected"]
            self.note_lesson(site, ticket, name, {picture: reply})
            self.sites[site].dismissed.discard(picture)
        if online:
            self.sync(site)

    @rule(site=SITES, which=ANY)
    def dismiss(self, site, which):
        if pictures := self.in_inbox(site):
            picture, model = pick(pictures, which), self.sites[site]
            reply = self.nodes[site].label(None, picture, None)
            assert bool(reply["rejected"]) == bool(model.label(picture))
            if not model.label(picture):
                model.dismissed.add(picture)

    @rule(site=SITES, which=ANY)
    def undo(self, site, which):
        model = self.sites[site]
        if decided := [p for p in self.in_inbox(site) if p not in model.waiting()]:
            picture, ticket = pick(decided, which), next(self.names)
            reply = self.nodes[site].undo(ticket, picture)
            assert reply["accepted"] == 1
            model.dismissed.discard(picture)
            if model.label(picture):
                self.note_lesson(site, ticket, None, {picture: reply})

    @rule(site=SITES, region=REGIONS, names=st.lists(NAMES, max_size=3, unique=True))
    def set_a_list(self, site, region, names):
        shown = self.nodes[site].regions()[region]["classes"]
        if sorted(names) != self.sites[site].listed(region, shown) or not names:  # else no change
            self.nodes[site].set_regions(
                {name: {} for name in BOXES} | {region: {"classes": names}}
            )
            self.sites[site].set_list(region, names)

    @rule(site=SITES, clock=st.sampled_from(list(CLOCK_ERRORS)))
    def set_the_clock(self, site, clock):
        self.nodes[site].clock_error = CLOCK_ERRORS[clock]
        self.nodes[site].clean_up()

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
        self.sites[site].hear(model.piles_of(site), [(k.name, k.names) for k in model.labels()])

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
    @rule(which=ANY, heard=st.booleans())
    def delete(self, which, heard):
        kind = pick(self.classes(), which)
        change(self.server.db, ledger.delete_class, self.server.class_id(kind.name))
        self.model.replace(kind, None)
        if heard:
            self.sync(0)

    @precondition(lambda self: any(self.stored_as.values()))
    @rule(which=st.just(-1) | ANY, heard=st.booleans())
    def drop(self, which, heard):
        ticket = pick([ticket for ticket, ids in self.stored_as.items() if ids], which)
        for round_id in self.stored_as.pop(ticket):
            change(self.server.db, ledger.drop_round, round_id)
        self.model.drop(ticket)
        if heard:
            self.sync(0)

    @rule(held=st.booleans())
    def roll_back_or_release(self, held):
        """A node then judges duplicates by a head that knows other names, or none."""
        if held:
            change(self.server.db, lambda db: db.execute(schema.store.update().values(held=True)))
            for node, site in zip(self.nodes, self.sites, strict=True):
                node.take_head(())
                site.classes = []
        else:
            change(self.server.db, heads.release)

    @rule(site=SITES)
    def forget_for_the_disk_budget(self, site):
        self.sync(site)
        change(self.nodes[site].db, disk_budget._forget_vectors, [FINGERPRINT], true())
        self.has_all_vectors, self.backup = False, None

    @rule(site=SITES)
    def copy_node(self, site):
        folder = self.nodes[site].copy(self.folder / f"copy {site}")
        self.copies[site] = folder, deepcopy(self.sites[site])
        self.change_scenes(site)

    @precondition(lambda self: any(self.copies))
    @rule(site=SITES, at_once=st.booleans())
    def restore_node(self, site, at_once):
        if self.copies[site]:
            self.sync(site)  # what a lost disk had not delivered is lost
            folder, model = self.copies[site]
            self.readers[site].read(self.nodes[site].events(), self.nodes[site].clock_error)
            self.nodes[site].restore(folder)
            self.sites[site] = deepcopy(model)
            self.readers[site].note_restore([event["id"] for event in self.nodes[site].events()])
            self.change_scenes(site)
            self.has_all_vectors, self.backup = False, None
            if at_once:
                self.sync(site)

    @rule(site=SITES, pictures=FILES, name=NAMES)
    def clone_node(self, site, pictures, name):
        """The clone is taught, gets a name of its own, and runs the site from then on."""
        self.sync(site)
        original, new_name = self.nodes[site], next(self.names)
        original.copy(self.folder / new_name)
        clone = self.nodes[site] = NodeStore(self.folder / new_name, self.server, original.token)
        clone.clock_error = original.clock_error
        clone.token = self.server.invite(new_name)
        clone.close()
        clone.open()
        clone.sync()
        # A clone is not told when what it has inherited is deleted, so those pictures are left
        # out from here on, and its lists are set anew.
        self.inherited[site] |= {p for p, pile in self.sites[site].lessons.items() if pile}
        for region in BOXES:
            self.set_a_list(site, region, [])
        self.set_a_list(site, "gate", [name])
        self.change_scenes(site)
        self.upload(site, pictures, name)
        self.sync(site)
        original.sync()
        original.close()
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
        for site in (0, 1, 0):  # at first it gets a head that lacks the other's classes
            self.nodes[site].sync()
        for ticket in self.stored_as:
            outcomes = (look(node.db, rounds.outcome, [ticket]) for node in self.nodes)
            self.stored_as[ticket] = [n for outcome in outcomes for n in outcome.stored_as]

    @invariant()
    def each_picture_counts_once_under_its_label(self):
        expected = {kind.name: len(pictures) for kind, pictures in self.model.labels().items()}
        assert self.server.images() == expected

    @invariant()
    def each_site_shows_what_it_should(self):
        for site, (node, model) in enumerate(zip(self.nodes, self.sites, strict=True)):
            self.readers[site].read(node.events(), node.clock_error)
            told = self.readers[site].states()
            for name, region in node.regions().items():
                assert told.get(name, (None, False)) == (region["label"], region["unknown"])
                listed = region["classes"] and sorted(region["classes"])
                assert listed == model.listed(name, listed), (site, name)
            differences = node.waiting().items() ^ model.waiting().items()
            assert {picture for picture, _ in differences} <= self.inherited[site], site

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
                store.close()
            shutil.rmtree(self.folder)


class OneRegion(Fleet):
    """Fewer moves, on two pictures, so that long chains of them meet on one."""

    teach_or_correct = close_and_pack = clone_node = roll_back_or_release = None
    forget_for_the_disk_budget = set_the_clock = None

    @rule(which=ANY, name=NAMES, then=st.sampled_from(["drop", "delete"]), heard=st.booleans())
    def teach_and_regret_it(self, which, name, then, heard):
        self.teach_a_region(0, which, "gate", name, online=True)
        self.each_site_shows_what_it_should()
        if then == "delete":
            self.delete(self.classes().index(self.model.named(name)), heard)
        elif any(self.stored_as.values()):
            self.drop(-1, heard)


def pick(items, which):
    return items[which % len(items)]


def runs(usually):
    return settings(
        max_examples=int(os.environ.get("FOGSIEVE_EXAMPLES", usually)),
        stateful_step_count=30,
        report_multiple_bugs=False,
        phases=[Phase.generate],
    )


TestFleet, TestOneRegion = Fleet.TestCase, OneRegion.TestCase
TestFleet.settings, TestOneRegion.settings = runs(15), runs(10)

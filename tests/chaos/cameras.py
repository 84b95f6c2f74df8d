"""What people do at one site, with its camera, its inbox and its clock."""

import sqlite3
import time
from contextlib import closing, suppress
from copy import deepcopy

from fogsieve import Client
from tests.cameras import LEFT, jpeg, scene
from tests.clocks import CLOCK_ERRORS, Clock, EventReader
from tests.fleet import QUICK_CLEANUP, eventually
from tests.models import SiteModel

SITE_MOVES = ["post", "teach_region", "label", "dismiss", "undo", "set_list", "set_clock"]
CAMERA, REGION = "door", "gate"
UNDO_SECONDS = 600  # well within the time for which a dismissal can be undone


class Site:
    """In the record it stands for a node of its own, whose pictures are known by their ids."""

    def __init__(self, node, record, rng):
        self.node, self.record, self.rng = node, record, rng
        self.client, self.clock = Client(node.url), Clock(node)
        node.prelude += QUICK_CLEANUP
        self.model, self.reader = SiteModel(), EventReader()
        self.before_restore = set()  # pictures whose vectors the node may have lost
        self._dismissed_at = {}

    def add_camera(self):
        self.client.set_camera(CAMERA, regions={REGION: {"box": LEFT}})
        self.set_list()
        self.teach_region()
        self.post()

    def post(self):
        """New scenes, until the inbox keeps one: the model may find one familiar. Gives its id."""
        for _ in range(10):
            self.client.post_frame(CAMERA, jpeg(scene(f"scene {next(self.record.numbers)}")))
            if new := self._waiting().keys() - self.model.waiting().keys():
                (picture,) = new
                self.model.post(REGION, picture)
                return picture
        raise AssertionError("the inbox keeps no frame")

    def teach_region(self):
        picture, name, ticket = self.post(), self._a_class(), self.record.new_ticket()
        self._ask(f"cameras/{CAMERA}/regions/{REGION}/teach", ticket, label=name)
        self._note(ticket, picture, name)

    def label(self, name=None, ticket=None):
        picture, name = self._a_waiting_picture(), name or self._a_class()
        ticket = ticket or self.record.new_ticket()
        self._ask("inbox/labels", ticket, labels={picture: name})
        self._note(ticket, picture, name)
        return picture

    def dismiss(self):
        picture = self._a_waiting_picture()
        self.client.label_inbox({picture: None})
        self.model.dismissed.add(picture)
        self._dismissed_at[picture] = time.monotonic()

    def undo(self):
        decided = sorted(filter(self._can_undo, self.model.inbox))
        picture = self.rng.choice(decided) if decided else self.label()
        self._ask("inbox/undo", ticket := self.record.new_ticket(), ids=[picture])
        self.model.dismissed.discard(picture)
        if self.model.label(picture):
            self._note(ticket, picture, None)

    def set_list(self):
        names = [*self.rng.sample(sorted(self.record.counts()), 2), self.record.new_name()]
        self.client.set_region(CAMERA, REGION, classes=names)
        self.model.set_list(REGION, names)

    def set_clock(self):
        others = [error for error in CLOCK_ERRORS.values() if error != self.clock.error]
        self.clock.set(self.rng.choice(others))

    def hear(self, classes):
        """The node is in step with the server, which lists these classes."""
        names = [(each["name"], each["aliases"]) for each in classes]
        self.model.hear(self.record.piles[self], names)

    def copy(self):
        return deepcopy(self.model)

    def restore(self, model):
        """The node's folder has just been replaced by the copy that this model went with."""
        self.before_restore.update(self.record.piles[self])
        self.model = model
        with closing(sqlite3.connect(f"file:{self.node.data}/node.db?mode=ro", uri=True)) as db:
            self.reader.note_restore([id for (id,) in db.execute("SELECT id FROM events")])

    def check(self):
        with suppress(AssertionError):  # the line after says what differs
            eventually(lambda: self._shown() == self._expected())
        shown, expected = self._shown(), self._expected()
        assert shown == expected, f"{self.node.data.name} shows {shown}, and not {expected}"

    def _shown(self):
        region = self.client.cameras()[0]["regions"][REGION]
        state = {REGION: (region["label"], region["unknown"])}
        return sorted(region["classes"]), self._waiting(), state

    def _expected(self):
        self.reader.read(self.client.events(after=0), self.clock.error)
        return (
            self.model.listed(REGION, self._shown()[0]),
            self.model.waiting(),
            self.reader.states(),
        )

    def _waiting(self):
        return {item["id"]: item["region"] for item in self.client.inbox(1_000)["items"]}

    def _can_undo(self, picture):
        """A class keeps its last picture, since lists are checked before the next head comes."""
        if name := self.record.labels(self).get(picture):
            return self.record.counts()[name] > 1
        is_recent = time.monotonic() - self._dismissed_at.get(picture, 0) < UNDO_SECONDS
        return picture in self.model.dismissed and is_recent

    def _a_waiting_picture(self):
        return self.rng.choice(sorted(self.model.waiting()) or [self.post()])

    def _a_class(self):
        return self.rng.choice(sorted(self.record.counts()))

    def _ask(self, path, ticket, **body):
        reply = self.node.http.post(f"/v1/{path}", params={"round": ticket}, json=body)
        assert reply.raise_for_status().json()["accepted"] == 1, reply.text

    def _note(self, ticket, picture, name):
        self.record.piles[self][picture].append([ticket, name])
        self.model.teach(ticket, picture, name)

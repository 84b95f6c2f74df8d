"""Rounds and the outbox against a model, with reopening, lost receipts and restored servers."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from fog_service.store import outbox, packing, rounds, schema
from fog_service.store.totals import Totals
from fogsieve import profiles
from fogsieve.coding import parcels
from fogsieve.feature_space import FeatureSpace
from fogsieve.link import messages
from fogsieve.service.database import Sqlite
from fogsieve.v1 import link_pb2 as pb

SPACE = FeatureSpace("numbers", "0" * 16, 2)
TERMS = messages.Terms("numbers", profiles.profile("paper", selector="ns"), 0)


class Delivery(RuleBasedStateMachine):
    """An image's vector is its number, so the server's side shows exactly what arrived."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.open()
        self.labels = {}  # the model: each image's latest label
        self.groups, self.last = {}, pb.Receipt()  # the server
        self.backup = ({}, pb.Receipt())

    def open(self):
        self.db = Sqlite(self.folder / "node.db")
        self.db.migrate(schema.FORMAT)

    @rule(batch=st.lists(st.tuples(st.integers(0, 9), st.sampled_from("abA")), max_size=6))
    def upload(self, batch):
        arrivals = [rounds.Arrival(bytes([n]), name, 1, np.full(2, n, "f4")) for n, name in batch]
        expected = Counter()
        for n, name in batch:
            old, self.labels[n] = self.labels.get(n), name.lower()
            expected[
                "new" if old is None else "duplicate" if old == name.lower() else "corrected"
            ] += 1
        with self.db.write() as connection:
            assert rounds.accept(connection, arrivals, str) == expected

    @rule()
    def close(self):
        with self.db.write() as connection:
            rounds.close(connection)

    @rule()
    def pack(self):
        self.packed = packing.pack_next(self.db, TERMS, SPACE, lambda stage, seconds: None)

    @rule(receipt_arrives=st.booleans())
    def deliver(self, receipt_arrives):
        with self.db.read() as connection:
            self.delivered = outbox.first(connection)
        if not self.delivered:
            return
        parcel = pb.Parcel.FromString(self.delivered.body)
        sizes = [group.images for group in parcel.groups if group.images]
        decoded = iter(parcels.decode(parcel.payload, sizes, 2) if sizes else ())
        for group in parcel.groups:
            numbers = [int(n) for n in next(decoded).vectors[:, 0]] if group.images else []
            new = (group.revision, [(n, group.label.lower()) for n in numbers])
            self.groups[group.id] = max(new, self.groups.get(group.id, new))
        self.last = pb.Receipt(id=self.delivered.id)
        if receipt_arrives:
            self.reconnect()

    @rule()
    def reconnect(self):
        with self.db.write() as connection:
            outbox.settle(connection, self.last)

    @rule()
    def back_up(self):
        self.backup = (dict(self.groups), self.last)

    @precondition(lambda self: self.groups)
    @rule()
    def restore(self):
        self.groups, self.last = dict(self.backup[0]), self.backup[1]
        self.reconnect()

    @rule()
    def reopen(self):
        self.db.close()
        self.open()

    def teardown(self):
        self.close()
        self.packed = self.delivered = True
        while self.packed:
            self.pack()
        while self.delivered:
            self.deliver(receipt_arrives=True)
        counts = Totals(self.db).read()
        self.db.close()
        shutil.rmtree(self.folder)
        arrived = [image for _, images in self.groups.values() for image in images]
        assert sorted(arrived) == sorted(self.labels.items())
        assert counts["images.accepted"] == counts["images.retained"] == len(self.labels)


TestDelivery = Delivery.TestCase
TestDelivery.settings = settings(max_examples=30, stateful_step_count=30)

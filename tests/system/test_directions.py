"""Under `lean` a parcel builds on earlier ones. Nothing is lost when those come to nothing."""

import itertools

import numpy as np
import pytest
import sqlalchemy as sa

from fog_service.pictures import Picture
from fog_service.store import schema as node_schema
from fog_service.store.sending import outbox
from fogsieve import limits
from fogsieve.coding.parcels import Retained
from fogsieve.numerics.arrays import conditioned
from server_service.store import schema
from server_service.store.lessons import ingest, ledger
from tests import numbered
from tests.stores import NodeStore, ServerStore, change, look

SIZE = 20


class Site:
    def __init__(self, folder):
        self.folder, self.server = folder, ServerStore(folder / "server", "lean")
        self.node = NodeStore(folder / "node", self.server, self.server.invite("node"))
        self._numbers, self.vectors = itertools.count(), {}

    def queue(self, *names):
        """A parcel for each."""
        for name in names:
            numbers = list(itertools.islice(self._numbers, SIZE))
            for number in numbers:
                self.node.upload(name, number, name)
            seen = [numbered.seen(Picture(""), n).vector for n in numbers]
            self.vectors[name] = conditioned(np.stack(seen), 0.9)
            self.node.close_rounds()
            self.node.pack()

    def teach(self, *names):
        self.queue(*names)
        self.node.sync()

    def directions(self):
        """The node's, and the server's."""
        ends = (self.node, node_schema.directions), (self.server, schema.directions)
        return [look(end.db, sa.Connection.scalar, sa.select(table.c.data)) for end, table in ends]

    def check(self, *names):
        """The server has these classes, each with axes along which its pictures really vary."""
        assert self.server.images() == dict.fromkeys(names, SIZE)
        query = schema.groups.join(schema.classes).join(schema.summaries).select()
        for row in look(self.server.db, lambda connection: connection.execute(query).all()):
            arrived, sent = Retained.from_bytes(row.data).vectors, self.vectors[row.name]
            leading = np.linalg.svd(arrived - arrived.mean(axis=0)).Vh[0]
            assert np.var(sent @ leading) > 2 * sent.var(axis=0).mean()
        ours, theirs = self.directions()
        assert ours == theirs


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.teach("owl")
    assert all(site.directions())
    yield site
    site.node.close()
    site.server.close()


@pytest.mark.parametrize("end", ["server", "node"])
def test_either_end_may_be_restored(site, end):
    backup = getattr(site, end).copy(site.folder / "backup")
    site.teach("fox")
    getattr(site, end).restore(backup)
    site.teach("elk", "emu")
    site.check("owl", "fox", "elk", "emu")


def test_a_parcel_that_builds_on_a_refused_one_is_packed_again(site, monkeypatch):
    site.queue("fox", "elk")
    with monkeypatch.context() as full:
        full.setattr(limits, "CLASSES", 1)
        receipt = ingest.receive(site.server.store, 1, 1, look(site.node.db, outbox.first).body)
    assert receipt.refusal
    change(site.node.db, outbox.settle, receipt)
    site.node.sync()
    site.check("owl", "elk")


def test_a_deletion_spares_queued_parcels_and_then_leaves_no_directions(site):
    site.queue("fox")
    change(site.server.db, ledger.delete_class, site.server.class_id("owl"))
    site.node.sync()
    site.check("fox")
    assert site.directions() == [None, None]


def test_dropping_a_node_forgets_its_directions_and_spares_what_it_has_queued(site):
    site.queue("fox")
    change(site.server.db, ledger.drop_node, 1)
    assert site.directions()[1] is None
    site.node.sync()
    site.check("fox")

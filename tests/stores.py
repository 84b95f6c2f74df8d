"""A server's and nodes' real stores in one process, joined without a link.

A picture is a number, and so is its vector, so the server's side shows exactly what arrived.
"""

import hashlib
import shutil
from collections import defaultdict
from contextlib import suppress

import numpy as np

from fog_service.pictures import Picture
from fog_service.store import ledger as node_ledger
from fog_service.store import lessons, opening, rounds, taught
from fog_service.store.membership import Membership
from fog_service.store.sending import outbox, packing, reconcile
from fogsieve.coding.parcels import Retained
from fogsieve.errors import NotFoundError
from fogsieve.feature_space import FeatureSpace
from fogsieve.link.tokens import from_token
from fogsieve.service.database import Sqlite
from fogsieve.v1 import link_pb2 as pb
from server_service.settings import ServerSettings
from server_service.store import nodes, schema
from server_service.store.founding import open_store
from server_service.store.lessons import classes, ingest, ledger

FINGERPRINT = "0" * 16


def look(db, function, *args):
    with db.read() as connection:
        return function(connection, *args)


def change(db, function, *args):
    with db.write() as connection:
        return function(connection, *args)


def _hash(picture):
    return hashlib.sha256(b"%d" % picture).digest()[:16]


class Stored:
    """A folder that can be copied, and put back."""

    def copy(self, to):
        self.db.close()
        shutil.rmtree(to, ignore_errors=True)
        shutil.copytree(self.folder, to)
        self.open()
        return to

    def restore(self, copy):
        self.db.close()
        shutil.rmtree(self.folder)
        shutil.copytree(copy, self.folder)
        self.open()


class ServerStore(Stored):
    def __init__(self, folder):
        self.folder = folder
        self.open()

    def open(self):
        self.store = open_store(ServerSettings(data=self.folder, profile="paper", selector="ns"))
        self.db = self.store.db

    def invite(self, name):
        return nodes.invite(self.store, name, "127.0.0.1:1")

    def images(self):
        return {row["name"]: row["images"] for row in look(self.db, classes.listing)}

    def class_id(self, name):
        return next(row["id"] for row in look(self.db, classes.listing) if row["name"] == name)

    def vectors(self):
        """{class name: the pictures that its stored vectors are}"""
        query = (
            schema.groups.join(schema.classes)
            .join(schema.summaries)
            .select()
            .where(schema.groups.c.images > 0)
        )
        found = defaultdict(list)
        for row in look(self.db, lambda connection: connection.execute(query).all()):
            found[row.name] += Retained.from_bytes(row.data).vectors[:, 0].astype(int).tolist()
        return {name: sorted(pictures) for name, pictures in found.items()}


class NodeStore(Stored):
    def __init__(self, folder, server, token):
        self.folder, self.server, self.token = folder, server, token
        self.space = FeatureSpace(server.store.terms.backbone, FINGERPRINT, 2)
        self.classes = {}  # of the head that it last received
        self.open()

    def open(self):
        self.db = Sqlite(self.folder / "node.db")
        opening.prepare(self.db)
        Membership(self.db).join(self.token)
        self.close_rounds()

    def upload(self, ticket, picture, label):
        facts = {"hash": _hash(picture), "space": FINGERPRINT, "vector": np.full(2, picture, "f4")}
        given = Picture(str(picture), label=label, size=1, **facts)
        return change(self.db, lessons.teach, ticket, [given], self.classes)

    def remove(self, ticket, picture):
        """False if a clone has only inherited it."""
        with suppress(NotFoundError):
            look(self.db, taught.require, [_hash(picture)])
            removal = [Picture("", hash=_hash(picture))]
            return change(self.db, lessons.teach, ticket, removal, self.classes)
        return False

    def close_rounds(self):
        change(self.db, rounds.close)

    def pack(self):
        while packing.Packer(self.db, self.server.store.terms, [self.space]).pack_next():
            pass

    def sync(self, parcels=None):
        """Do as a stream would. After that many `parcels` the link breaks, and loses a receipt."""
        for _ in range(10):
            with suppress(nodes.SupersededError):
                return self._converse(parcels)
        raise AssertionError("the server never stops hanging up")

    def _converse(self, parcels):
        server = self.server
        hello = pb.Hello(secret=from_token(self.token).secret, disk=1)
        node = change(server.db, nodes.admit, hello, 1)
        last = pb.Receipt.FromString(node.receipt or b"")
        if not change(self.db, outbox.resume, last):
            mine = {entry.id: entry.revision for entry in look(self.db, reconcile.inventory)}
            pages = look(server.db, ledger.entries, node.id, mine, mine)
            change(
                self.db,
                reconcile.merge,
                [e for page in pages for e in page.entries],
                last,
                [FINGERPRINT],
            )
        for group, fate in look(server.db, ledger.untold, node.id).items():
            change(self.db, node_ledger.take_back, [group], fate)
        while True:
            self.pack()
            while parcel := look(self.db, outbox.first):
                receipt = ingest.receive(server.store, node.id, 1, parcel.body)
                assert not receipt.refusal
                look(server.db, nodes.require_session, node.id, 1)
                if parcels is not None and (parcels := parcels - 1) <= 0:
                    return
                change(self.db, outbox.settle, receipt)
            members = look(server.db, classes.members)
            self.classes = {key: each for each in members for key in each.aliases}
            rank = look(self.db, rounds.last_rank)
            if not (tickets := change(self.db, lessons.confirm_repeats, rank, self.classes)):
                return
            for ticket in tickets:
                change(self.db, rounds.close_ticket, ticket)

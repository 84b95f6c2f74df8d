"""A real server's store and real nodes in one process, with no link and no CNN.

A picture is a number, and so is its vector, so the server's side shows exactly what arrived.
"""

import asyncio
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from unittest.mock import patch

from fog_service.cameras.site import Site
from fog_service.inbox import labelling
from fog_service.inbox.inbox import Inbox
from fog_service.node import Node
from fog_service.pictures import Picture
from fog_service.pipeline.learn import learn_region
from fog_service.settings import NodeSettings
from fog_service.state.recomputing import Recomputing
from fog_service.store import lessons, opening, rounds, waiting
from fog_service.store.sending import outbox, reconcile
from fogsieve.coding.parcels import Retained
from fogsieve.errors import NotFoundError
from fogsieve.feature_space import FeatureSpace
from fogsieve.link.messages import Spaces
from fogsieve.link.tokens import from_token
from fogsieve.service.database import Sqlite
from fogsieve.v1 import link_pb2 as pb
from server_service.settings import ServerSettings
from server_service.store import nodes, schema
from server_service.store.founding import open_store
from server_service.store.lessons import classes, ingest, ledger
from tests import numbered
from tests.numbered import FINGERPRINT

CAMERA = "door"


def look(db, function, *args):
    with db.read() as connection:
        return function(connection, *args)


def change(db, function, *args):
    with db.write() as connection:
        return function(connection, *args)


class Stored:
    """A folder that can be copied, and put back."""

    def close(self):
        self.db.close()

    def copy(self, to):
        self.close()
        shutil.rmtree(to, ignore_errors=True)
        shutil.copytree(self.folder, to)
        self.open()
        return to

    def restore(self, copy):
        self.close()
        shutil.rmtree(self.folder)
        shutil.copytree(copy, self.folder)
        self.open()


class ServerStore(Stored):
    def __init__(self, folder, profile="paper"):
        self.folder, self.profile = folder, profile
        self.open()

    def open(self):
        settings = ServerSettings(data=self.folder, profile=self.profile, selector="ns")
        self.store = open_store(settings)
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
    """A node with its cameras and inbox. It works only while one of these methods runs."""

    def __init__(self, folder, server, token):
        self.folder, self.server, self.token = folder, server, token
        self.space = FeatureSpace(server.store.terms.backbone, FINGERPRINT, numbered.DIMENSIONS)
        self.clock_error = 0  # in seconds
        self.open()

    def open(self):
        self.db = Sqlite(self.folder / "node.db")
        opening.prepare(self.db)
        self.close_rounds()
        node = self.node = Node(NodeSettings(data=self.folder), self.db)
        node.membership.join(self.token)
        self.inbox = Inbox(node)
        self.site = Site(node, self.inbox)
        self._runner = asyncio.Runner()
        self._run(self._start())

    def close(self):
        self._runner.close()
        super().close()

    def upload(self, ticket, picture, label):
        given = numbered.seen(Picture(str(picture), label=label, size=1), picture)
        return self._run(self.node.rounds.teach(ticket, [given]))

    def remove(self, ticket, picture):
        """False if a clone has only inherited it."""
        with suppress(NotFoundError):
            removal = {numbered.hash_of(picture): None}
            return self._run(labelling.relabel(self.node, self.inbox, removal, ticket))
        return False

    def set_regions(self, regions):
        self._run(self.site.put(CAMERA, {"regions": regions}))

    def post(self, pictures):
        """A frame that shows these side by side."""
        self._run(self.site.camera(CAMERA).post(numbered.frame(pictures)))

    def teach_region(self, ticket, region, label):
        place = self.site.region(CAMERA, region)
        pixels = place.box.cut(self.site.frame(CAMERA).pixels())
        picture = Picture(str(place.origin), pixels, label, place.origin)
        return self._run(learn_region(self.node, picture, ticket))

    def label(self, ticket, picture, label):
        labels = {numbered.hash_of(picture).hex(): label}
        return self._run(labelling.label(self.node, self.inbox, labels, ticket))

    def undo(self, ticket, picture):
        ids = [numbered.hash_of(picture).hex()]
        return self._run(labelling.undo(self.node, self.inbox, ids, ticket))

    def clean_up(self):
        while self._run(self.db.writing(waiting.expire)):
            pass

    def regions(self):
        (camera,) = self.site.rows(self._run(self.node.judge.get()))
        return camera["regions"]

    def waiting(self):
        """{picture: its region}"""
        offer = self._run(self.inbox.offer(1_000))
        assert offer["waiting"] == len(offer["items"])
        return {numbered.with_id(item["id"]): item["region"] for item in offer["items"]}

    def events(self):
        return self._run(self.site.events.after(0, 1_000))

    def take_head(self, members):
        head = numbered.head(self.space, members)
        if self.node.head.digest != (head.digest if head else b""):
            self._run(self.node.head.install(head))

    def close_rounds(self):
        change(self.db, rounds.close)

    def pack(self):
        self._run(self._pack())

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
            self._run(self.node.outbox.reconcile([e for p in pages for e in p.entries], last))
        if fates := look(server.db, ledger.untold, node.id).items():
            dropped = pb.Dropped(
                groups=[group for group, fate in fates if fate == pb.DROPPED],
                deleted=[group for group, fate in fates if fate == pb.DELETED],
            )
            self._run(self.node.outbox.take_back(dropped))
        while True:
            self.pack()
            while parcel := look(self.db, outbox.first):
                receipt = ingest.receive(server.store, node.id, 1, parcel.body)
                assert not receipt.refusal
                look(server.db, nodes.require_session, node.id, 1)
                if parcels is not None and (parcels := parcels - 1) <= 0:
                    return
                change(self.db, outbox.settle, receipt)
            self.take_head(look(server.db, classes.members))
            rank, known = look(self.db, rounds.last_rank), self.node.head.classes
            if not (tickets := change(self.db, lessons.confirm_repeats, rank, known)):
                return
            for ticket in tickets:
                change(self.db, rounds.close_ticket, ticket)

    async def _start(self):
        backbone = self.node.backbone
        backbone._loaded[self.space] = numbered.Extractor()
        await backbone.follow(self.server.store.terms, Spaces(self.space))
        backbone.serve(self.space)
        self._watching = asyncio.create_task(self.site.run())
        await asyncio.sleep(0)  # in which the cameras start

    async def _pack(self):
        """One turn each of two loops that a running node keeps going."""
        node = self.node
        recomputing = Recomputing(self.db, node.backbone, node.outbox, node.disk_budget, node.bell)
        await node.outbox._pack()
        if lacking := look(self.db, recomputing._lacking, self.space):
            await recomputing._compute(self.space, lacking)
            await node.outbox._pack()

    def _run(self, work):
        """By the node's own clock, until the cameras have taken up what came of it."""

        async def to_the_end():
            result = await work
            for camera in self.site._cameras.values():
                await camera.reconsider()
            await self.site.events.store()
            assert not self._watching.done() and not self.site.events.error
            return result

        with patch("time.time", partial(_wrong_time, time.time, self.clock_error)):
            return self._runner.run(to_the_end())


def _wrong_time(true_time, error):
    return true_time() + error

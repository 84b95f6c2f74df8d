"""One run. The server keeps every vector here, so the ledger is balanced image by image."""

import itertools
import random
import sqlite3
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from fog_service.pictures import hash_of
from fogsieve.coding.parcels import Retained
from tests.chaos.cameras import Site
from tests.chaos.faults import strike
from tests.chaos.people import MOVES, People
from tests.chaos.teachers import KINDS, Record
from tests.fleet import Fleet


def query(file, sql):
    with closing(sqlite3.connect(file)) as db:
        return db.execute(sql).fetchall()


def run(folder, faults, seed, move_every=5):
    """Returns the faults and moves by kind, and how many images were accounted for."""
    rng, done, record = random.Random(seed), threading.Event(), Record()
    with Fleet(folder) as fleet, ThreadPoolExecutor() as pool:
        server = fleet.start_server("--profile", "paper", "--selector", "ns", "--seed", seed)
        links = {name: fleet.relay(rate=400_000) for name in ("north", "south", "east")}
        nodes = [fleet.invite_node(name, via=link) for name, link in links.items()]
        sites = [Site(node, record, random.Random(rng.random())) for node in nodes]
        for node, site in zip(nodes, sites, strict=True):
            record.teach(node.start("--join", node.token), KINDS)
            site.add_camera()
        people = People(fleet, links, sites, record, rng)
        moves = itertools.cycle(rng.sample(MOVES, len(MOVES)))
        teachers = [
            pool.submit(record.keep_teaching, n, random.Random(rng.random()), done) for n in nodes
        ]
        struck = Counter()
        try:
            for number in range(1, faults + 1):
                struck[strike(fleet, links, rng)] += 1
                if number % move_every == 0:
                    struck.update(people.move(next(moves)))
        finally:
            done.set()
        for teacher in teachers:
            teacher.result()

        people.settle()
        people.finish_moving()
        for node in nodes:  # each knows all its pictures, and a restored one regains their vectors
            labels = record.labels(node)
            assert node.upload(list(labels.values()), list(labels))["duplicate"] == len(labels)
        people.settle()
        assert len({node.head()["digest"] for node in nodes}) == 1

        images = match_vectors(server, [*nodes, *people.clones], sites, record)
        for service in (server, *nodes, *people.clones):
            assert "Traceback" not in service.log.read_text(), service.log.read_text()
    return struck, images


def match_vectors(server, nodes, sites, record):
    """Each vector on the server is a picture's, under its label. Gives the number of pictures."""
    ((space,),) = query(server.data / "server.db", "SELECT space ->> 'fingerprint' FROM store")
    in_use = f"space = '{space}'"
    held = f"SELECT hash, vector FROM images JOIN vectors ON image = number AND {in_use}"
    vectors = {node: dict(query(node.data / "node.db", held)) for node in nodes}
    expected = Counter(
        (label, vectors[node][hash_of(data)])
        for node in nodes
        for data, label in record.labels(node).items()
    )
    # A region's picture cannot be uploaded again, so after a restore only its label is matched.
    unmatched = Counter()
    for site in sites:
        for id, label in record.labels(site).items():
            if id in site.before_restore:
                unmatched[label] += 1
            else:
                expected[label, vectors[site.node][bytes.fromhex(id)]] += 1
    groups = "SELECT name, data FROM groups JOIN classes ON classes.id = class_id"
    groups += f" JOIN summaries ON group_id = groups.id WHERE groups.images AND {in_use}"
    stored = Counter(
        (label, vector.tobytes())
        for label, data in query(server.data / "server.db", groups)
        for vector in Retained.from_bytes(data).vectors
    )
    surplus = Counter(label for label, _ in (stored - expected).elements()) - unmatched
    assert not (expected - stored or surplus), (
        f"{(expected - stored).total()} lost, {surplus.total()} too many"
    )
    return expected.total() + unmatched.total()

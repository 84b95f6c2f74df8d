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
        nodes = [fleet.start_node(name, via=link) for name, link in links.items()]
        for node in nodes:
            record.teach(node, KINDS)
        people, moves = (
            People(fleet, links, record, rng),
            itertools.cycle(rng.sample(MOVES, len(MOVES))),
        )
        teachers = [
            pool.submit(record.keep_teaching, n, random.Random(rng.random()), done) for n in nodes
        ]
        struck = Counter()
        try:
            for number in range(1, faults + 1):
                struck[strike(fleet, links, rng)] += 1
                if number % move_every == 0:
                    struck[people.move(next(moves))] += 1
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

        ((space,),) = query(server.data / "server.db", "SELECT space ->> 'fingerprint' FROM store")
        expected, in_use = Counter(), f"space = '{space}'"
        for node in record.piles:
            held = f"SELECT hash, vector FROM images JOIN vectors ON image = number AND {in_use}"
            vectors = dict(query(node.data / "node.db", held))
            expected.update(
                (label, vectors[hash_of(d)]) for d, label in record.labels(node).items()
            )
        groups = "SELECT name, data FROM groups JOIN classes ON classes.id = class_id"
        groups += f" JOIN summaries ON group_id = groups.id WHERE groups.images AND {in_use}"
        stored = Counter(
            (label, vector.tobytes())
            for label, data in query(server.data / "server.db", groups)
            for vector in Retained.from_bytes(data).vectors
        )
        assert stored == expected, (
            f"{(expected - stored).total()} lost, {(stored - expected).total()} too many"
        )
        for service in (server, *record.piles):
            assert "Traceback" not in service.log.read_text(), service.log.read_text()
    return struck, expected.total()

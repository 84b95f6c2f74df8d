"""python -m tests.chaos [FAULTS] [SEED]: teach through three nodes while everything breaks.

The server keeps every vector here, so the ledger is balanced image by image.
"""

import random
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx

from fog_service.store.rounds import image_hash
from fogsieve.coding.parcels import Retained
from tests.fleet import Fleet, eventually
from tests.pictures import picture

KINDS = ["owl", "fox", "elk", "emu", "yak"]
LINK_FAULTS = ["cut", "stall", "blackhole", "deaf"]


def keep_teaching(node, rng, done):
    """Upload until told to stop, repeating what was not acknowledged. Returns {hash: label}."""
    ledger, sent = {}, []
    while not done.is_set():
        batch = [picture(rng.choice(KINDS), f"{node.data.name} {len(sent) + n}") for n in range(4)]
        batch += rng.sample(sent, min(1, len(sent)))  # a duplicate or a correction
        labels = [rng.choice(KINDS) for _ in batch]

        def acknowledged(batch=batch, labels=labels):
            with suppress(httpx.TransportError):
                reply = node.post("/v1/images", batch, label=labels)
                assert reply.status_code in (200, 503), reply.text
                return reply.is_success

        eventually(acknowledged, 600)
        ledger.update(zip(map(image_hash, batch), labels, strict=True))
        sent += batch[:4]
        if rng.random() < 0.4:
            close_round(node)
        time.sleep(rng.uniform(0, 1))
    return ledger


def close_round(node):
    with suppress(httpx.TransportError):
        node.http.post("/v1/rounds")


def await_sign(sign, seconds=5):
    """Hold a kill back for a while, so that it lands in the middle of something."""
    with suppress(AssertionError, httpx.TransportError):
        eventually(sign, seconds)


def strike(fleet, links, rng):
    """One fault, by name."""
    name = rng.choice(sorted(links))
    node, link, server = fleet.nodes[name], links[name], fleet.server
    fault = rng.choices(["link", "node", "server"], [6, 3, 1])[0]
    if fault == "link":
        link.mode = mode = rng.choice(LINK_FAULTS)
        close_round(node)
        time.sleep(rng.uniform(0, 1.5))
        link.mode = "pass"
        return mode

    victim = node if fault == "node" else server
    moment = rng.choice(
        ["any time", "mid-stream", "mid-close" if victim is node else "mid-training"]
    )
    delay = rng.uniform(0, 0.02)
    if moment != "any time":
        victim.wait()
        crossed = link.up
        threading.Thread(target=close_round, args=(node,)).start()
    if moment == "mid-stream":
        await_sign(lambda: link.up > crossed + 4096, 2)
    elif moment == "mid-training":
        await_sign(lambda: server.status()["training"]["pending"])
    time.sleep(delay)
    victim.kill()
    victim.start(wait=False)
    return f"{fault} killed {moment}"


def query(file, sql):
    with closing(sqlite3.connect(file)) as db:
        return db.execute(sql).fetchall()


def run(folder, faults, seed):
    """Returns the faults by kind, and how many images were accounted for."""
    rng, done = random.Random(seed), threading.Event()
    with Fleet(folder) as fleet, ThreadPoolExecutor() as pool:
        server = fleet.start_server("--profile", "paper", "--selector", "ns", "--seed", seed)
        links = {name: fleet.relay(rate=400_000) for name in ("north", "south", "east")}
        nodes = [fleet.start_node(name, via=link) for name, link in links.items()]
        teachers = [pool.submit(keep_teaching, n, random.Random(rng.random()), done) for n in nodes]
        try:
            struck = Counter(strike(fleet, links, rng) for _ in range(faults))
        finally:
            done.set()
        ledgers = [teacher.result() for teacher in teachers]

        server.wait()
        for node in nodes:
            assert node.wait().close_round(wait=300)["state"] == "learned"
        for node in nodes:  # by now each has the head that the last one's round led to
            assert node.close_round(wait=300)["state"] == "learned"
        assert len({node.head()["digest"] for node in nodes}) == 1
        assert [node.status()["images"]["accepted"] for node in nodes] == list(map(len, ledgers))

        expected = Counter()
        for node, ledger in zip(nodes, ledgers, strict=True):
            vectors = dict(query(node.data / "node.db", "SELECT hash, vector FROM images"))
            expected.update((label, vectors[digest]) for digest, label in ledger.items())
        groups = "SELECT name, data FROM groups JOIN classes ON classes.id = class_id"
        stored = Counter(
            (label, vector.tobytes())
            for label, data in query(server.data / "server.db", groups)
            for vector in Retained.from_bytes(data).vectors
        )
        assert stored == expected, (
            f"{(expected - stored).total()} lost, {(stored - expected).total()} too many"
        )
        for service in (server, *nodes):
            assert "Traceback" not in service.log.read_text(), service.log.read_text()
    return struck, expected.total()


if __name__ == "__main__":
    faults, seed = map(int, [*sys.argv[1:], *["200", "0"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as folder:
        struck, images = run(folder, faults, seed)
    print(*(f"{count:4} {name}" for name, count in struck.most_common()), sep="\n")
    print(f"The ledger balances: each of {images} images is on the server once, and heads agree.")

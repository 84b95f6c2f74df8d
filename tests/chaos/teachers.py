"""The uploads that go on through every fault, and the record of what they should add up to."""

import itertools
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager, suppress

import httpx

from tests.chaos.faults import close_round
from tests.fleet import eventually
from tests.pictures import picture

KINDS = ["owl", "fox", "elk", "emu", "yak"]


class Record:
    """For each node and picture, its lessons as [round, label]. A deleted class's label is None."""

    def __init__(self):
        self.names = list(KINDS)
        self.piles = defaultdict(lambda: defaultdict(list))
        self.numbers = itertools.count()
        self._locks = {}

    def new_ticket(self):
        return f"r{next(self.numbers)}"

    def new_name(self):
        return f"class {next(self.numbers)}"

    def teach(self, node, labels, again=()):
        """Upload new pictures and `again` as one round, repeating what is not acknowledged."""
        ticket = self.new_ticket()
        batch = [picture(KINDS[n], ticket) for n in range(len(labels) - len(again))] + [*again]

        def acknowledged():
            with suppress(httpx.TransportError):
                reply = node.post(f"/v1/images?round={ticket}", batch, label=labels)
                assert reply.status_code in (200, 503), reply.text
                return reply.is_success

        eventually(acknowledged, 600)
        for data, label in zip(batch, labels, strict=True):
            pile = self.piles[node][data]
            if not pile or pile[-1][1] != label:
                pile.append([ticket, label])
        return ticket

    def keep_teaching(self, node, rng, done):
        lock = self._locks.setdefault(node, threading.Lock())
        while not done.is_set():
            with lock:
                known = list(self.piles[node])
                again = rng.sample(known, min(1, len(known)))  # a duplicate or a correction
                self.teach(node, rng.choices(self.names, k=4 + len(again)), again)
                if rng.random() < 0.4:
                    close_round(node)
            time.sleep(rng.uniform(0.01, 1))

    @contextmanager
    def paused(self):
        locks = list(self._locks.values())
        for lock in locks:
            lock.acquire()
        try:
            yield
        finally:
            for lock in locks:
                lock.release()

    def labels(self, node):
        """{picture: label}"""
        return {data: p[-1][1] for data, p in self.piles[node].items() if p and p[-1][1]}

    def counts(self):
        return Counter(label for node in self.piles for label in self.labels(node).values())

    def relabel(self, old, new):
        for piles in self.piles.values():
            for lesson in itertools.chain(*piles.values()):
                lesson[1] = new if lesson[1] == old else lesson[1]

    def drop(self, ticket):
        for piles in self.piles.values():
            for pile in piles.values():
                pile[:] = [lesson for lesson in pile if lesson[0] != ticket]

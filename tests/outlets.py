"""One outlet with a real log of events, in a thread of its own, and no cameras behind it."""

import asyncio
import socket
import threading
import time
from contextlib import suppress

from fog_service.events.log import EventLog
from fog_service.store import opening
from fogsieve.service.database import Sqlite
from fogsieve.service.tasks import race


class Rig:
    """`make(events, cameras)` gives the outlet. Each `with` block is one run of the node."""

    def __init__(self, folder, make):
        self._path, self._make = folder / "node" / "node.db", make
        self.states = {}  # by camera and region

    def __enter__(self):
        self._db = Sqlite(self._path)
        opening.prepare(self._db)
        self.events = EventLog(self._db)
        self.outlet = self._make(self.events, self._cameras)
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        work = race(self.events.run(), self.outlet.run(), self._stop.wait())
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[work])
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self._loop.run_until_complete(self._loop.shutdown_default_executor())
        self._loop.close()
        self._db.close()

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def show(self, *labels, camera="door", region="gate"):
        """The region shows each in turn: a label, or counts with None for the unnamed."""

        async def change():
            for label in labels:
                state = {"label": label, "unknown": label is None, "counts": None, "unnamed": None}
                if isinstance(label, dict):
                    counts = {name: number for name, number in label.items() if name}
                    state |= {"label": None, "counts": counts, "unnamed": label.get(None, 0)}
                self.states.setdefault(camera, {})[region] = state
                place = {"camera": camera, "region": region}
                self.events.record({**place, **state, "time": time.time(), "online": True})
            await self.events.store()

        self.call(change())

    def row(self):
        return self.call(self.outlet.row())

    def is_idle(self):
        row = self.row()
        return not row["waiting"] and not row["error"]

    def _cameras(self):
        return [
            {"name": name, "online": True, "problem": None, "regions": dict(regions)}
            for name, regions in self.states.items()
        ]


class OldBroker:
    """Stands before a broker, and turns MQTT 5 away with `refusal` as a broker of 3.1.1 does.

    While `refusal` is None it lets everything through.
    """

    def __init__(self, port, refusal):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port, self._target, self.refusal = self._listener.getsockname()[1], port, refusal
        self.versions = []  # that were asked for
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                is_5 = b"MQTT\x05" in near.recv(16, socket.MSG_PEEK | socket.MSG_WAITALL)
                self.versions.append(5 if is_5 else 3)
                if is_5 and (refusal := self.refusal) is not None:
                    with near:
                        near.recv(4096)
                        near.sendall(refusal)
                    continue
                far = socket.create_connection(("127.0.0.1", self._target))
                for ends in (near, far), (far, near):
                    threading.Thread(target=_pump, args=ends, daemon=True).start()


def _pump(source, target):
    with source, suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_RDWR)

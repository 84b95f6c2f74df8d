"""What a small round costs as the stores grow, through a real server and node.

The stores are filled directly: one real group is copied, with its vectors moved for each class.
"""

import secrets
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import psutil

from benchmarks import report
from benchmarks.report import Rows, datasets
from fogsieve import Client
from fogsieve.coding.groups import Retained
from tests.fleet import Fleet, Service


def files_of(name: str, count: int) -> Iterator[list[bytes]]:
    """That many files of each class in turn."""
    for folder in sorted((datasets() / name / "train").iterdir()):
        yield [file.read_bytes() for file in sorted(folder.iterdir())[:count]]


def copy_row(db: sqlite3.Connection, table: str, where: str, changes: list[dict]) -> None:
    cursor = db.execute(f"SELECT * FROM {table} WHERE {where} LIMIT 1")
    row = dict(zip([column[0] for column in cursor.description], cursor.fetchone(), strict=True))
    places = ", ".join("?" * len(row))
    db.executemany(
        f"INSERT INTO {table} VALUES ({places})", ([*(row | c).values()] for c in changes)
    )


def add_groups(fleet: Fleet, count: int) -> None:
    """Each a round of its own, with the first group's pictures under new hashes, on both sides."""
    ids, numbers = [secrets.randbits(63) for _ in range(count)], range(1000, 1000 + count)
    both = list(zip(ids, numbers, strict=True))
    with closing(sqlite3.connect(fleet.server.data / "server.db")) as db, db:
        ((first, size),) = db.execute("SELECT id, size FROM groups WHERE class_id = 1")
        copy_row(db, "rounds", "id = 1", [{"id": n, "token": i} for i, n in both])
        copy_row(db, "groups", f"id = {first}", [{"id": i, "round": n} for i, n in both])
        copy_row(db, "summaries", f"group_id = {first}", [{"group_id": i} for i in ids])
        db.execute("UPDATE classes SET images = images + ? WHERE id = 1", [size * count])
    pictures = [(n * size + k, n) for n in numbers for k in range(size)]
    with closing(sqlite3.connect(fleet.nodes["node"].data / "node.db")) as db, db:
        copy_row(
            db,
            "rounds",
            "number = 1",
            [{"number": n, "id": i, "ticket": str(n), "rank": n} for i, n in both],
        )
        copy_row(db, "groups", "number = 1", [{"number": n, "id": i, "round": n} for i, n in both])
        copy_row(db, "summaries", '"group" = 1', [{"group": n} for n in numbers])
        copy_row(
            db,
            "images",
            "number = 1",
            [{"number": p, "group": n, "hash": secrets.token_bytes(16)} for p, n in pictures],
        )
        copy_row(db, "members", "image = 1", [{"image": p, "group": n} for p, n in pictures])
        copy_row(db, "vectors", "image = 1", [{"image": p} for p, _ in pictures])


def add_classes(fleet: Fleet, count: int) -> None:
    """Each is the first class, moved about as far as the second lies from it."""
    rng = np.random.default_rng(0)
    with closing(sqlite3.connect(fleet.server.data / "server.db")) as db, db:
        stored = db.execute(
            "SELECT id, data FROM groups JOIN summaries ON id = group_id ORDER BY class_id"
        )
        (first, one), (_, other) = [(i, Retained.from_bytes(data)) for i, data in stored]
        gap = np.std(one.vectors.mean(axis=0) - other.vectors.mean(axis=0)) / 2**0.5
        for number in range(10, 10 + count):
            shift = rng.normal(0, gap, one.vectors.shape[1]).astype(np.float32)
            data = replace(one, vectors=one.vectors + shift).to_bytes()
            copy_row(db, "classes", "id = 1", [{"id": number, "name": f"class {number}"}])
            copy_row(
                db, "aliases", "class_id = 1", [{"key": f"class {number}", "class_id": number}]
            )
            copy_row(db, "groups", f"id = {first}", [{"id": number, "class_id": number}])
            copy_row(db, "summaries", f"group_id = {first}", [{"group_id": number, "data": data}])


@contextmanager
def filled(shots: int, fill, count: int) -> Iterator[tuple[Fleet, Client]]:
    with tempfile.TemporaryDirectory() as folder, Fleet(folder) as fleet:
        server, node = fleet.start_server("--seed", 0), fleet.start_node()
        lessons = files_of("cifar100", shots)
        node.teach({"first": next(lessons), "second": next(lessons)})
        for service in (node, server):
            service.stop()
        fill(fleet, count)
        for service in (server, node):
            service.start()
        node.teach({"warm": next(lessons)[:5]}, wait=3000)
        yield fleet, Client(node.url)


def cpu_seconds(service: Service) -> float:
    return sum(psutil.Process(service.process.pid).cpu_times()[:2])


def peak_memory(service: Service) -> float:
    with open(f"/proc/{service.process.pid}/status") as status:  # noqa: PTH123
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def timed_rounds(fleet: Fleet, client: Client, label_of, tries: int) -> dict:
    services, seconds = {"server": fleet.server, "node": fleet.nodes["node"]}, []
    lessons, spent = files_of("ucmerced21", 10), {name: [] for name in services}
    for attempt in range(tries):
        client.upload(next(lessons), label_of(attempt))
        before, began = {name: cpu_seconds(s) for name, s in services.items()}, time.perf_counter()
        assert client.close_round()["state"] == "learned"
        seconds.append(time.perf_counter() - began)
        time.sleep(2)  # for the scoring and reports that follow
        for name, service in services.items():
            spent[name].append(cpu_seconds(service) - before[name])
    row = {"closed to learned": f"{statistics.median(seconds):.2f} s"}
    for name, service in services.items():
        row[f"{name} CPU"] = f"{statistics.median(spent[name]):.2f} s"
        row[f"{name} peak"] = f"{peak_memory(service) / 1e6:,.0f} MB"
    return row


def groups() -> Rows:
    rows = []
    for count in (1_000, 100_000):
        with filled(3, add_groups, count) as (fleet, client):
            rows.append(
                {"stored groups": f"{count:,}", **timed_rounds(fleet, client, lambda _: "first", 7)}
            )
    return rows


def new_classes(counts: tuple[int, ...], shots: int) -> Rows:
    """Three new classes, among that many which were each taught `shots` pictures."""
    rows = []
    for count in counts:
        with filled(shots, add_classes, count - 3) as (fleet, client):
            rows.append(
                {"classes": f"{count:,}", **timed_rounds(fleet, client, "new {}".format, 3)}
            )
            assert fleet.nodes["node"].log.read_text().count("link: connected") == 2
    return rows


def classes() -> Rows:
    return new_classes((100, 1_000), 500)


def small_classes() -> Rows:
    """These are smaller than the new ones, so SMOTE has to grow them all."""
    return new_classes((100, 1_000), 3)


def most_classes() -> Rows:
    return new_classes((3_000, 4_990), 500)


if __name__ == "__main__":
    parts = (groups, classes, small_classes, most_classes)
    report.run("scaling", {part.__name__: part for part in parts})

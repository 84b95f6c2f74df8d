"""`lean` against `paper` through real processes, with bytes counted by a relay at the socket."""

import functools
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import report
from benchmarks.report import SETS, Rows, datasets
from fogsieve import Client
from tests.fleet import Fleet, eventually

SEEDS = (0, 1, 2)
ROUNDS = 5
DIMENSIONS = {"paper": 1280, "lean": 1320}
Lesson = list[Path]  # files, each in its class's folder


@dataclass(frozen=True)
class Run:
    top1: float
    up: int
    down: int
    whole_heads: int  # what the same heads weigh in float32
    dropped: float  # by SEA
    seconds: float  # to balance and train for the last head
    estimate: float | None  # of top1, by the nodes
    listener: int  # bytes that a node which uploads nothing received


def classes_of(name: str, split: str = "train") -> list[Lesson]:
    return [sorted(folder.iterdir()) for folder in sorted((datasets() / name / split).iterdir())]


def five_rounds(name: str) -> list[Lesson]:
    classes = classes_of(name)
    cuts = [round(n * len(classes) / ROUNDS) for n in range(ROUNDS + 1)]
    return [
        [file for files in classes[cuts[n] : cuts[n + 1]] for file in files] for n in range(ROUNDS)
    ]


def labels(files: Lesson) -> list[str]:
    return [file.parent.name for file in files]


@contextmanager
def started(profile: str, seed: int, nodes: int) -> Iterator[Fleet]:
    with tempfile.TemporaryDirectory() as folder, Fleet(folder) as fleet:
        fleet.start_server("--profile", profile, "--seed", seed)
        fleet.links = [fleet.relay() for _ in range(nodes)]
        for n, link in enumerate(fleet.links):
            fleet.start_node(f"node{n}", "--round-idle", 600, via=link)
        yield fleet


def teach(
    name: str, profile: str, seed: int, rounds: list[list[Lesson]], listeners: int = 0
) -> Run:
    """Each round gives each node its lesson, and waits until all are learned."""
    print(f"{name}, {profile}, seed {seed}, {len(rounds)} rounds...", file=sys.stderr)
    teachers = len(rounds[0])
    with started(profile, seed, teachers + listeners) as fleet:
        nodes = list(fleet.nodes.values())
        clients = [Client(node.url) for node in nodes]
        heads = {}
        for lessons in rounds:
            for client, files in zip(clients, lessons, strict=False):
                if files:
                    assert client.learn(files, labels(files))["state"] == "learned"
            heads |= {head["version"]: head for head in fleet.server.get("/v1/heads")}
        last = heads[max(heads)]
        for node in nodes:
            eventually(lambda node=node: node.head().get("version") == last["version"])
        eventually(lambda: {n["head"] for n in fleet.server.get("/v1/nodes")} == {last["version"]})
        links = fleet.links[:teachers]
        up, down = sum(link.up for link in links), sum(link.down for link in links)
        listener = fleet.links[-1].down if listeners else 0
        images = fleet.server.status()["images"]
        taught = fleet.server.images()
        test = [f for files in classes_of(name, "test") for f in files if f.parent.name in taught]
        run = Run(
            top1=100 * clients[0].evaluate(test, labels(test))["accuracy"],
            up=up,
            down=down,
            whole_heads=sum(
                4 * (DIMENSIONS[profile] + 1) * head["classes"] for head in heads.values()
            ),
            dropped=1 - images["selected"] / images["accepted"],
            seconds=last["balance_seconds"] + last["train_seconds"],
            estimate=fleet.server.get("/v1/quality")["uploads"]["accuracy"],
            listener=listener,
        )
    print(run, file=sys.stderr)
    return run


@functools.cache
def one_node(name: str, profile: str, seed: int) -> Run:
    return teach(name, profile, seed, [[lesson] for lesson in five_rounds(name)])


def mean(name: str, profile: str, figure: str) -> float:
    return mean_of([one_node(name, profile, seed) for seed in SEEDS], figure)


def mean_of(runs: list[Run], figure: str) -> float:
    return statistics.mean(getattr(run, figure) for run in runs)


def rounds() -> Rows:
    rows = []
    for name in SETS:
        paper, lean = (functools.partial(mean, name, profile) for profile in ("paper", "lean"))
        rows.append(
            {
                "set": name,
                "SEA drops": f"{paper('dropped'):.1%}",
                "`paper` top-1": f"{paper('top1'):.2f}",
                "`lean` top-1": f"{lean('top1'):.2f}",
                "`paper` up": f"{paper('up') / 1e6:.2f} MB",
                "`lean` up": f"{lean('up') / 1e6:.3f} MB",
                "fewer bytes up": f"{paper('up') / lean('up'):.0f}×",
                "`lean` down": f"{lean('down') / 1e3:.0f} KB",
                "below whole heads": f"{lean('whole_heads') / lean('down'):.1f}×",
                "last training, `paper`": f"{paper('seconds'):.2f} s",
                "last training, `lean`": f"{lean('seconds'):.2f} s",
                "`lean`'s own estimate": f"{100 * lean('estimate'):.1f}",
            }
        )
    return rows


def trickle() -> Rows:
    files = [file for files in classes_of("cifar100")[:20] for file in files]
    random.Random(0).shuffle(files)
    lessons = [[files[start : start + 50]] for start in range(0, len(files), 50)]
    runs = {profile: teach("cifar100", profile, 0, lessons, 1) for profile in ("paper", "lean")}
    return [
        {
            "profile": f"`{profile}`",
            "top-1": f"{run.top1:.2f}",
            "up": f"{run.up / 1e6:.2f} MB",
            "down": f"{run.down / 1e6:.2f} MB",
            "both, below `paper`'s uplink": f"{runs['paper'].up / (run.up + run.down):.1f}×",
            "a listener receives": f"{run.listener / 1e3:,.0f} KB",
        }
        for profile, run in runs.items()
    ]


def one_class_a_round() -> Rows:
    """As people teach: a set's first 20 classes, one a round, with 10 pictures each."""
    rows = []
    for name in SETS:
        runs = {"paper": [], "lean": []}
        for seed in SEEDS:
            draw = random.Random(seed).sample
            lessons = [[draw(files, min(10, len(files)))] for files in classes_of(name)[:20]]
            for profile, done in runs.items():
                done.append(teach(name, profile, seed, lessons))
        paper, lean = (functools.partial(mean_of, done) for done in runs.values())
        rows.append(
            {
                "set": name,
                "`paper` top-1": f"{paper('top1'):.2f}",
                "`lean` top-1": f"{lean('top1'):.2f}",
                "`paper` up": f"{paper('up') / 1e3:.0f} KB",
                "`lean` up": f"{lean('up') / 1e3:.1f} KB",
                "`lean` down": f"{lean('down') / 1e3:.1f} KB",
                "both, below `paper`'s uplink": f"{paper('up') / (lean('up') + lean('down')):.1f}×",
            }
        )
    return rows


def by_class(files: Lesson) -> list[Lesson]:
    place = {label: n % 4 for n, label in enumerate(sorted(set(labels(files))))}
    return [[file for file in files if place[file.parent.name] == n] for n in range(4)]


def at_random(files: Lesson) -> list[Lesson]:
    shuffled = random.Random(0).sample(files, len(files))
    return [shuffled[n::4] for n in range(4)]


def four_nodes() -> Rows:
    rows = []
    for name in SETS:
        runs = {"one node": one_node(name, "lean", 0)}
        for title, split in (("four, by class", by_class), ("four, at random", at_random)):
            runs[title] = teach(name, "lean", 0, [split(lesson) for lesson in five_rounds(name)])
        cells = {
            title: f"{run.top1:.2f} ({run.up / 1e3:,.0f} KB up)" for title, run in runs.items()
        }
        rows.append({"set": name, **cells})
    return rows


def idle() -> Rows:
    """Reports are all that an idle link carries, so a few quick ones scale to a day's."""
    usual, quick, count = 240, 2, 8
    first, second, *_ = classes_of("ucmerced21")
    rows = []
    with started("lean", 0, 0) as fleet:
        link = fleet.relay()
        client = Client(fleet.start_node("node", "--report-every", quick, via=link).url)
        client.learn(first + second, labels(first + second))
        for title, work in (
            ("idle", lambda: time.sleep(0.1)),
            ("predicting", lambda: client.predict(first[:8])),
        ):
            time.sleep(2 * quick)
            seen, marks = set(), []
            while len(marks) <= count:
                work()
                if (when := fleet.server.get("/v1/nodes")[0]["last_seen"]) not in seen:
                    time.sleep(0.2)  # for the answer to cross too
                    seen.add(when)
                    marks.append(link.up + link.down)
            each = (marks[-1] - marks[0]) / count
            daily = each * 86_400 / usual
            rows.append(
                {"node": title, "bytes a report": f"{each:.0f}", "a day": f"{daily / 1e3:.0f} KB"}
            )
    return rows


def new_class() -> Rows:
    """From closing a round with a new class of 20 images to its head in use."""
    known, novel = classes_of("cifar100"), classes_of("ucmerced21")
    rows = []
    with started("lean", 0, 1) as fleet:
        client = Client(fleet.nodes["node0"].url)
        for start, end in ((0, 10), (10, 100)):
            files = [file for files in known[start:end] for file in files]
            client.learn(files, labels(files))
            seconds = []
            for _ in range(3):
                files = novel.pop()[:20]
                client.upload(files, f"new {len(novel)}")
                began = time.perf_counter()
                assert client.close_round()["created"]
                seconds.append(time.perf_counter() - began)
            rows.append(
                {
                    "classes known": end,
                    "median": f"{statistics.median(seconds):.2f} s",
                    "slowest of 3": f"{max(seconds):.2f} s",
                }
            )
    return rows


def thin_link() -> Rows:
    """A `paper` round over 64 kbit/s with 500 ms of delay, broken every 30 s."""
    first, second, *_ = classes_of("ucmerced21")
    with started("paper", 0, 0) as fleet:
        link = fleet.relay(rate=8000, delay=0.5)
        node = fleet.start_node(via=link)
        Client(node.url).upload(first + second, labels(first + second))
        began = time.perf_counter()
        while (state := node.close_round(wait=30)["state"]) == "queued":
            link.reset()
        assert state == "learned"
        size = node.status()["bytes"]["encoded"]
        return [
            {
                "round": f"{size / 1e3:.0f} KB",
                "connections": link.connections,
                "crossed": f"{link.up / 1e3:.0f} KB",
                "learned after": f"{time.perf_counter() - began:.0f} s",
                "unbroken minimum": f"{size / 8000:.0f} s",
            }
        ]


def silent_link() -> Rows:
    """A link that swallows everything for a while: the waits to notice it, and to get over it."""
    lessons = classes_of("ucmerced21")
    rows = []
    with started("lean", 0, 1) as fleet:
        (link,), node = fleet.links, fleet.nodes["node0"]
        for outage in (1, 14, 26, 40):
            eventually(lambda: node.status()["link"]["connected"])
            Client(node.url).upload(lessons.pop()[:10], f"after {outage} s")
            link.mode = "blackhole"
            node.close_round(wait=0)
            began, noticed, connections = time.perf_counter(), None, link.connections
            while f"after {outage} s" not in fleet.server.images():
                waited = time.perf_counter() - began
                link.mode = "pass" if waited > outage else "blackhole"
                if noticed is None and link.connections > connections:
                    noticed = waited
                time.sleep(0.05)
            resumed = time.perf_counter() - began - outage
            rows.append(
                {
                    "outage": f"{outage} s",
                    "noticed after": f"{noticed:.1f} s",
                    "delivered after its end": f"{resumed:.1f} s",
                }
            )
    return rows


if __name__ == "__main__":
    parts = (
        rounds,
        one_class_a_round,
        four_nodes,
        trickle,
        idle,
        new_class,
        thin_link,
        silent_link,
    )
    report.run("savings", {part.__name__: part for part in parts})

"""How soon the history opens among 100,000 events, and what regions add to a node's reports."""

import json
import random
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil

from benchmarks import report
from benchmarks.report import Rows
from fogsieve import Client, limits
from tests.browser import Browser
from tests.cameras import LEFT, jpeg, scene
from tests.fleet import Fleet, Node

DAYS, REPEATS, CARDS = 29, 5, 24
VIEWS = {
    "the last 24 hours": "period=day",
    "all events": "period=all",
    "all of a rare class": "period=all&label=ajar",
}
# From the press on a link until the timelines are drawn, and the nearest cards have pictures.
OPEN_VIEW = """const [query, cards, done] = arguments, start = performance.now();
    location.hash = `#/history?${query}`;
    const check = () => {
      const pictures = [...document.querySelectorAll("#past-events img")];
      const found = document.querySelectorAll("#past-events .event").length;
      const isWhole = document.querySelector(".timeline") && found === cards && pictures.length;
      if (isWhole && pictures.every((each) => each.naturalWidth)) done(performance.now() - start);
      else setTimeout(check, 5);
    };
    check();"""
WITHOUT_REGIONS = """
from fogsieve.link.regions import Teller
Teller.news = lambda *_: None
"""


def add_camera(client: Client, regions: int) -> None:
    client.set_camera("yard", regions={f"gate {n}": {"box": LEFT} for n in range(regions)})
    for kind in ("open", "shut"):
        client.post_frame("yard", jpeg(scene(kind)))
        for n in range(regions):
            client.teach_region("yard", f"gate {n}", kind)
    client.close_round()


def fill(node: Node, regions: int, counting: bool) -> None:
    """Replace its events by made-up ones that share its pictures."""
    rng, now = random.Random(0), time.time()

    def event(n: int) -> tuple[object, ...]:
        label = "ajar" if n % 4000 == 0 else ("open", "shut")[n // regions % 2]
        counts = {
            "open": rng.randrange(20),
            "shut": rng.randrange(20),
            "ajar": int(label == "ajar"),
        }
        state = (None, json.dumps(counts), 0) if counting else (label, None, None)
        at = now - DAYS * 86_400 * (1 - n / limits.EVENTS)
        return round(1000 * at), at, f"gate {n % regions}", *state

    with closing(sqlite3.connect(node.data / "node.db")) as db, db:
        images = [image for (image,) in db.execute("SELECT DISTINCT image FROM event_pictures")]
        for table in ("event_pictures", "events", "uptime"):
            db.execute(f"DELETE FROM {table}")
        db.execute("UPDATE regions SET added_after = NULL")
        db.executemany(
            "INSERT INTO events (id, time, region, label, counts, unnamed, camera, previous,"
            " confidence, unknown, head, online)"
            " VALUES (?, ?, ?, ?, ?, ?, 'yard', 'shut', .9, 0, 1, 1)",
            events := [event(n) for n in range(limits.EVENTS)],
        )
        rows = [(id, rng.choice(images)) for id, *_ in events]
        db.executemany("INSERT INTO event_pictures VALUES (?, ?, 0)", rows)
        db.execute("INSERT INTO uptime VALUES (?, ?)", (now - DAYS * 86_400, now))


def opened(browser: Browser, node: Node, query: str) -> tuple[float, float]:
    """The milliseconds that it took, and those that the node worked."""
    browser.get("about:blank")
    browser.get(f"{node.url}/#/teach")
    browser.shows("#state", "Model")
    process = psutil.Process(node.process.pid)
    before = sum(process.cpu_times()[:2])
    wall = browser.execute_async_script(OPEN_VIEW, query, CARDS)
    return wall, 1000 * (sum(process.cpu_times()[:2]) - before)


def views() -> Rows:
    rows = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Fleet(Path(folder)) as fleet,
        Browser() as browser,
    ):
        fleet.start_server()
        node = fleet.start_node()
        add_camera(Client(node.url), 6)
        browser.resize(1280, 900)
        for title, regions, counting in (
            ("six regions", 6, False),
            ("one region", 1, False),
            ("one counting region", 1, True),
        ):
            node.stop()
            fill(node, regions, counting)
            node.start()
            for view, query in VIEWS.items():
                timings = [opened(browser, node, query) for _ in range(REPEATS)]
                wall, cpu = (round(statistics.median(each)) for each in zip(*timings, strict=True))
                rows.append({"events of": title, "view": view, "ms": wall, "node's CPU, ms": cpu})
    return rows


def reports() -> Rows:
    """Two nodes are shown the same frames, and one of them leaves its regions out."""
    regions, count = 8, 8
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder)) as fleet:
        fleet.start_server()
        sites = {}
        for name, prelude in (("without regions", WITHOUT_REGIONS), ("with regions", "")):
            node = fleet.invite_node(name, "--report-every", 2, via=(link := fleet.relay()))
            node.prelude = prelude
            add_camera(client := Client(node.start("--join", node.token).url), regions)
            sites[name] = client, link

        def bytes_a_report(name: str, after_each: Callable[[int], object]) -> float:
            link, seen, marks = sites[name][1], set(), []
            while len(marks) <= count + 2:  # in the first two the states are named
                node = next(each for each in fleet.server.get("/v1/nodes") if each["name"] == name)
                if node["last_seen"] not in seen:
                    time.sleep(0.2)  # for the answer to cross too
                    seen.add(node["last_seen"])
                    marks.append(link.up + link.down)
                    after_each(len(marks))
                time.sleep(0.05)
            return (marks[-1] - marks[2]) / count

        def post(client: Client, changes: bool, turn: int) -> None:
            client.post_frame(
                "yard", jpeg(scene("open" if changes and turn % 2 else "shut", seed=turn))
            )

        rows = []
        for title, changes in (("no frames", None), ("still", False), ("all change", True)):
            without, with_them = (
                bytes_a_report(name, int if changes is None else partial(post, client, changes))
                for name, (client, _) in sites.items()
            )
            rows.append(
                {
                    f"{regions} regions": title,
                    "bytes a report, without": round(without),
                    "with": round(with_them),
                    "more by": f"{with_them / without - 1:.0%}",
                }
            )
    return rows


if __name__ == "__main__":
    report.run("history", {"views": views, "reports": reports})

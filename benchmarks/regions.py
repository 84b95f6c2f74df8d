"""python -m benchmarks.regions [PART...]: regions that are taught from nothing, on real footage."""

import csv
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import mean

import numpy as np
from PIL import Image

import fogsieve
from benchmarks import report
from tests.fleet import Fleet
from tests.pictures import encode

SEEDS = range(5)
EVERYTHING = 20_000  # pictures that wait
SHIFTS = ((0, 0), (0.03, 0.02), (-0.06, 0), (0.1, -0.1), (0.15, 0), (-0.2, 0.2))


class Footage:
    """A fixed camera's frames, with a box and a true label for each region."""

    def __init__(self, name: str) -> None:
        self.folder, self.truth, self.boxes = report.datasets() / name, defaultdict(dict), {}
        for row in csv.DictReader((self.folder / "regions.csv").read_text().splitlines()):
            self.truth[row["frame"]][row["region"]] = row["label"]
            self.boxes[row["region"]] = [float(row[e]) for e in ("left", "top", "right", "bottom")]
        self.classes = sorted({label for own in self.truth.values() for label in own.values()})
        self.test = [frame for frame in self.truth if frame.startswith("test")]


class Run:
    """An empty node that has been posted the frames, in the order of a seed."""

    def __init__(self, client: fogsieve.Client, footage: Footage, seed: int, listed: bool) -> None:
        self.client, self.footage = client, footage
        classes = footage.classes if listed else []
        regions = {name: {"box": box, "classes": classes} for name, box in footage.boxes.items()}
        client.set_camera("camera", None, regions=regions)
        self.frames: dict[str, str] = {}  # of the inbox's pictures
        self.taught: list[str] = []
        for frame in np.random.default_rng(seed).permutation(
            sorted({*footage.truth} - {*footage.test})
        ):
            client.post_frame("camera", footage.folder / frame)
            for item in client.inbox(EVERYTHING)["items"]:
                self.frames.setdefault(item["id"], frame)

    def label_until(self, total: int, at_once: int) -> None:
        client = self.client
        # Scoring posts frames too, which nobody labels here.
        waiting = {item["id"] for item in client.inbox(EVERYTHING)["items"]}
        client.label_inbox(dict.fromkeys(waiting - self.frames.keys()))
        for _ in range((total - len(self.taught)) // at_once):
            items = {i["id"]: i["region"] for i in client.inbox(at_once)["items"]}
            client.label_inbox(
                {id: self.footage.truth[self.frames[id]][r] for id, r in items.items()}
            )
            client.close_round()
            self.taught += [self.frames[id] for id in items]

    def score(self, right: float = 0, down: float = 0) -> dict[str, float]:
        """On the test frames, or else on those not taught. An unknown region is wrong.

        Regions that a shift pushes over the frame's edge are left out.
        """
        footage, pairs, moved = self.footage, [], []
        shifted = {name: np.add(box, 2 * [right, down]) for name, box in footage.boxes.items()}
        in_view = [name for name, box in shifted.items() if box.min() >= 0 and box.max() <= 1]
        for frame in footage.test or sorted(footage.truth.keys() - set(self.taught)):
            data = (footage.folder / frame).read_bytes()
            if right or down:
                image = Image.open(footage.folder / frame)
                shift = round(right * image.width), round(down * image.height)
                data = encode(image.rotate(0, translate=shift), "JPEG", quality=95)
            answers = self.client.post_frame("camera", data)["regions"]
            pairs += [(answers[name]["label"], footage.truth[frame][name]) for name in in_view]
            moved.append(self.client.cameras()[0]["problem"] == "moved")
        return {
            "right": 100 * mean(label == true for label, true in pairs),
            "unknown": 100 * mean(label is None for label, _ in pairs),
            "moved": 100 * mean(moved),
        }


@contextmanager
def started(footage: Footage, seed: int, listed: bool) -> Iterator[Run]:
    with tempfile.TemporaryDirectory() as folder, Fleet(folder) as fleet:
        fleet.start_server("--seed", seed)
        with fogsieve.Client(fleet.start_node().url) as client:
            yield Run(client, footage, seed, listed)


def _curve(name: str, totals: tuple[int, ...], at_once: int) -> report.Rows:
    footage, scores = Footage(name), defaultdict(list)
    for listed in (True, False):
        for seed in SEEDS:
            with started(footage, seed, listed) as run:
                for total in totals:
                    run.label_until(total, at_once)
                    scores[listed, total].append(run.score())
    return [
        {"classes listed": listed, "labels": total}
        | {what: round(mean(run[what] for run in runs), 1) for what in runs[0]}
        | {"right, worst seed": round(min(run["right"] for run in runs), 1)}
        for (listed, total), runs in scores.items()
    ]


def garage() -> report.Rows:
    return _curve("scenes/garage", (4, 6, 8, 12), at_once=2)


def parking() -> report.Rows:
    return _curve("cameras/parking", (10, 20), at_once=5)


def knocks() -> report.Rows:
    """`parking` after 20 labels, with its test frames shifted. What comes into view is black."""
    with started(Footage("cameras/parking"), 0, listed=True) as run:
        run.label_until(20, at_once=5)
        scores = {shift: run.score(*shift) for shift in SHIFTS}
    return [
        {"shift": shift} | {what: round(value, 1) for what, value in score.items()}
        for shift, score in scores.items()
    ]


if __name__ == "__main__":
    report.run("regions", {part.__name__: part for part in (garage, parking, knocks)})

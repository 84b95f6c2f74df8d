"""The inbox: labels saved, the truth of its accuracy figures, and its speed.

`labels` and `untaught` run the inbox's code and the services' own training on cached features.
The other parts run a real server and node.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import product
from pathlib import Path
from statistics import mean, median

import numpy as np

import fogsieve
from benchmarks import report
from fog_service.classifier.answers import Classifier
from fog_service.classifier.judge import Judge
from fog_service.inbox import audit, choosing, intake, offers
from fog_service.pictures import Picture
from fogsieve.link.quality import much_is_new, wilson_interval
from fogsieve.profiles import profile
from fogsieve_cli.compare.features import Features, Labelled, extract
from fogsieve_cli.compare.simulation import Trial
from tests.fleet import Fleet

SEEDS = range(5)
RANDOM_A_CLASS = 12
THINNEST = 30  # the largest class of the thinned set over its smallest
AUDITS, AUDITED = 400, 50
WAITING = 10_000
UNTAUGHT_SHARES, TRAFFIC = (0, 0.25, 0.5, 0.75), 400


@cache
def features(name: str) -> Features:
    return extract(report.datasets() / name, "default")


def pool_of(name: str, seed: int) -> Labelled:
    """The training pictures in a random order. Those of grocery81 are thinned."""
    rng, train = np.random.default_rng(seed), features(name).train
    train = train[rng.permutation(len(train.labels))]
    if name != "grocery81":
        return train[: offers.SHORTLIST]
    sizes = np.bincount(train.labels)
    ranks = np.argsort(np.argsort(rng.random(len(sizes)) - sizes))
    wanted = np.round(sizes.max() * THINNEST ** (-ranks / ranks.max())).astype(int)
    kept = [np.flatnonzero(train.labels == label)[:most] for label, most in enumerate(wanted)]
    return train[np.sort(np.concatenate(kept))][: offers.SHORTLIST]


def even_pool_of(name: str, seed: int) -> Labelled:
    """The same pictures, with each class's first, then each one's second, and so on."""
    pool = pool_of(name, seed)
    turns = [np.sum(pool.labels[:n] == label) for n, label in enumerate(pool.labels)]
    return pool[np.argsort(turns, kind="stable")]


def balanced_accuracy(trial: Trial, test: Labelled) -> float:
    ids = np.array([each.id for each in trial.head.classes])
    right = ids[trial.head.predict(test.vectors).probabilities.argmax(axis=1)] == test.labels
    return 100 * mean(right[test.labels == label].mean() for label in np.unique(test.labels))


def answered(trial: Trial, vectors: np.ndarray) -> list[Picture]:
    space = trial.space.fingerprint
    pictures = [Picture("", space=space, vector=vector) for vector in vectors]
    return Judge(trial.head and Classifier(trial.head), space).answer(pictures)


def curve(data: Features, pool: Labelled, steps: list[int], way: str, seed: int) -> list[float]:
    """The accuracy at each number of labels, with a round learned in between."""
    trial, labelled, accuracies = Trial(profile(), data.space, seed), [], []
    for step in steps:
        waiting = np.setdiff1d(np.arange(len(pool.labels)), labelled)
        asked = waiting[: step - len(labelled)]
        if way.startswith("chosen"):
            vectors = pool.vectors[waiting]
            guesses = [picture.answer for picture in answered(trial, vectors)]
            known = trial.head.classes if trial.head and way == "chosen" else ()
            weights = choosing.doubts(guesses, {each.name: each.images for each in known})
            if way == "chosen, with equal weights":
                weights[:] = 1
            picks = choosing.choose(vectors, pool.vectors[labelled], weights, guesses, len(asked))
            asked = waiting[[pick.index for pick in picks]]
        labelled += asked.tolist()
        trial.send(pool[asked])
        trial.learn()
        accuracies.append(balanced_accuracy(trial, data.test))
    return accuracies


def labels() -> report.Rows:
    """Balanced top-1 by the number of labels, chosen and at random."""
    rows = []
    for name in ("ucmerced21", "grocery81"):
        data = features(name)
        classes = len(data.names)
        steps = [classes * each for each in range(1, RANDOM_A_CLASS // 2 + 1)]
        for way, pools, own in (
            ("chosen", pool_of, steps),
            ("chosen, by doubt alone", pool_of, steps),
            ("chosen, with equal weights", pool_of, steps),
            ("at random", pool_of, [*steps, classes * RANDOM_A_CLASS]),
            ("evenly by true class", even_pool_of, steps),
        ):
            curves = [curve(data, pools(name, seed), own, way, seed) for seed in SEEDS]
            row = {"set": name, "labels": way}
            means = zip(own, np.mean(curves, axis=0).round(1), strict=True)
            rows.append(row | {f"{step // classes} a class": value for step, value in means})
    return rows


def untaught() -> report.Rows:
    """The estimate where half of the classes are taught, by the others' share of the traffic."""
    rows = []
    for name, shots in product(report.SETS, (50, 5)):
        runs = [_estimates(features(name), shots, seed) for seed in SEEDS]
        row = {"set": name, "taught a class": shots}
        for share, figures in zip(UNTAUGHT_SHARES, zip(*runs, strict=True), strict=True):
            errors = [100 * error for error in figures if error is not None]
            shown = f"{mean(errors):+.0f} in {len(errors)}" if errors else "no figure"
            row[f"{share:.0%} untaught"] = shown
        rows.append(row)
    return rows


def _estimates(data: Features, shots: int, seed: int) -> Iterator[float | None]:
    """For each share, the estimate less the true accuracy, or None if no figure is shown."""
    rng, trial = np.random.default_rng(seed), Trial(profile(), data.space, seed)
    classes = rng.permutation(len(data.names))[: len(data.names) // 2]
    lesson = [rng.permutation(np.flatnonzero(data.train.labels == n))[:shots] for n in classes]
    trial.send(data.train[np.concatenate(lesson)])
    trial.learn()
    test = data.test[rng.permutation(len(data.test.labels))]
    is_taught = np.isin(test.labels, classes)
    old, new = np.flatnonzero(is_taught), np.flatnonzero(~is_taught)
    size = min(TRAFFIC, len(old))
    for share in UNTAUGHT_SHARES:
        count = round(share * size)
        traffic = test[np.concatenate([new[:count], old[: size - count]])]
        pictures = answered(trial, traffic.vectors)
        true = np.mean([int(each.answer.likeliest) for each in pictures] == traffic.labels)
        is_new = much_is_new(sum(each.answer.unknown for each in pictures), size)
        yield None if is_new else audit.estimate(pictures) - true


@contextmanager
def empty_node() -> Iterator[fogsieve.Client]:
    with tempfile.TemporaryDirectory() as folder, Fleet(folder) as fleet:
        fleet.start_server("--seed", 0)
        with fogsieve.Client(fleet.start_node().url) as client:
            yield client


def accuracy() -> report.Rows:
    """The headline with the test pictures as traffic, beside what `evaluate` gives."""
    rows = []
    for name in ("ucmerced21", "grocery81"):
        folder = report.datasets() / name
        with empty_node() as client:
            assert client.learn(folder / "train")["state"] == "learned"
            results = client.predict(folder / "test", top=1, inbox=True)["results"]
            right = np.array([r["label"] == Path(r["name"]).parent.name for r in results])
            before = client.quality()
            sample = client.inbox(intake.MOST_SAMPLED, sample=True)["items"]
            client.label_inbox({item["id"]: Path(item["name"]).parent.name for item in sample})
            after = client.quality()["overall"]
        rows.append(
            {
                "set": name,
                "true": round(100 * right.mean(), 1),
                "on uploads": round(100 * before["uploads"]["accuracy"], 1),
                "estimate": round(100 * before["overall"]["accuracy"], 1),
                "audited": "{:.1%} ({:.1%} to {:.1%})".format(
                    after["accuracy"], *after["interval"]
                ),
                "of": after["samples"],
                f"intervals of {AUDITED} that hold the truth": f"{_coverage(right):.0%}",
            }
        )
    return rows


def _coverage(right: np.ndarray) -> float:
    """The lots are drawn again and again, and the lowest are labelled."""
    held = 0
    for lots in np.random.default_rng(0).random((AUDITS, len(right))):
        drawn = np.argsort(lots)[: min(AUDITED, (lots < 1 / intake.SAMPLE_EVERY).sum())]
        low, high = wilson_interval(right[drawn].sum(), len(drawn))
        held += low <= right.mean() <= high
    return held / AUDITS


def speed() -> report.Rows:
    """The next 20 from 10,000 waiting, with no model and with one of 100 classes."""
    folder, rows = report.datasets() / "cifar100", []
    with empty_node() as client:
        client.add_to_inbox(folder / "test")
        for model in ("none", "100 classes"):
            if model != "none":
                files = [f for each in (folder / "train").iterdir() for f in [*each.iterdir()][:10]]
                client.learn(files, [file.parent.name for file in files])
            times = []
            for _ in range(7):
                start = time.perf_counter()
                waiting = client.inbox(20)["waiting"]
                times.append(time.perf_counter() - start)
            rows.append({"model": model, "waiting": waiting, "seconds": round(median(times), 2)})
    return rows


if __name__ == "__main__":
    report.run("inbox", {f.__name__: f for f in (labels, untaught, accuracy, speed)})

"""Whether what is taught is what is answered: in one process, so bytes are payloads."""

import io
import tempfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import drawn, report
from benchmarks.ablation import first_classes, merged
from benchmarks.methods import calibration_error, features, taught, top1
from benchmarks.report import SETS, Rows, datasets
from fog_service.features.backbones import default_cache
from fog_service.features.extractor import Extractor
from fogsieve.feature_space import DEFAULT_BACKBONE, LAST_LAYER
from fogsieve.head import Head
from fogsieve.profiles import profile
from fogsieve_cli.compare.features import Features, Labelled, extract
from fogsieve_cli.compare.simulation import Trial, class_incremental

SEEDS = range(3)
SHOTS = 100  # of each cifar100 class


def answered(head: Head, lesson: Labelled) -> float:
    """The percentage that get their label, and are not unknown. Labels must count from 0."""
    return 100 * np.mean(head.predict(lesson.vectors).answers == lesson.labels)


def saved_again(file: Path) -> bytes:
    Image.open(file).convert("RGB").save(buffer := io.BytesIO(), "JPEG", quality=75)
    return buffer.getvalue()


def mistakes() -> Rows:
    """Rounds of cifar100 training pictures that were not taught at first, and are got wrong."""
    data, rows = features("cifar100"), []
    folders = [datasets() / "cifar100" / "train" / name for name in data.names]
    with closing(Extractor(DEFAULT_BACKBONE, cache=default_cache())) as extractor:

        def vectors(files: list[bytes]) -> np.ndarray:
            return np.stack(extractor.submit(files).result())

        for classes, each, sizes in ((5, 80, (1, 2, 18)), (100, 10, (1, 18, 50, 200))):
            files = [f for folder in folders[:classes] for f in sorted(folder.iterdir())[:each]]
            labels = np.repeat(np.arange(classes), each)
            pool = Labelled(vectors([file.read_bytes() for file in files]), labels)
            trial = taught(data, data.train[data.train.labels < classes].first(SHOTS))
            test = data.test[data.test.labels < classes]
            for size in sizes:
                wrong = np.flatnonzero(trial.head.predict(pool.vectors).answers != labels)
                chosen = np.random.default_rng(size).permutation(wrong)[:size]
                before, sent = top1(trial.head, test), trial.bytes_down
                trial.send(lesson := pool[chosen])
                head = trial.learn()
                copies = replace(lesson, vectors=vectors([saved_again(files[n]) for n in chosen]))
                rows.append(
                    {
                        "classes": classes,
                        "mistakes": len(chosen),
                        "mended": f"{answered(head, lesson):.0f}%",
                        "as JPEG copies": f"{answered(head, copies):.0f}%",
                        "test top-1": f"{before:.1f} → {top1(head, test):.1f}",
                        "down": f"{(trial.bytes_down - sent) / 1e3:.1f} KB",
                    }
                )
    return rows


def wrong_labels() -> Rows:
    """Each class in two rounds, so that the second's wrong labels are pinned."""
    rows = []
    for name in SETS:
        row = {"set": name}
        for title, share in (("clean", 0), ("5% wrong", 0.05)):
            figures = [_with_wrong_labels(features(name), share, seed) for seed in range(8)]
            row[title] = f"{np.mean(figures):.1f}"
        rows.append(row)
    return rows


def _with_wrong_labels(data: Features, share: float, seed: int) -> float:
    lesson, rng = data.train.first(SHOTS), np.random.default_rng(seed)
    count, classes = len(lesson.labels), len(data.names)
    shifts = rng.integers(1, classes, count) * (rng.random(count) < share)
    noisy = replace(lesson, labels=(lesson.labels + shifts) % classes)
    trial = Trial(profile(), data.space, seed)
    for half in (noisy[::2], noisy[1::2]):
        trial.send(half)
        head = trial.learn()
    return top1(head, data.test)


def broad() -> Rows:
    """Each set's classes merged into three, by their number modulo 3."""
    rows = []
    for name in SETS:
        data, figures = features(name), []
        parts = data.train.first(SHOTS), data.test
        lesson, test = (replace(part, labels=part.labels % 3) for part in parts)
        for seed in SEEDS:
            trial = Trial(profile(), data.space, seed)
            trial.send(lesson)
            head = trial.learn()
            balanced = np.mean([top1(head, test[test.labels == label]) for label in range(3)])
            sent = trial.bytes_up / 1e3, trial.bytes_down / 1e3
            figures.append([balanced, calibration_error(head, test), len(head.owners), *sent])
        balanced, error, looks, up, down = np.mean(figures, axis=0)
        rows.append(
            {
                "set": name,
                "balanced top-1": f"{balanced:.1f}",
                "calibration error": f"{error:.1%}",
                "rows": f"{looks:.0f}",
                "up": f"{up:.0f} KB",
                "down": f"{down:.0f} KB",
            }
        )
    return rows


def large_classes() -> Rows:
    """Ten large classes, two a round, under each profile with its own features."""
    shapes = {
        "cifar100": ("its first ten", partial(first_classes, count=10)),
        "ucmerced21": ("merged into ten", partial(merged, count=10)),
    }
    rows = []
    for name, (title, shape) in shapes.items():
        row, sent = {"set": f"{name}, {title}"}, {}
        for choice, backbone in (("paper", LAST_LAYER), ("lean", "default")):
            data = shape(features(name, backbone))
            trials = [Trial(profile(choice), data.space, seed) for seed in SEEDS]
            figures = [class_incremental(data, trial, 5)[-1].top1 for trial in trials]
            row[f"top-1, `{choice}`"] = f"{100 * np.mean(figures):.1f}"
            sent[choice] = sum(trial.bytes_up for trial in trials)
        rows.append(row | {"fewer bytes up": f"{sent['paper'] / sent['lean']:.0f}×"})
    return rows


def few_classes() -> Rows:
    """Confidence and `unknown`, with each set's first two classes, and its first ten as three."""
    sets, rows = {name: features(name) for name in SETS}, []
    for name, data in sets.items():
        unrelated = np.vstack([sets[other].test.vectors[::5] for other in SETS if other != name])
        ten = first_classes(data, 10)
        for title, some in (("2", first_classes(data, 2)), ("10 as 3", merged(ten, 3))):
            head = taught(some, some.train).head
            own = head.predict(some.test.vectors)
            rows.append(
                {
                    "set": name,
                    "classes": title,
                    "top-1": f"{top1(head, some.test):.1f}",
                    "mean confidence": f"{100 * own.confidences.max(axis=1).mean():.1f}",
                    "own pictures flagged": f"{own.unknown.mean():.0%}",
                    "other sets' flagged": f"{head.predict(unrelated).unknown.mean():.0%}",
                }
            )
    return rows


def positions() -> Rows:
    """Top-1 with 5 and 40 pictures a class, where only a position differs."""
    rows = []
    for name in drawn.SETS:
        row = {"set": name}
        with tempfile.TemporaryDirectory() as scratch:
            folder = drawn.write(name, Path(scratch))
            for title, backbone in (("last layer", LAST_LAYER), ("default", DEFAULT_BACKBONE)):
                data = extract(folder, backbone)
                for choice in ("paper", "lean"):
                    trials = (taught(data, data.train.first(n), choice) for n in (5, None))
                    figures = (f"{top1(trial.head, data.test):.1f}" for trial in trials)
                    row[f"`{choice}`, {title}"] = " / ".join(figures)
        rows.append(row)
    return rows


if __name__ == "__main__":
    parts = (mistakes, wrong_labels, broad, large_classes, few_classes, positions)
    report.run("lessons", {part.__name__: part for part in parts})

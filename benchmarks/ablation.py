"""What each mechanism of `lean` is worth: every case is taught with it, and again without it."""

import functools
import tempfile
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks import drawn, report
from benchmarks.methods import calibration_error, features, top1
from benchmarks.report import SETS, Rows
from fog_service.selection import summarise
from fogsieve.coding.directions import Directions
from fogsieve.profiles import profile
from fogsieve_cli.compare.features import Features, Labelled, extract
from fogsieve_cli.compare.simulation import Trial, lessons
from server_service.learning import calibration, gaussian, looks, publishing

SHOTS = 100  # of each cifar100 class


@dataclass(frozen=True)
class Case:
    data: Features
    rounds: int = 1
    head_each_round: bool = False  # or only after the last, which is quicker


def changed(data: Features, change) -> Features:
    return replace(data, train=change(data.train), test=change(data.test))


def shots(data: Features, count: int) -> Features:
    return replace(data, train=data.train.first(count))


def first_classes(data: Features, count: int) -> Features:
    data = changed(data, lambda part: part[part.labels < count])
    return replace(data, names=data.names[:count])


def merged(data: Features, count: int) -> Features:
    """Into this many classes, by their number modulo that."""
    data = changed(data, lambda part: replace(part, labels=part.labels % count))
    return replace(data, names=data.names[:count])


def rare(data: Features) -> Features:
    """Five pictures of one class against 2,000 of four others."""
    many, few = data.train[data.train.labels < 4], data.train[data.train.labels == 90].first(5)
    train = Labelled(np.vstack([many.vectors, few.vectors]), np.repeat([0, 1], [2000, 5]))
    test = data.test[np.isin(data.test.labels, (0, 90))]
    return Features(data.space, ["common", "rare"], train, replace(test, labels=test.labels // 90))


@functools.cache
def cases() -> dict[str, Case]:
    sets = {name: features(name) for name in SETS}
    cifar, ucmerced, grocery = (shots(data, SHOTS) for data in sets.values())
    found = {
        "cifar100": Case(cifar, 5),
        "ucmerced21": Case(ucmerced, 5),
        "grocery81": Case(grocery, 5),
        "ucmerced21 as 3 classes": Case(merged(ucmerced, 3)),
        "grocery81 as 3 classes": Case(merged(grocery, 3)),
        "grocery81, 5 shots": Case(shots(grocery, 5)),
        "a class a round": Case(shots(first_classes(grocery, 15), 10), 15, head_each_round=True),
        "a rare class": Case(rare(sets["cifar100"])),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name in drawn.SETS:
            found[name] = Case(extract(drawn.write(name, Path(scratch) / name), "default"))
    return found


def without_reuse() -> AbstractContextManager:
    described = summarise.described

    def afresh(clouds, known, *rest):
        return described(clouds, Directions.none(known.rows.shape[1]), *rest)

    return patch.object(summarise, "described", afresh)


WITHOUT = {
    "care": lambda: patch.object(summarise, "care_for", lambda *lesson: 0),
    "sending a few shots whole": lambda: patch.object(summarise, "FEW_SHOTS", 0),
    "looks": lambda: patch.object(looks, "OUTLYING", 1e9),
    "L-BFGS": lambda: patch.object(gaussian, "STEPS", 0),
    "allowing for a mean's error": lambda: patch.object(gaussian, "MOST_ERROR", 0),
    "separation in the temperature": lambda: patch.object(calibration, "SHARPNESS_POWER", 0),
}


def measured(case: Case) -> tuple[float, float, int]:
    """Top-1 and the calibration error, in points, and the bytes both ways."""
    trial = Trial(profile(), case.data.space)
    for lesson in lessons(case.data, case.rounds):
        trial.send(lesson)
        if case.head_each_round:
            trial.learn()
    head, test = trial.learn(), case.data.test
    return top1(head, test), 100 * calibration_error(head, test), trial.bytes_up + trial.bytes_down


def all_cases(change: AbstractContextManager) -> np.ndarray:
    with change:
        return np.array([measured(case) for case in cases().values()])


def mechanisms() -> Rows:
    """Each cell names the case that suffers most without the mechanism."""
    names, whole, rows = list(cases()), all_cases(nullcontext()), []

    def worst(harms: np.ndarray, least: float) -> str:
        return f"{harms.max():.1f} ({names[harms.argmax()]})" if harms.max() >= least else ""

    for mechanism, change in WITHOUT.items():
        top, error, _ = all_cases(change()).T
        rows.append(
            {
                "without": mechanism,
                "top-1 lost": worst(whole[:, 0] - top, 0.5),
                "calibration error added": worst(error - whole[:, 1], 2),
            }
        )
    return rows


def long_runs() -> Rows:
    """Two mechanisms that pay only after many lessons, each on a case of its own."""
    large = Case(first_classes(features("cifar100"), 48), 6)
    small = Case(shots(first_classes(features("grocery81"), 30), 10), 30, head_each_round=True)
    tight = patch.object(publishing, "SMALL_LESSON_SLACK", publishing.SLACK)
    rows = []
    for mechanism, change, title, case in (
        ("reusing directions", without_reuse(), "48 whole classes of cifar100", large),
        ("a small lesson's slack", tight, "30 classes, one a round", small),
    ):
        top, _, size = measured(case)
        with change:
            top_without, _, size_without = measured(case)
        rows.append(
            {
                "without": mechanism,
                "case": title,
                "top-1 lost": f"{top - top_without:.1f}",
                "bytes added": f"{size_without / size - 1:.0%}",
            }
        )
    return rows


if __name__ == "__main__":
    report.run("ablation", {part.__name__: part for part in (mechanisms, long_runs)})

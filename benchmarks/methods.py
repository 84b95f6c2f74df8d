"""The algorithms, on cached features and in one process: no link, so bytes are payloads."""

import functools
import statistics
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import report
from benchmarks.report import SETS, Rows, datasets
from fogsieve.coding.head_updates import diff
from fogsieve.feature_space import fleet_backbone
from fogsieve.head import Head
from fogsieve.profiles import profile
from fogsieve_cli.compare import study
from fogsieve_cli.compare.features import Features, Labelled, extract
from fogsieve_cli.compare.plot import plot
from fogsieve_cli.compare.simulation import Trial, lessons
from server_service.learning.publishing import publishable
from server_service.learning.smote import balance

ROUNDS = 5
SHOTS = (5, 20, None)
MAP = "default@3x3"
PAPER_ON_DEFAULT = "paper,backbone=default@layout"
# cifar100's 60,000 maps would take 2 GB, so "all" is this many training and test images a class.
MAP_LIMITS = {"cifar100": (100, 50)}


@functools.lru_cache(1)
def features(name: str, backbone: str = "default") -> Features:
    limits = MAP_LIMITS.get(name, ()) if backbone == MAP else ()
    return extract(datasets() / name, backbone, *limits)


def top1(head: Head, data: Labelled) -> float:
    ids = np.array([known.id for known in head.classes])
    return 100 * np.mean(ids[head.predict(data.vectors).probabilities.argmax(1)] == data.labels)


def calibration_error(head: Head, data: Labelled) -> float:
    """The expected one, over 15 bins. Labels must count from 0."""
    confidences = head.predict(data.vectors).confidences
    confidence = confidences.max(axis=1)
    excess = confidence - (confidences.argmax(axis=1) == data.labels)
    bins = np.minimum(confidence * 15, 14).astype(int)
    return np.abs(np.bincount(bins, excess)).sum() / len(bins)


def taught(data: Features, lesson: Labelled, name: str = "lean", **options) -> Trial:
    trial = Trial(profile(name, **options), data.space)
    trial.send(lesson)
    trial.learn()
    return trial


def compared(name: str, tries: list[str], baselines: bool) -> list[study.Result]:
    choices = [study.parse(text, "default") for text in tries]
    return study.run(datasets() / name, choices, ROUNDS, None, 0, baselines)


def samplers() -> Rows:
    """The papers' tables. RS is SEA itself, and is left out."""
    rows = []
    for name in SETS:
        results = compared(name, [text for text in study.SAMPLERS if "=rs" not in text], False)
        for result in results:
            against = result["against_ns"]
            rows.append(
                {
                    "set": name,
                    "sampler": result["profile"]["selector"].upper(),
                    "dropped": f"{1 - result['samples'] / results[0]['samples']:.1%}",
                    "top-1 by round": " ".join(f"{100 * r['top1']:.1f}" for r in result["rounds"]),
                    "top-5": f"{100 * result['top5']:.1f}",
                    "forgetting": f"{100 * result['forgetting']:.1f}",
                    "training": f"{result['training_seconds']:.1f} s",
                    "Δ samples": f"{against['samples']:,.0f}",
                    "Δ time": f"{against['training_seconds']:.1f} s",
                    "Δ top-1": f"{100 * against['accuracy']:.2f}",
                }
            )
    return rows


def curve() -> Rows:
    """Also draws docs/accuracy-against-bytes.png."""
    panels = {name: compared(name, ["paper", PAPER_ON_DEFAULT, *study.LEAN], True) for name in SETS}
    # Random float32 vectors score so far below the rest that they would flatten the plot.
    plot(
        {name: results[:-1] for name, results in panels.items()},
        Path("docs/accuracy-against-bytes.png"),
    )
    return [
        {"choice": same[0]["name"]}
        | {
            name: f"{100 * r['top1']:.1f} ({panels[name][0]['bytes_up'] / r['bytes_up']:.0f}×)"
            for name, r in zip(panels, same, strict=True)
        }
        for same in zip(*panels.values(), strict=True)
    ]


def updates() -> Rows:
    """Each way of sending the same five trained heads, as top-1 and bytes below whole float32."""
    rows = []
    for name in SETS:
        for trainer in ("paper", "lean"):
            data = features(name, fleet_backbone(None, None, trainer))
            trial = Trial(profile(trainer, updates="float32"), data.space)
            ways = dict.fromkeys(("float32", "juicer", "fitcnn", "quantised"))
            sent, seconds, whole = dict.fromkeys(ways, 0), dict.fromkeys(ways, 0.0), 0
            for lesson in lessons(data, ROUNDS):
                trial.send(lesson)
                head = trial.learn()
                whole += head.tensors["weight"].nbytes + head.tensors["bias"].nbytes
                summaries = [summary for _, summary in sorted(trial.summaries.items())]
                balanced = balance(summaries, trial.profile, np.random.default_rng(0))
                for way, held in ways.items():
                    began = time.perf_counter()
                    choice = replace(trial.profile, updates=way)
                    ways[way] = publishable(head, held, balanced, choice, force=True)
                    seconds[way] += time.perf_counter() - began
                    sent[way] += len(diff(held, ways[way]))
            cells = {w: f"{top1(ways[w], data.test):.2f} ({whole / sent[w]:.1f}×)" for w in ways}
            cells["search, fitcnn ÷ juicer"] = f"{seconds['fitcnn'] / seconds['juicer']:.1f}×"
            rows.append({"set": name, "profile": f"`{trainer}`", **cells})
    return rows


def honesty() -> Rows:
    """Calibration with all classes; AUROC as the mean of withholding each fifth of them."""
    rows = []
    for name in SETS:
        data = features(name)
        whole = taught(data, data.train).head
        figures = []
        for fifth in range(5):
            head = taught(data, data.train[data.train.labels % 5 != fifth]).head
            partial, new = head.predict(data.test.vectors), data.test.labels % 5 == fifth
            doubt = -partial.probabilities.astype(float).max(axis=1)
            areas = [roc_auc_score(new, score) for score in (partial.novelty, doubt)]
            figures.append([*areas, partial.unknown[new].mean()])
        ours, softmax, flagged = np.mean(figures, axis=0)
        rows.append(
            {
                "set": name,
                "calibration error": f"{calibration_error(whole, data.test):.1%}",
                "known classes flagged": f"{whole.predict(data.test.vectors).unknown.mean():.1%}",
                "withheld classes flagged": f"{flagged:.1%}",
                "AUROC, `unknown`": f"{ours:.3f}",
                "AUROC, maximum softmax": f"{softmax:.3f}",
            }
        )
    return rows


def rare() -> Rows:
    """Five images of a cifar100 class against 2,000 (four classes under one label), ten times."""
    rows = []
    for name in ("paper", "lean"):
        data, recalls = features("cifar100", fleet_backbone(None, None, name)), []
        for case in range(10):
            tests = [
                data.test[data.test.labels == 90 + case],
                data.test[data.test.labels // 4 == case],
            ]
            few = data.train[data.train.labels == 90 + case].first(5).vectors
            many = data.train.vectors[data.train.labels // 4 == case]
            lesson = Labelled(np.vstack([few, many]), np.repeat([0, 1], [len(few), len(many)]))
            head = taught(data, lesson, name).head
            recalls.append([top1(head, replace(t, labels=n)) for n, t in enumerate(tests)])
        few, many = zip(*recalls, strict=True)
        rows.append(
            {
                "profile": f"`{name}`",
                "rare recall": f"{statistics.mean(few):.1f}",
                "each time": " ".join(f"{recall:.0f}" for recall in few),
                "common recall": f"{statistics.mean(many):.1f}",
            }
        )
    return rows


def heads() -> Rows:
    """The linear head and the perceptron under `lean`, as test top-1 and the head's size."""
    rows = []
    for name in SETS:
        data = features(name)
        for shots in SHOTS:
            trials = {h: taught(data, data.train.first(shots), head=h) for h in ("linear", "mlp")}
            cells = {
                head: f"{top1(trial.head, data.test):.1f} ({trial.bytes_down / 1e3:.0f} KB)"
                for head, trial in trials.items()
            }
            rows.append({"set": name, "images a class": shots or "all", **cells})
    return rows


def mdws() -> Rows:
    """Test top-1 (and how far training top-1 lies above it), with every selected image sent."""
    options = {
        "none": {"head": "max"},
        "dropout": {"head": "dropout"},
        "stochastic": {"head": "stochastic"},
        **{f"MDWS {p}": {"head": "mdws", "survival": p} for p in (0.3, 0.5, 0.7)},
    }
    rows = []
    for name in SETS:
        data = features(name, MAP)
        for shots in SHOTS:
            lesson, cells = data.train.first(shots), {}
            sender = Trial(profile(head="mdws", keep=1.0), data.space)
            sender.send(lesson)
            sender.learn()
            for title, choice in options.items():
                trial = Trial(profile(keep=1.0, **choice), data.space)
                trial.summaries = sender.summaries
                test = top1(trial.learn(), data.test)
                cells[title] = f"{test:.1f} ({top1(trial.head, lesson) - test:.1f})"
            usual = taught(data, lesson, head="mdws")
            cells["up"] = f"{sender.bytes_up / 1e6:.1f} MB"
            cells["MDWS 0.5, usual keep"] = (
                f"{top1(usual.head, data.test):.1f}, {usual.bytes_up / 1e6:.2f} MB"
            )
            shots = shots or MAP_LIMITS.get(name, ["all"])[0]
            rows.append({"set": name, "images a class": shots, **cells})
    return rows


if __name__ == "__main__":
    parts = (curve, samplers, updates, honesty, rare, heads, mdws)
    report.run("methods", {part.__name__: part for part in parts})

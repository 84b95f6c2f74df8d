"""python -m benchmarks.backbones [PART...]: accuracy, speed and bytes of feature spaces."""

import io
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import mean

from PIL import Image

from benchmarks import report
from benchmarks.speed.photos import photos
from fog_service.features.backbones import default_cache
from fog_service.features.extractor import Extractor
from fogsieve import Admin, Client
from fogsieve.profiles import profile
from fogsieve_cli.compare.features import Features, extract
from fogsieve_cli.compare.simulation import Trial, class_incremental
from tests.fleet import Fleet

EFFICIENTNET = "efficientnet_b0.ra_in1k"
BACKBONES = ["fast", "default", EFFICIENTNET, f"default+{EFFICIENTNET}", "accurate"]
SHOTS, SEEDS = (5, 20, None), range(3)


def speed() -> report.Rows:
    """Decoding and the network, on the CPU."""
    rows, files = [], photos("512 px JPEG") * 4
    for backbone in BACKBONES:
        with closing(Extractor(backbone, cache=default_cache(), device="cpu")) as extractor:
            extractor.submit(files[:32]).result()
            done, start = 0, time.perf_counter()
            while (seconds := time.perf_counter() - start) < 3:
                done += len(extractor.submit(files).result())
        rows.append(
            {
                "backbone": f"`{backbone}`",
                "dimensions": extractor.space.dimensions,
                "512 px images a second": round(done / seconds),
            }
        )
    return rows


def accuracy(cifar: tuple[int | None, int | None]) -> report.Rows:
    """`cifar` is the most training and test images that a class of cifar100 gives."""
    rows = []
    for backbone in BACKBONES:
        row, scores, sent = {"backbone": f"`{backbone}`"}, [], 0.0
        for name in report.SETS:
            most = cifar if name == "cifar100" else (None, None)
            features = extract(report.datasets() / name, backbone, *most)
            results = [_learn(replace(features, train=features.train.first(n))) for n in SHOTS]
            row[name] = " / ".join(f"{top1:.1f}" for top1, _ in results)
            scores += [top1 for top1, _ in results]
            sent += results[-1][1]
        rows.append(row | {"mean": round(mean(scores), 1), "KB up, all": round(sent / 1000)})
    return rows


def _learn(features: Features) -> tuple[float, float]:
    """Top-1 in percent and bytes up, for one round under `lean`."""
    trials = (Trial(profile("lean"), features.space, seed) for seed in SEEDS)
    rounds = [class_incremental(features, trial, rounds=1)[0] for trial in trials]
    return 100 * mean(each.top1 for each in rounds), mean(each.bytes_up for each in rounds)


def move() -> report.Rows:
    """Top-1 after a running fleet has moved to `fast`, and in one that began with it."""
    rows = []
    for name in ("ucmerced21", "grocery81"):
        lessons, exam = _enlarged(name, "train", 10), _enlarged(name, "test", None)
        row = {"set": name}
        for column, first in (("moved from `default`", "default"), ("taught afresh", "fast")):
            with tempfile.TemporaryDirectory() as folder, Fleet(folder) as fleet:
                server = fleet.start_server("--backbone", first, "--seed", 0)
                with Client(fleet.start_node().url) as client, Admin(server.url) as admin:
                    client.learn(*lessons)
                    admin.change_backbone("fast")
                    row[column] = f"{100 * client.evaluate(*exam)['accuracy']:.1f}"
        rows.append(row)
    return rows


def _enlarged(name: str, part: str, most: int | None) -> tuple[list[bytes], list[str]]:
    """Files and labels. A small file is its own copy, and would show no loss."""
    files, labels = [], []
    for folder in sorted((report.datasets() / name / part).iterdir()):
        for path in sorted(folder.iterdir())[:most]:
            picture = Image.open(path).convert("RGB").resize((640, 480), Image.Resampling.BICUBIC)
            picture.save(file := io.BytesIO(), "JPEG", quality=97)
            files.append(file.getvalue())
            labels.append(folder.name)
    return files, labels


if __name__ == "__main__":
    parts = {
        "speed": speed,
        "move": move,
        "subset": partial(accuracy, (50, 20)),
        "whole": partial(accuracy, (None, None)),
    }
    report.run("backbones", parts, usual=["speed"])

"""How well `fogsieve collect` cleans a class. Needs FOGSIEVE_DATASETS.

Each trial takes up to 100 training images of one class, and adds strays from other classes until
they are a fifth of the whole, and two altered copies. The thresholds were chosen on the classes
at even places in the alphabet; the figures come from those at odd places.
"""

import random
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from benchmarks import report
from fog_service.features.backbones import default_cache
from fog_service.features.extractor import Extractor
from fogsieve.feature_space import LAST_LAYER
from fogsieve_cli.collect.verdicts import judge

GOOD = 100


def copies(original: Path, folder: Path) -> dict[str, Path]:
    image = Image.open(original).convert("RGB")
    width, height = image.size
    margin = round(0.02 * width), round(0.02 * height)
    altered = {
        "resized": image.resize((width * 3 // 4, height * 3 // 4)),
        "cropped": image.crop((*margin, width - margin[0], height - margin[1])),
    }
    for kind, copy in altered.items():
        copy.save(folder / f"{kind}.jpg", quality=80)
    return {kind: folder / f"{kind}.jpg" for kind in altered}


def measure(train: Path, extractor: Extractor, scratch: Path, first: int, strays: float) -> dict:
    rng = random.Random(0)
    classes = [sorted(folder.iterdir()) for folder in sorted(train.iterdir())]
    offered, caught = Counter(), Counter()
    for own in classes[first::2]:
        good = rng.sample(own, min(GOOD, len(own)))
        others = [file for files in classes if files is not own for file in files]
        kinds = dict.fromkeys(good, "good")
        kinds |= dict.fromkeys(
            rng.sample(others, round(len(good) * strays / (1 - strays))), "strays"
        )
        kinds |= {file: kind for kind, file in copies(good[0], scratch).items()}
        verdicts = judge(list(kinds), [], extractor, min_side=0)
        offered.update(kinds.values())
        caught.update(
            kinds[file]
            for file, (reason, _) in verdicts.items()
            if kinds[file] in ("good", "strays") or reason == "near-duplicate"
        )
    shares = {f"{kind} set aside": f"{caught[kind] / offered[kind]:.1%}" for kind in offered}
    return {"set": train.parent.name, "images": offered.total(), **shares}


def table(first: int, strays: float) -> report.Rows:
    sets = [report.datasets() / name / "train" for name in report.SETS]
    with (
        closing(Extractor(LAST_LAYER, cache=default_cache())) as extractor,
        TemporaryDirectory() as scratch,
    ):
        return [measure(train, extractor, Path(scratch), first, strays) for train in sets]


if __name__ == "__main__":
    parts = {
        "mixed": lambda: table(first=1, strays=0.2),
        "pure": lambda: table(first=1, strays=0),
        "tuning": lambda: table(first=0, strays=0.2),
    }
    report.run("collecting", parts, usual=["mixed"])

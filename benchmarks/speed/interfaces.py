"""The commands, the client and other kinds of file, against REST with 512 px JPEG."""

import shutil
import subprocess
import sys
import time
import zipfile
from collections import defaultdict
from functools import partial
from statistics import median

from benchmarks.speed import load
from benchmarks.speed.photos import KINDS, fresh, photos
from benchmarks.speed.serving import FILES, SECONDS, SMALL, Stage
from fogsieve.client.node import Client
from tests.pictures import write_folder, zipped

IMAGES, TURNS = 3000, 2


def interfaces(stage: Stage) -> list[dict]:
    """Whole runs: a command's time includes its start, and for `learn` the training too."""
    url, folder = stage.node.url, stage.fleet.folder / "photos"

    def command(name: str, _) -> None:
        arguments = [sys.executable, "-m", "fogsieve_cli", name, folder, "--fog", url, "--json"]
        subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)

    def post_zip(archive: bytes) -> None:
        with load.connect(url) as connection:
            assert load.post(connection, "/v1/images", [archive], label=None) == IMAGES

    on_disk, packed = partial(write_folder, folder), partial(zipped, compression=zipfile.ZIP_STORED)
    with Client(url) as client:
        # name: the route that it uses, what is prepared, what is timed
        ways = {
            "`fogsieve learn`": ("/v1/images", on_disk, partial(command, "learn")),
            "`fogsieve predict`": ("/v1/predict", on_disk, partial(command, "predict")),
            "`fogsieve evaluate`": ("/v1/predict", on_disk, partial(command, "evaluate")),
            "a zip upload": ("/v1/images", packed, post_zip),
            "`Client.upload`": ("/v1/images", on_disk, client.upload),
            "`Client.predict`": ("/v1/predict", on_disk, client.predict),
        }
        rates, shares = defaultdict(list), defaultdict(list)
        for name, (path, prepare, run) in list(ways.items()) * TURNS:
            files = {f"class {n % 10}/{n}.jpg": data for n, data in enumerate(fresh(SMALL, IMAGES))}
            prepared = prepare(files)
            stage.settle()
            start = time.perf_counter()
            run(prepared)
            rates[name].append(IMAGES / (time.perf_counter() - start))
            rest = load.rate(url, path, partial(fresh, SMALL, FILES), SECONDS)
            shares[name].append(rates[name][-1] / rest)
    shutil.rmtree(folder)
    stage.settle()
    return [
        {
            f"{IMAGES:,} images through": name,
            "images a second": round(median(rates[name])),
            "% of REST": round(100 * median(shares[name])),
        }
        for name in ways
    ]


def formats(stage: Stage) -> list[dict]:
    rows = []
    for kind, (size, *_) in KINDS.items():
        files = (photos(kind) * FILES)[: FILES if size[0] <= 512 else 4]
        rate = load.rate(stage.node.url, "/v1/predict", files.copy, SECONDS)
        kilobytes = round(sum(map(len, files)) / len(files) / 1000)
        rows.append({"file": kind, "KB": kilobytes, "images a second": round(rate)})
    return rows

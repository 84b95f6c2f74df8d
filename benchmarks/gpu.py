"""python -m benchmarks.gpu: the CUDA path beside plain torch and the CPU path."""

import io
import sys
import time
from collections import defaultdict
from functools import partial
from statistics import median

import numpy as np
import timm
import torch
from PIL import Image
from torchvision.transforms.functional import normalize, pil_to_tensor

from benchmarks import report
from benchmarks.speed.photos import photos
from fog_service.features.backbones import default_cache
from fog_service.features.extractor import Extractor
from fogsieve.feature_space import LAST_LAYER
from fogsieve.service.cores import cores

IMAGES = {"512 px JPEG": 4096, "1080p JPEG": 1024}
FILES, TURNS = 32, 3
BASELINE = "torch, DataLoader"


def prepare(data: bytes) -> torch.Tensor:
    image = Image.open(io.BytesIO(data)).convert("RGB")
    return pil_to_tensor(image.resize((224, 224), Image.Resampling.BICUBIC))


class Torch:
    """The usual way, with a worker process for each core that outlives the timings."""

    def __init__(self) -> None:
        self.model = timm.create_model(LAST_LAYER, pretrained=True, num_classes=0)
        self.model.eval().requires_grad_(False).cuda()
        self.loaders = {
            kind: torch.utils.data.DataLoader(
                files(kind),
                FILES,
                num_workers=cores(),
                collate_fn=lambda batch: torch.stack([prepare(data) for data in batch]),
                pin_memory=True,
                persistent_workers=True,
            )
            for kind in IMAGES
        }

    def run(self, pixels: torch.Tensor) -> torch.Tensor:
        recipe = self.model.pretrained_cfg
        images = pixels.cuda(non_blocking=True) / 255
        return self.model(normalize(images, recipe["mean"], recipe["std"]))

    def many(self, kind: str) -> np.ndarray:
        return torch.cat([self.run(batch) for batch in self.loaders[kind]]).cpu().numpy()

    def one(self, data: bytes) -> None:
        self.run(prepare(data)[None]).cpu()


class Node:
    def __init__(self, device: str) -> None:
        self.extractor = Extractor(LAST_LAYER, cache=default_cache(), device=device)

    def many(self, kind: str) -> np.ndarray:
        every = files(kind)
        jobs = [self.extractor.submit(every[n : n + FILES]) for n in range(0, len(every), FILES)]
        return np.concatenate([job.result() for job in jobs])

    def one(self, data: bytes) -> None:
        self.extractor.submit([data], urgent=True).result()


def files(kind: str) -> list[bytes]:
    return photos(kind) * (IMAGES[kind] // len(photos(kind)))


def seconds(work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(ways: dict) -> list[dict]:
    rows = {name: {"images a second": name} for name in ways}
    for kind, count in IMAGES.items():
        vectors = {name: torch.from_numpy(way.many(kind)) for name, way in ways.items()}
        rates = defaultdict(list)
        for name, way in list(ways.items()) * TURNS:
            rates[name].append(count / seconds(partial(way.many, kind)))
        for name, row in rows.items():
            size = kind.split()[0]
            cosines = torch.cosine_similarity(vectors[name], vectors[BASELINE])
            row[kind] = round(median(rates[name]))
            row[f"{size}: × torch"] = round(median(rates[name]) / median(rates[BASELINE]), 2)
            row[f"{size}: least cosine to torch"] = round(cosines.min().item(), 4)
    for name, way in ways.items():
        times = [seconds(partial(way.one, data)) for data in photos("512 px JPEG") * 3]
        rows[name]["one 512 px image, ms"] = round(1000 * median(times), 1)
    return list(rows.values())


def extraction() -> list[dict]:
    if not torch.cuda.is_available():
        sys.exit("this benchmark needs a GPU")
    print(torch.cuda.get_device_name())
    return measure(
        {BASELINE: Torch(), "fogsieve, cuda": Node("cuda"), "fogsieve, cpu": Node("cpu")}
    )


if __name__ == "__main__":
    report.run("gpu", {"extraction": extraction})

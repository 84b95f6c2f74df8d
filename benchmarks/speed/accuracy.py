"""Whether the fast path costs accuracy, and whether precisions can share a head."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from benchmarks.speed.peers import SIDE, pillow
from benchmarks.speed.photos import class_folders
from fog_service.features.backbones import default_cache
from fog_service.features.extractor import Extractor
from fogsieve.service.cores import cores
from tests.pictures import encode


def accuracy(_stage) -> list[dict]:
    """Enlarged photos, so that decoding at a reduced scale comes into play."""
    train, test = (class_folders("grocery81", split) for split in ("train", "test"))
    files = [_enlarged(path) for path in train + test]
    truth = np.array([path.parent.name for path in train + test])
    vectors = {"torch float32, fully decoded": _plain_torch(files)}
    for precision in ("float32", "auto"):
        extractor = Extractor("default", cache=default_cache(), device="cpu", precision=precision)
        vectors[f"fogsieve {extractor.precision}"] = np.stack(extractor.submit(files).result())
        extractor.close()
    vectors = {name: normalize(each) for name, each in vectors.items()}
    seen, unseen = slice(len(train)), slice(len(train), None)
    heads = [LogisticRegression(C=100).fit(each[seen], truth[seen]) for each in vectors.values()]
    reference = next(iter(vectors.values()))
    return [
        {
            "vectors from": name,
            "mean cosine to torch": round(float((each * reference).sum(axis=1).mean()), 4),
            "top-1, own head": round(100 * own.score(each[unseen], truth[unseen]), 2),
            "top-1, torch's head": round(100 * heads[0].score(each[unseen], truth[unseen]), 2),
        }
        for (name, each), own in zip(vectors.items(), heads, strict=True)
    ]


def _enlarged(path) -> bytes:
    return encode(Image.open(path).resize((640, 480)), "JPEG", quality=85)


def _plain_torch(files: list[bytes]) -> np.ndarray:
    import torch

    from fog_service.features.backbones.network import Network

    network = Network("default").to(memory_format=torch.channels_last)
    torch.set_num_threads(1)

    def run(start: int) -> np.ndarray:
        pixels = np.stack([pillow(data, SIDE) for data in files[start : start + 8]])
        return network(torch.from_numpy(pixels)).numpy()

    with ThreadPoolExecutor(cores()) as pool:
        return np.concatenate(list(pool.map(run, range(0, len(files), 8))))

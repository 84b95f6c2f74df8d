"""A folder's images as feature vectors, extracted once and then read from the cache."""

import hashlib
import os
import zlib
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fog_service.features.backbones import default_cache, export
from fog_service.features.extractor import Extractor
from fogsieve import limits
from fogsieve.client.inputs import Source
from fogsieve.errors import InvalidError
from fogsieve.feature_space import FeatureSpace, resolve
from fogsieve.files import replacing
from fogsieve.numerics.arrays import Floats, Integers
from fogsieve_cli.datasets import own_data
from fogsieve_cli.output import count, progress, warn

BATCH = 128


@dataclass(frozen=True, eq=False)
class Labelled:
    vectors: Floats  # (n, d), raw
    labels: Integers  # (n,), indices into the names

    def __getitem__(self, rows: object) -> "Labelled":
        return Labelled(self.vectors[rows], self.labels[rows])  # type: ignore[call-overload]

    def first(self, shots: int | None) -> "Labelled":
        """At most `shots` of each class. The rows must be in order of class."""
        ranks = np.arange(len(self.labels)) - np.searchsorted(self.labels, self.labels)
        return self[ranks < shots] if shots else self


@dataclass(frozen=True, eq=False)
class Features:
    space: FeatureSpace
    names: list[str]
    train: Labelled
    test: Labelled


def extract(
    folder: Path,
    backbone: str,
    shots: int | None = None,
    tests: int | None = None,
    encoding: str | None = None,
    columns: str | None = None,
) -> Features:
    """At most `shots` training and `tests` test images a class, in a fixed random order."""
    train, test = own_data(folder, encoding, columns)
    if not any(test.get(key) for key in train):
        raise InvalidError(f"no class in {folder} has images to test on; each needs at least two")
    parts = []
    for classes, most in ((train, shots), (test, tests)):
        # File names often follow the order of shooting, in which neighbours look alike.
        members = [
            np.random.default_rng(0).permutation(len(classes.get(key, [])))[:most] for key in train
        ]
        files = [classes[key][n] for key, rows in zip(train, members, strict=True) for n in rows]
        labels = np.repeat(np.arange(len(train)), [len(rows) for rows in members])
        space, vectors = _vectors(files, resolve(backbone))
        readable = ~np.isnan(vectors[:, 0])
        if bad := [file.name for file, good in zip(files, readable, strict=True) if not good]:
            warn(f"{count(len(bad), 'file')} left out as unreadable, such as {bad[0]}")
        parts.append(Labelled(vectors, labels)[readable])
    taught = np.unique(parts[0].labels)
    parts = [part[np.isin(part.labels, taught)] for part in parts]
    if not len(parts[1].labels):
        raise InvalidError(f"{folder} has no class with readable images to teach and to test")
    names = [str(files[0].label) for files in train.values()]
    renumbered = (Labelled(part.vectors, np.searchsorted(taught, part.labels)) for part in parts)
    return Features(space, [names[label] for label in taught], *renumbered)


def saved_features() -> Path:
    return default_cache() / "features"


def _vectors(files: list[Source], backbone: str) -> tuple[FeatureSpace, Floats]:
    """One row a file; NaN where it is unreadable."""
    cache = default_cache()
    space = export(backbone, cache).space
    stamps = repr([space.fingerprint, *map(_stamp, files)])
    saved = saved_features() / f"{hashlib.sha256(stamps.encode()).hexdigest()[:32]}.npy"
    with suppress(OSError, ValueError, EOFError):
        return space, np.load(saved)

    vectors = np.full((len(files), space.dimensions), np.nan, np.float32)
    with (
        closing(Extractor(backbone, cache=cache)) as extractor,
        progress("Extracting features", len(files)) as advance,
    ):
        for start in range(0, len(files), BATCH):
            results = extractor.submit([_read(file) for file in files[start : start + BATCH]])
            for row, result in enumerate(results.result(), start):
                if not isinstance(result, InvalidError):
                    vectors[row] = result
                advance(1)
    with suppress(OSError):  # a read-only cache only makes the next run slower
        saved.parent.mkdir(exist_ok=True)
        with replacing(saved, private=False) as file:
            np.save(file, vectors)
    return space, vectors


def _stamp(file: Source) -> tuple[str, int, int] | None:
    if file.load:  # a crop, which is no file
        return file.name, zlib.crc32(_read(file)), 0
    with suppress(OSError):
        facts = (path := Path(file.name).absolute()).stat()
        return str(path), facts.st_size, facts.st_mtime_ns
    return None


def _read(file: Source) -> bytes:
    if file.load:
        with suppress(InvalidError):
            return file.load()
        return b""
    with suppress(OSError), Path(file.name).open("rb") as stream:
        if os.fstat(stream.fileno()).st_size <= limits.IMAGE_BYTES:
            return stream.read()
    return b""

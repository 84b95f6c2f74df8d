"""A verdict on each downloaded file."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from fog_service.features import decoding
from fog_service.features.extractor import Extractor
from fogsieve.errors import InvalidError
from fogsieve.imaging import reading
from fogsieve.numerics.arrays import Floats
from fogsieve_cli.collect import similarity

AT_ONCE = 16  # files in memory
BLANK_LEVELS = 2  # of 255

Verdict = tuple[str, str]  # the reason, and its detail


@dataclass(frozen=True)
class Look:
    file: Path
    digest: bytes
    size: tuple[int, int]
    blank: bool
    thumbnail: Floats
    vector: Floats


def suffix(data: bytes) -> str:
    kind, _ = reading.describe(data) or ("bin", None)
    return ".jpg" if kind in ("JPEG", "MPO") else f".{kind}".lower()


def judge(
    new: Sequence[Path],
    kept: Sequence[Path],
    extractor: Extractor,
    min_side: int,
    progress: Callable[[int], None] = lambda _: None,
) -> dict[Path, Verdict]:
    """Why each unfit file of `new` is so. Those in `kept` are only compared with."""
    verdicts: dict[Path, Verdict] = {}
    fit: dict[bytes, Look] = {}
    settled = set(kept)
    for file, look in _look_at([*kept, *new], extractor):
        progress(1)
        if isinstance(look, InvalidError):
            verdicts[file] = "broken", str(look)
        elif min(look.size) < min_side:
            verdicts[file] = "icon", "only {}×{} pixels".format(*look.size)
        elif look.blank:
            verdicts[file] = "icon", "it is blank"
        elif fit.setdefault(look.digest, look) is not look:
            verdicts[file] = "duplicate", f"the same as {fit[look.digest].file.name}"

    # Of near copies, the one that stays is one kept earlier, or else the largest.
    looks = sorted(fit.values(), key=lambda a: (a.file not in settled, -a.size[0] * a.size[1]))
    verdicts |= _compare(looks) if looks else {}
    return {file: verdict for file, verdict in verdicts.items() if file not in settled}


def _compare(looks: list[Look]) -> dict[Path, Verdict]:
    vectors = np.stack([look.vector for look in looks])
    first = similarity.originals(np.stack([look.thumbnail for look in looks]), vectors)
    distinct = sorted(set(first))
    verdicts = {
        looks[index].file: ("near-duplicate", f"much like {looks[original].file.name}")
        for index, original in enumerate(first)
        if original != index
    }
    for index in np.compress(similarity.outliers(vectors[distinct]), distinct):
        verdicts[looks[index].file] = "outlier", "unlike the other images of the class"
    return verdicts


def _look_at(files: list[Path], extractor: Extractor) -> Iterator[tuple[Path, Look | InvalidError]]:
    for start in range(0, len(files), AT_ONCE):
        contents = {file: file.read_bytes() for file in files[start : start + AT_ONCE]}
        vectors = extractor.submit(list(contents.values())).result()
        for (file, data), vector in zip(contents.items(), vectors, strict=True):
            yield file, vector if isinstance(vector, InvalidError) else _look(file, data, vector)


def _look(file: Path, data: bytes, vector: Floats) -> Look:
    _, size = reading.describe(data) or ("", (0, 0))
    # Decoded larger, so that a JPEG's reduced scale does not show in the thumbnail.
    pixels = decoding.decode(data, 8 * similarity.THUMBNAIL)
    blank = bool(np.ptp(pixels, axis=(0, 1)).max() <= BLANK_LEVELS)
    thumbnail = np.asarray(Image.fromarray(pixels).reduce(8), np.float32)
    return Look(file, hashlib.sha256(data).digest(), size, blank, thumbnail, vector)

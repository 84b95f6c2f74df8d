"""The cache of exported backbones, which lets a node start without torch or the model hub."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from fogsieve import errors
from fogsieve.feature_space import CONFIG, WEIGHTS, FeatureSpace, parse, resolve

GRAPH, DESCRIPTION, FAILURE = "backbone.onnx", "space.json", "failure.json"
_FORMAT = 1


@dataclass(frozen=True)
class Export:
    space: FeatureSpace
    onnx: Path  # "pixels" uint8 (n, side, side, 3) -> "features" float32 (n, dimensions)
    side: int


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fogsieve"


def export(backbone: str, cache: Path) -> Export:
    """The backbone's export, made first if the cache lacks it. Processes may share a cache."""
    backbone = resolve(backbone)
    folder = cache / _key(backbone)
    if not (folder / DESCRIPTION).exists():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not (folder / DESCRIPTION).exists():
                    _make(backbone, folder)
        except OSError as error:
            raise errors.UnavailableError(
                f"cannot write to the cache {cache} ({error.strerror}); choose another with --cache"
            ) from None
    return read(backbone, folder)


def cached(backbone: str, cache: Path) -> Export | None:
    """The backbone's export, if the cache has it."""
    try:
        return read(backbone, cache / _key(backbone))
    except (errors.InvalidError, OSError):  # as when its folder is on another machine
        return None


def read(backbone: str, folder: Path) -> Export:
    description = json.loads((folder / DESCRIPTION).read_text())
    side = description.pop("side")
    return Export(FeatureSpace(backbone, **description), folder / GRAPH, side)


def _key(backbone: str) -> str:
    """A folder's weights are known by content, so new ones in the same place are exported anew."""
    digest = hashlib.sha256(str(_FORMAT).encode())
    titles = []
    for part in parse(backbone):
        title = str(replace(part, source="folder") if part.folder else part)
        titles.append(title)
        digest.update(title.encode())
        for name in (CONFIG, WEIGHTS) if part.folder else ():
            try:
                with Path(part.source, name).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise errors.InvalidError(
                    f"cannot read {name} in {part.source} ({error.strerror}); a backbone's folder "
                    f"holds {CONFIG} and {WEIGHTS}, and pickled weights are never read"
                ) from None
    return re.sub(r"[^\w.+@]", "-", "+".join(titles))[:80] + "-" + digest.hexdigest()[:16]


def _make(backbone: str, folder: Path) -> None:
    if not find_spec("torch"):
        raise errors.UnavailableError(
            f"the backbone {backbone} is not in the cache {folder.parent}, and exporting it needs "
            f"torch; run `fogsieve prepare {backbone}` on a full install and copy its cache here"
        )
    draft = folder.with_name(f"{folder.name}.{os.getpid()}.draft")
    draft.mkdir(exist_ok=True)
    try:
        # In a process of its own, because torch's memory is never given back.
        command = [
            sys.executable,
            "-P",
            "-m",
            "fog_service.features.backbones.exporter",
            backbone,
            str(draft),
        ]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if (draft / FAILURE).exists():
            kind, message = json.loads((draft / FAILURE).read_text())
            raise getattr(errors, kind)(message)
        if result.returncode:
            cause = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
            raise errors.InvalidError(f"the backbone {backbone} cannot be exported: {cause}")
        for path in draft.iterdir():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)

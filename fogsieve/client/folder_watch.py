"""Files labelled as they appear in a folder, but never while they are being written.

No single sign says that a file is whole, so three must agree: it has stopped changing, no process
that we can see holds it open for writing, and the node can decode it to its end. A snapshot that
is overwritten again and again never stops changing, so it is read between two writes instead.
"""

import glob
import logging
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fogsieve import limits
from fogsieve.client import inputs
from fogsieve.client.inputs import Source
from fogsieve.errors import BusyError, UnavailableError
from fogsieve.replies import Result

log = logging.getLogger(__name__)

SETTLE_SECONDS = 0.3
UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload", "~")
SNAPSHOTS = (".jpg", ".jpeg", ".png", ".webp")

Signature = tuple[int, int, int]  # inode, size, time of the last write


@dataclass
class Sighting:
    signature: Signature
    since: float
    overwritten: bool = False  # unlike a file being written, it has changed without growing
    labelled: bool = False
    failure: Result | None = None  # kept back, since its writer may only have paused


def watch(
    folder: str, predict: Callable[[Source], list[Result]], give_up: float
) -> Iterator[Result]:
    seen: dict[str, Sighting] = {}
    while True:
        now = time.monotonic()
        seen = dict(_look(folder, seen, now))
        pause = max(SETTLE_SECONDS, 4 * (time.monotonic() - now))  # a huge folder is slow to list
        ready = [
            path
            for path, file in seen.items()
            if not file.labelled and (file.since < now or file.overwritten)
        ]
        for path in _closed(ready):
            try:
                yield from _label(path, seen[path], predict)
            except (BusyError, UnavailableError) as error:
                log.warning("still watching: %s", error)
                break
        for file in seen.values():
            if file.failure and now - file.since >= give_up:
                yield file.failure
                file.failure = None
        time.sleep(pause)


def _look(folder: str, seen: dict[str, Sighting], now: float) -> Iterator[tuple[str, Sighting]]:
    for path in inputs.walk(folder, strict=False):
        if not path.lower().endswith(UNFINISHED) and (signature := _signature(path)):
            old = seen.get(path)
            if old and old.signature == signature:
                yield path, old
            else:
                is_rewrite = old and (old.overwritten or signature[1] <= old.signature[1])
                yield (
                    path,
                    Sighting(signature, now, bool(is_rewrite) and _is_snapshot(path, signature)),
                )


def _is_snapshot(path: str, signature: Signature) -> bool:
    """Only formats that do not decode when half written into a file of their full size."""
    return path.lower().endswith(SNAPSHOTS) and signature[1] <= limits.FRAME_BYTES


def _label(path: str, file: Sighting, predict: Callable[[Source], list[Result]]) -> list[Result]:
    results = _predict_latest(path, file, predict)
    if results is None:
        return []
    file.labelled = True
    if len(results) == 1 and "error" in results[0]:
        file.failure = results.pop()
    return results


def _predict_latest(
    path: str, file: Sighting, predict: Callable[[Source], list[Result]]
) -> list[Result] | None:
    """None if the file was written to or removed while it was being read."""
    if not file.overwritten:
        results = predict(Source(path))
        return results if _signature(path) == file.signature else None
    with suppress(OSError):
        signature, data = _signature(path), Path(path).read_bytes()
        if signature and signature == _signature(path):
            file.signature = signature
            return predict(Source(path, data))
    return None


def _signature(path: str) -> Signature | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _closed(paths: list[str]) -> list[str]:
    """Those that no process is writing, as far as Linux lets this user see."""
    written = set()
    for descriptor in glob.iglob("/proc/[0-9]*/fd/*") if paths else ():  # noqa: PTH207
        with suppress(OSError):
            if os.lstat(descriptor).st_mode & stat.S_IWUSR:
                written.add(Path(descriptor).readlink())
    return [path for path in paths if Path(path).resolve() not in written]

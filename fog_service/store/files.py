"""What lies outside the database: the two files that predicting needs, and damaged files.

Each of the two is replaced whole, so a crash leaves the old one or the new one.
"""

import errno
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from fogsieve.errors import FullError, InvalidError, UnavailableError
from fogsieve.files import replacing

log = logging.getLogger(__name__)

T = TypeVar("T")
MEMBERSHIP, HEAD = "membership.json", "head.safetensors"
ADVICE = {
    MEMBERSHIP: "Give the node its token with --join, and any --address or --keep-pictures, again.",
    HEAD: "The server sends the model again.",
}
REPORT = "what-was-lost.txt"


def write(path: Path, data: bytes | None) -> None:
    """None removes the file."""
    try:
        if data is None:
            return path.unlink(missing_ok=True)
        with replacing(path) as file:
            file.write(data)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise FullError("the disk is full: free some space, and work resumes") from None
        raise UnavailableError(f"cannot write {path}: {error.strerror}") from None


def read(path: Path, parse: Callable[[bytes], T]) -> T | None:
    """None if there is no such file, or it is damaged."""
    try:
        return parse(path.read_bytes()) if path.exists() else None
    except (ValueError, InvalidError):
        set_aside(path.parent, path, ADVICE[path.name])
        return None


def set_aside(folder: Path, damaged: Path, advice: str) -> None:
    """Move a file to a new folder within the node's `folder`, with a report of what was lost."""
    aside = Path(tempfile.mkdtemp(prefix="damaged-", dir=folder))
    report = (
        f"The node's file {damaged.name} was damaged. {advice} Check the disk. The damaged file is"
        f" in {aside}, with any pictures and passwords: delete that folder to end this warning."
    )
    log.error("%s", report)
    write(aside / REPORT, report.encode())
    for file in (*damaged.parent.glob(f"{damaged.name}-*"), damaged):  # with SQLite's logs
        file.rename(aside / file.name)


def damage_reports(folder: Path) -> list[str]:
    return [file.read_text("utf-8") for file in sorted(folder.glob(f"damaged-*/{REPORT}"))]

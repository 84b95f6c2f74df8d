"""The files of a data set, whether they lie in a folder or in an archive."""

import os
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from fogsieve.errors import InvalidError

Parts = tuple[str, ...]

_JUNK = {
    "__macosx",
    "__pycache__",
    "$recycle.bin",
    "@eadir",
    "desktop.ini",
    "ehthumbs.db",
    "icon\r",
    "system volume information",
    "thumbs.db",
}
# Windows' note on where a download came from. Copying replaces its colon in several ways.
_DOWNLOAD_MARK = ("zone.identifier", "zone.identifier:$data")
_NOTE = re.compile(
    r"^(readme|licen[cs]e)$|\.(txt|md|csv|tsv|jsonl?|xml|ya?ml|pdf|html?|py|ipynb|sh|log"
    r"|labels|names|data|cache|xlsx?|ods)$",
    re.I,
)


class PastLimitError(InvalidError):
    """A labels file is past a stated limit. Only its data set is refused, not a whole request."""


class NoLabelsError(InvalidError):
    """The file is about the pictures, but not about their classes."""


class UnclearBoxesError(InvalidError):
    """The file marks parts of the pictures, and it is not certain which."""


def parts_of(path: str) -> Parts:
    return tuple(part for part in path.replace("\\", "/").split("/") if part not in ("", "."))


def is_junk(path: str) -> bool:
    """Whether the path is hidden, or something an operating system left behind."""
    return any(
        part in _JUNK or part.endswith(_DOWNLOAD_MARK) or (part[0] == "." and part != "..")
        for part in parts_of(path.lower())
    )


def is_note(path: str) -> bool:
    """Whether the file is named like the notes and annotations that travel with data sets."""
    return any(_NOTE.search(name) for name in parts_of(path)[-1:])


def read_from_disk(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidError(f"it cannot be read: {error.strerror}") from None


@dataclass(frozen=True)
class Files:
    root: str  # the folder or the archive, as the user named it
    paths: list[str]  # below the root, without junk, in the order that is quickest to read
    base: str  # the root as an absolute path with forward slashes; an archive is a world of its own
    load: Callable[[str], bytes]  # from an absolute path; InvalidError if it cannot be read
    archive: str | None = None  # the name of the one that the files are in

    @classmethod
    def on_disk(cls, root: str, paths: list[str]) -> Self:
        return cls(root, paths, Path(root).absolute().as_posix(), read_from_disk)

    @cached_property
    def pictures(self) -> list[str]:
        return [path for path in self.paths if not is_note(path)]

    def absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.base, *parts_of(path)))

    def name(self, path: str) -> str:
        """What the user would call the file."""
        return f"{self.root}/{path}" if self.archive else os.path.join(self.root, path)  # noqa: PTH118

    def inside(self, folder: str) -> Self:
        """One subfolder, as if the user had named that."""
        prefix = parts_of(folder)
        below = [parts for parts in map(parts_of, self.paths) if parts[: len(prefix)] == prefix]
        paths = ["/".join(parts[len(prefix) :]) for parts in below]
        return replace(self, root=self.name(folder), paths=paths, base=self.absolute(folder))

"""Which class each file of a folder or an archive belongs to."""

import re
from collections.abc import Sequence

from fogsieve.errors import InvalidError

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
# Notes and annotations travel with data sets, and say nothing about where the classes are.
_NOTE = re.compile(
    r"^(readme|licen[cs]e)$|\.(txt|md|csv|tsv|jsonl?|xml|ya?ml|pdf|html?|py|ipynb|sh|log)$", re.I
)
_SPLIT = re.compile(
    r"(?:.*[ _-])?(train|test|val|eval|dev)(?:ing|id|idation)?(?:[ _-]?(?:set|data|images|\d+))?",
    re.I,
)

Parts = tuple[str, ...]


def is_junk(path: str) -> bool:
    """Whether the path is hidden, or something an operating system left behind."""
    return any(part.lower() in _JUNK or (part[0] == "." and part != "..") for part in _parts(path))


def class_labels(paths: Sequence[str]) -> dict[str, str | None]:
    """Each file's class folder, in the order given; None outside any. Junk is left out.

    Classes are the first level at which folders stand side by side, below any wrapping ones.
    """
    files = {path: parts for path in paths if (parts := _parts(path)) and not is_junk(path)}
    pictures = [p for p in files.values() if ".." not in p and not _NOTE.search(p[-1])]
    root = _root(pictures)

    def label(parts: Parts) -> str | None:
        inside = len(parts) > len(root) + 1 and parts[: len(root)] == root and ".." not in parts
        return parts[len(root)] if inside else None

    if len(pictures) / 2 < sum(label(parts) is None for parts in pictures) < len(pictures):
        raise InvalidError(
            "the layout is ambiguous: most pictures are outside class folders; if they are all of "
            "one class, name it with --label or the field 'label'"
        )
    return {path: label(parts) for path, parts in files.items()}


def _parts(path: str) -> Parts:
    return tuple(part for part in path.replace("\\", "/").split("/") if part not in ("", "."))


def _root(files: list[Parts]) -> Parts:
    """The wrapping folders above the class folders."""
    root: Parts = ()
    while True:
        files = [parts for parts in files if len(parts) > 1]
        folders = {parts[0] for parts in files}
        if len(folders) != 1:
            _refuse_splits(folders, nested={parts[0] for parts in files if len(parts) > 2})
            return root
        folder, files = files[0][0], [parts[1:] for parts in files]
        if not _wraps(folder, files):
            return root
        root += (folder,)


def _wraps(folder: str, files: list[Parts]) -> bool:
    """Whether a folder that stands alone holds class folders, or is itself the one class."""
    subfolders = {parts[0] for parts in files if len(parts) > 1}
    loose = sum(len(parts) == 1 for parts in files)
    if not subfolders or (len(subfolders) == 1 and loose > 1):
        return False
    if loose == 0 or (len(subfolders) > 1 and loose <= max(1, len(files) // 10)):
        return True
    raise InvalidError(
        f"the layout is ambiguous: {folder!r} holds both pictures and folders, so it may be one "
        "class or several; give a label for all of it, or move those pictures into class folders"
    )


def _refuse_splits(folders: set[str], nested: set[str]) -> None:
    # A lone "train" with pictures in it is a class like any other.
    splits = {name: match[1].lower() for name in folders if (match := _SPLIT.fullmatch(name))}
    words = set(splits.values())
    if len(words) > 1 and (nested & set(splits) or (set(splits) == folders and "train" in words)):
        names = " and ".join(repr(name) for name in sorted(splits))
        raise InvalidError(
            f"the layout is ambiguous: {names} look like parts of a data set, not like classes; "
            "give just one of these folders"
        )

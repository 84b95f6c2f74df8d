"""Whatever a user calls images, as one stream of named files."""

import io
import os
from collections.abc import Iterable, Iterator, Sized
from itertools import chain, repeat
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, TypeAlias

from fogsieve import class_folders, labels
from fogsieve.errors import InvalidError, NotFoundError


class Source(NamedTuple):
    """One image or archive."""

    name: str
    data: bytes | None = None  # None: read the file called `name` when its turn comes
    label: str | None = None
    error: str | None = None  # why it will not be sent


class Frame(Protocol):
    """A PIL image or a NumPy array."""

    @property
    def __array_interface__(self) -> Any: ...


Item: TypeAlias = str | os.PathLike[str] | bytes | IO[bytes] | Frame | Source
Images: TypeAlias = Item | Iterable[Item]
Label: TypeAlias = str | int | Iterable[str | int] | None


def unlabelled(images: Images) -> Iterator[Source]:
    for index, item in enumerate(_items(images)):
        yield from _expand(item, index)


def labelled(images: Images, label: Label = None) -> Iterator[Source]:
    """With one label for all, one for each item, or else the labels that class folders give."""
    items = _items(images)
    if label is None:
        for index, item in enumerate(items):
            yield from _by_class_folder(item) if _is_folder(item) else _expand(item, index)
        return
    if isinstance(label, bytes):  # which would be read as one number for each image
        raise InvalidError("a label is text, not bytes")
    names = repeat(label) if isinstance(label, str) or not isinstance(label, Iterable) else label
    if isinstance(items, Sized) and isinstance(names, Sized) and len(items) != len(names):
        raise InvalidError(f"there are {len(items)} images but {len(names)} labels")
    for index, (item, name) in enumerate(zip(items, chain(names, [None]), strict=False)):
        if name is None:
            raise InvalidError(f"there is no label for image {index}")
        cleaned = labels.clean(str(name))
        yield from (source._replace(label=cleaned) for source in _expand(item, index))


def walk(folder: str, above: tuple[str, ...] = (), *, strict: bool = True) -> Iterator[str]:
    """The paths of a folder's files in order of name, following links and leaving out junk.

    Unless `strict`, a subfolder that is closed to us or has just vanished is left out too.
    """
    real = os.path.realpath(folder)
    if real in above:  # a link back to a parent
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        if strict or not above:
            raise InvalidError(f"cannot list {folder}: {error.strerror}") from error
        return
    for entry in entries:
        if class_folders.is_junk(entry.name):
            continue
        if Path(entry).is_dir() if entry.is_symlink() else entry.is_dir():
            yield from walk(entry.path, (*above, real), strict=strict)
        elif entry.is_symlink() or entry.is_file():  # a broken link is reported when it is read
            yield entry.path


def _items(images: Any) -> Iterable[Any]:
    one = isinstance(images, str | bytes | bytearray | memoryview | Source) or _is_open(images)
    is_frame = getattr(images, "ndim", 0) in (2, 3)
    return [images] if one or is_frame or not isinstance(images, Iterable) else images


def _is_open(item: object) -> bool:
    return hasattr(item, "read")


def _is_folder(item: object) -> bool:
    return isinstance(item, str | os.PathLike) and Path(item).is_dir()


def _expand(item: Any, index: int) -> Iterator[Source]:
    if isinstance(item, Source):
        yield item
    elif _is_folder(item):
        yield from map(Source, _files(os.fspath(item)))
    elif isinstance(item, str | os.PathLike):
        if not Path(item).exists():
            raise NotFoundError(f"there is no file or folder {item}")
        yield Source(os.fspath(item))
    elif isinstance(item, bytes | bytearray | memoryview):
        yield Source(f"image-{index}", bytes(item))
    elif _is_open(item):
        if isinstance(item, io.TextIOBase):
            raise InvalidError(f"image {index} is open as text; open it with 'rb'")
        yield Source(f"image-{index}", item.read())
    else:
        from fogsieve.client import array_images  # NumPy and Pillow are slow to import

        yield Source(f"image-{index}", array_images.encode(item))


def _files(folder: str) -> list[str]:
    if paths := list(walk(folder)):
        return paths
    raise InvalidError(f"there are no files in {folder}")


def _by_class_folder(item: Any) -> Iterator[Source]:
    folder = os.fspath(item)
    paths = {path[len(folder) :].lstrip(os.sep): path for path in _files(folder)}
    found = class_folders.class_labels(list(paths))
    if not any(found.values()):
        raise InvalidError(
            f"{folder} holds no class folders. "
            "Name its class with --label, or give the folder above it."
        )
    for relative, label in found.items():
        try:
            if label is None:
                raise InvalidError("it is not in a class folder")
            yield Source(paths[relative], label=labels.clean(label))
        except InvalidError as error:
            yield Source(paths[relative], error=str(error))

"""Whatever a user calls images, as one stream of named files."""

import io
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, TypeAlias

from fogsieve import labels
from fogsieve.datasets import archives
from fogsieve.datasets.examples import Box, Cropper, Example
from fogsieve.datasets.files import Files, is_junk, read_from_disk
from fogsieve.datasets.finder import Finder
from fogsieve.datasets.hints import Columns, Hints
from fogsieve.datasets.layouts import examples_by
from fogsieve.errors import InvalidError, NotFoundError


class Whole(NamedTuple):
    """The picture that a crop is cut from."""

    name: str
    read: Callable[[], bytes]
    box: Box  # of the crop


class Source(NamedTuple):
    """One image or archive."""

    name: str
    data: bytes | None = None  # None: read the file called `name` when its turn comes
    label: str | None = None
    error: str | None = None  # why it will not be sent
    load: Callable[[], bytes] | None = None  # for what is no file: a crop, or an archive's entry
    whole: Whole | None = None  # for a crop

    def read(self) -> bytes:
        """The content, or an InvalidError with the reason."""
        if self.data is not None:
            return self.data
        return self.load() if self.load else read_from_disk(self.name)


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


def labelled(
    images: Images,
    label: Label = None,
    *,
    labels_file: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
    columns: Columns = None,
    command: str = "learn",
) -> Iterator[Source]:
    """With one label for all, one for each item, those of a labels file, or else their own.

    A folder's or an archive's own labels are its class folders, or its one labels file. One that is
    refused is refused before the first source is given, with advice in terms of `command`.
    """
    hints = Hints.parse(encoding, columns)
    items, finder = _items(images), Finder(hints, command)
    if hints.columns and label is not None:
        raise InvalidError("give one label or a table's columns, not both")
    if labels_file is not None:
        if label is not None:
            raise InvalidError("give one label or a labels file, not both")
        yield from _by_labels_file(list(items), os.fspath(labels_file), hints)
        return
    if label is None:
        each = (_by_own_labels(item, index, finder) for index, item in enumerate(items))
        yield from chain.from_iterable(list(each) if isinstance(items, Sized) else each)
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


def frame_data(image: Item) -> bytes:
    """One picture as an image file."""
    picture, *more = unlabelled([image])
    if more:
        raise InvalidError("a frame is one picture, not a folder")
    return picture.read()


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
        if is_junk(entry.name):
            continue
        if Path(entry).is_dir() if entry.is_symlink() else entry.is_dir():
            yield from walk(entry.path, (*above, real), strict=strict)
        elif entry.is_symlink() or entry.is_file():  # a broken link is reported when it is read
            yield entry.path


def open_archive(source: Source, encoding: str | None) -> archives.Archive | None:
    """None if the source is not an archive, or cannot be opened at all."""
    with suppress(OSError), ExitStack() as stack:
        file: IO[bytes] = io.BytesIO(source.data or b"")
        if source.data is None:
            file = stack.enter_context(Path(source.name).open("rb"))
        if archives.is_archive(file.read(archives.SIGNATURE_BYTES)):
            file.seek(0)
            archive = archives.Archive(file, archives.Allowance(), encoding)
            weakref.finalize(archive, stack.pop_all().close)  # its entries are read later
            return archive
    return None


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


def _by_own_labels(item: Any, index: int, finder: Finder) -> list[Source]:
    if _is_folder(item):
        files = _on_disk(os.fspath(item), _files(os.fspath(item)))
        return _sources(files, finder.examples(files), None)
    (source,) = _expand(item, index)
    try:
        archive = (
            None if source.label or source.error else open_archive(source, finder.hints.encoding)
        )
    except InvalidError as error:
        return [Source(source.name, error=str(error))]
    if archive is None:
        return [source]
    files = archive.files(source.name)
    return _sources(files, finder.examples(files), archive)


def _by_labels_file(items: list[Any], file: str, hints: Hints) -> list[Source]:
    if not Path(file).is_file():
        raise NotFoundError(f"there is no labels file {file}")
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise InvalidError("a labels file names pictures by their paths, so give folders or files")
    sources = list(unlabelled(items))
    is_one = len(items) == 1
    archive = open_archive(sources[0], hints.encoding) if is_one and len(sources) == 1 else None
    if archive:
        files = archive.files(sources[0].name)
    elif is_one and _is_folder(items[0]):
        files = _on_disk(os.fspath(items[0]), [source.name for source in sources])
    else:
        paths = [str(Path(source.name).absolute()) for source in sources]
        files = _on_disk(os.path.commonpath([Path(path).parent for path in paths]), paths)
    examples = examples_by(files, Path(file).absolute().as_posix(), read_from_disk(file), hints)
    return _sources(files, examples, archive)


def _on_disk(folder: str, paths: list[str]) -> Files:
    return Files.on_disk(folder, [path[len(folder) :].lstrip(os.sep) for path in paths])


def _sources(
    files: Files, examples: list[Example], archive: archives.Archive | None
) -> list[Source]:
    read = archive.read_path if archive else lambda path: read_from_disk(files.name(path))
    cropper, sources = Cropper(read), []
    for example in examples:
        name = archives.legible(files.name(example.name)) if archive else files.name(example.name)
        load = partial(cropper.content, example) if archive or example.box else None
        whole = example.box and Whole(example.path, partial(read, example.path), example.box)
        sources.append(Source(name, None, example.label, example.error, load, whole))
    return sources

"""From a request's files, archives and labels to batches of pictures."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial

from fog_service.pictures import Item, Picture, Rejected
from fog_service.uploads import multipart_spool
from fogsieve import labels, limits
from fogsieve.datasets import archives
from fogsieve.datasets.examples import Cropper
from fogsieve.datasets.files import is_junk, parts_of
from fogsieve.datasets.finder import Finder
from fogsieve.datasets.hints import Hints
from fogsieve.errors import InvalidError

BATCH_PICTURES = 128
BATCH_BYTES = 16 * 2**20  # a batch ends with the picture that passes this
LABELS_BYTES = 8 * 2**20  # of an archive's labels files, which take up to 50 times that once parsed

_NO_LABEL = (
    "no label, and not a zip or tar of class folders; give one with --label or the field 'label'"
)


class UploadedForm:
    def __init__(self, form: multipart_spool.Form) -> None:
        self._form = form
        # A few loose files, all in memory already: their batches cost no more of it, and no time.
        self.light = form.in_memory and not any(map(form.is_archive, form.files))
        self.count = 0  # of loose files and archives' entries; known once the first batch is

    async def batches(
        self, labelled: bool, encoding: str | None = None, columns: str | None = None
    ) -> AsyncIterator[list[Item]]:
        """The pictures in request order. Whatever refuses the request is raised before any.

        `encoding` is that of the archives' names and labels files, where they are not UTF-8.
        `columns` says what the columns of their tables hold.
        """
        items, more = self._items(labelled, Hints.parse(encoding, columns)), True
        while more:
            batch, more = _take(items) if self.light else await asyncio.to_thread(_take, items)
            if batch:
                yield batch

    def _items(self, labelled: bool, hints: Hints) -> Iterator[Item]:
        form = self._form
        given = self._labels() if labelled else [None] * len(form.files)
        allowance = archives.Allowance()
        opened = [self._archive(file, allowance, hints.encoding) for file in form.files]
        self.count = sum(len(a.entries) if isinstance(a, archives.Archive) else 1 for a in opened)
        # One label for loose files and archives together leaves an archive its own classes.
        shared = len(form.labels) == 1 and None in opened
        junk = [labelled and self._is_junk(file) for file in form.files]
        only_junk = all(junk)
        for file, label, archive, skip in zip(form.files, given, opened, junk, strict=True):
            if isinstance(archive, archives.Archive):
                if labelled and (label is None or (shared and _may_hold_classes(archive))):
                    yield from _by_class(file.name, archive, label, hints)
                else:
                    yield from _all_of(file.name, archive, label)
            elif archive:
                yield archive
            elif not skip:
                yield self._loose(file, labelled, label)
            elif only_junk:
                yield Rejected(file.name, "a hidden or system file, not an image")

    def _is_junk(self, file: multipart_spool.File) -> bool:
        """A picture that was sent by name counts, even a hidden one."""
        return is_junk(file.name) and not self._form.is_picture(file)

    def _loose(self, file: multipart_spool.File, labelled: bool, label: str | None) -> Item:
        if file.size > limits.IMAGE_BYTES:
            return Rejected(file.name, archives.TOO_LARGE)
        if labelled and label is None:
            return Rejected(file.name, _NO_LABEL)
        return _picture(file.name, label, self._form.open(file).read)

    def _labels(self) -> list[str | None]:
        given, files = self._form.labels, len(self._form.files)
        if len(given) not in (0, 1, files):
            raise InvalidError(
                f"{len(given)} labels came with {files} files; send one label, or one for each file"
            )
        if len(given) == 1 and given[0].strip():
            labels.clean(given[0])  # one clear refusal, not one for each file
        stated = [label if label.strip() else None for label in given or [""]]
        return stated if len(stated) == files else stated * files

    def _archive(
        self, file: multipart_spool.File, allowance: archives.Allowance, encoding: str | None
    ) -> archives.Archive | Rejected | None:
        if not self._form.is_archive(file):
            return None
        try:
            return archives.Archive(self._form.open(file), allowance, encoding)
        except InvalidError as error:
            return Rejected(file.name, str(error))


def _may_hold_classes(archive: archives.Archive) -> bool:
    return len({parts_of(path)[:-1] for path in archive.files("").pictures} - {()}) > 1


def _all_of(name: str, archive: archives.Archive, label: str | None) -> Iterator[Item]:
    for entry in archive.entries:
        yield _picture(f"{name}/{entry.path}", label, partial(archive.read, entry))


def _by_class(
    name: str, archive: archives.Archive, label: str | None, hints: Hints
) -> Iterator[Item]:
    """Under the archive's own classes. A `label` that came with it counts if it has only one."""
    try:
        examples = Finder(hints).examples(archive.files(name, LABELS_BYTES))
    except InvalidError as error:
        yield Rejected(name, archives.legible(str(error)))
        return
    if label and len({example.label for example in examples} - {None}) < 2:
        yield from _all_of(name, archive, label)
        return
    cropper = Cropper(archive.read_path)
    for example in examples:
        path = f"{name}/{example.name}"
        if example.error:
            yield Rejected(archives.legible(path), archives.legible(example.error))
        else:
            yield _picture(path, example.label, partial(cropper.content, example))


def _picture(name: str, label: str | None, read: Callable[[], bytes]) -> Item:
    try:
        return Picture(archives.legible(name), read(), label and labels.clean(label))
    except InvalidError as error:
        return Rejected(archives.legible(name), str(error))


def _take(items: Iterator[Item]) -> tuple[list[Item], bool]:
    """The next batch, and whether more may follow."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += len(item.data) if isinstance(item, Picture) else 0
        if len(batch) == BATCH_PICTURES or size >= BATCH_BYTES:
            return batch, True
    return batch, False

"""From a request's files, archives and labels to batches of pictures."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from starlette.requests import Request

from fog_service.features import decoding
from fog_service.pictures import Item, Picture, Rejected
from fog_service.uploads import archives, multipart_spool
from fogsieve import class_folders, labels, limits
from fogsieve.errors import InvalidError

BATCH_PICTURES = 128
BATCH_BYTES = 16 * 2**20  # a batch ends with the picture that passes this

_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_NO_LABEL = (
    "no label, and not a zip or tar of class folders; give one with --label or the field 'label'"
)


@asynccontextmanager
async def receive(request: Request, scratch: Path) -> AsyncIterator["UploadedForm"]:
    """Take in the whole request, which stays readable inside the block."""
    with closing(multipart_spool.Form(scratch)) as form:
        await multipart_spool.fill(form, request)
        yield UploadedForm(form)


class UploadedForm:
    def __init__(self, form: multipart_spool.Form) -> None:
        self._form = form
        # A few loose files, all in memory already: their batches cost no more of it, and no time.
        self.light = form.in_memory and not any(map(self._is_archive, form.files))

    async def batches(self, labelled: bool) -> AsyncIterator[list[Item]]:
        """The pictures in request order. Whatever refuses the request is raised before any."""
        items, more = self._items(labelled), True
        while more:
            batch, more = _take(items) if self.light else await asyncio.to_thread(_take, items)
            if batch:
                yield batch

    def _items(self, labelled: bool) -> Iterator[Item]:
        form = self._form
        given = self._labels() if labelled else [None] * len(form.files)
        allowance = archives.Allowance()
        opened = [self._archive(file, allowance) for file in form.files]
        # One label for loose files and archives together leaves an archive its own classes.
        shared = len(form.labels) == 1 and None in opened
        junk = [labelled and self._is_junk(file) for file in form.files]
        only_junk = all(junk)
        for file, label, archive, skip in zip(form.files, given, opened, junk, strict=True):
            if isinstance(archive, archives.Archive):
                yield from _unpack(file.name, archive, labelled, label, shared)
            elif archive:
                yield archive
            elif not skip:
                yield self._loose(file, labelled, label)
            elif only_junk:
                yield Rejected(file.name, "a hidden or system file, not an image")

    def _is_junk(self, file: multipart_spool.File) -> bool:
        """A picture that was sent by name counts, even a hidden one."""
        return class_folders.is_junk(file.name) and not decoding.is_image(
            self._form.open(file).read(2**20)
        )

    def _loose(self, file: multipart_spool.File, labelled: bool, label: str | None) -> Item:
        if file.size > limits.IMAGE_BYTES:
            return Rejected(file.name, archives.TOO_LARGE)
        if labelled and label is None:
            return Rejected(file.name, _NO_LABEL)
        return _picture(file.name, label, self._form.open(file).read())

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

    def _is_archive(self, file: multipart_spool.File) -> bool:
        return archives.is_archive(self._form.open(file).read(archives.SIGNATURE_BYTES))

    def _archive(
        self, file: multipart_spool.File, allowance: archives.Allowance
    ) -> archives.Archive | Rejected | None:
        if not self._is_archive(file):
            return None
        try:
            return archives.Archive(self._form.open(file), allowance)
        except InvalidError as error:
            return Rejected(file.name, str(error))


def _unpack(
    name: str, archive: archives.Archive, labelled: bool, label: str | None, shared: bool
) -> Iterator[Item]:
    entries = [entry for entry in archive.entries if not class_folders.is_junk(entry.path)]
    if not entries:
        yield Rejected(name, "the archive holds no files")
    folders: dict[str, str | None] = {}
    if labelled and (label is None or shared):
        try:
            folders = class_folders.class_labels([entry.path for entry in entries])
        except InvalidError as error:
            yield Rejected(name, str(error))
            return
        if label and len(set(folders.values()) - {None}) < 2:
            folders = {}
    for entry in entries:
        path = f"{name}/{entry.path.encode(errors='surrogateescape').decode(errors='replace')}"
        own = folders.get(entry.path) if folders else label
        try:
            if labelled and own is None:
                raise InvalidError("not in a class folder; move it into one, or give a label")
            if own and _NOT_UTF8.search(own):
                raise InvalidError("its folder's name is not UTF-8; pack it with UTF-8 names")
            yield _picture(path, own, archive.read(entry))
        except InvalidError as error:
            yield Rejected(path, str(error))


def _picture(name: str, label: str | None, data: bytes) -> Item:
    try:
        return Picture(name, data, label and labels.clean(label))
    except InvalidError as error:
        return Rejected(name, str(error))


def _take(items: Iterator[Item]) -> tuple[list[Item], bool]:
    """The next batch, and whether more may follow."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += item.size if isinstance(item, Picture) else 0
        if len(batch) == BATCH_PICTURES or size >= BATCH_BYTES:
            return batch, True
    return batch, False

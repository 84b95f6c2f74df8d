"""Receiving a multipart request in bounded memory. `BodyLimits` limits its size."""

import asyncio
import errno
import io
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, ClassVar

import multipart
from starlette.requests import ClientDisconnect, Request

from fog_service.features import decoding
from fogsieve import limits
from fogsieve.datasets import archives
from fogsieve.errors import FullError, InvalidError, TooLargeError
from fogsieve.service.body_limits import allow_files

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# The most held in memory for one request, and for all; the rest waits in a file without a name.
_MEMORY_BYTES, _ALL_MEMORY_BYTES = 16 * 2**20, 64 * 2**20
_RECOGNISED_BYTES = 2**20  # an image's header may follow much metadata
_NO_PICTURE = "the request holds no picture; send one as the body, or in multipart/form-data"
# XML or JSON. A web page is more likely the refusal that a script got in place of a picture.
_NOTE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:[{\[]|<(?!!doctype html|html|svg)[?!\w])", re.I)
_NOTE_BYTES = 256  # in which one is recognised
_USAGE = "send multipart/form-data with the images or archives in the field 'files'"


class OnlyNotesError(InvalidError):
    """The request holds XML or JSON and no picture, as a camera's heartbeat does."""


@dataclass
class File:
    name: str
    declared: bool = True  # sent as `files`, and so owed an answer whatever it holds
    size: int = 0
    chunks: list[bytes] = field(default_factory=list)  # while it is in memory
    start: int | None = None  # once it is in the spool


class Form:
    """The `files` and `label` fields of a request."""

    _all_held: ClassVar[int] = 0  # changed only on the event loop

    def __init__(self, scratch: Path) -> None:
        self.files: list[File] = []
        self.labels: list[str] = []
        self.in_memory = True
        self._held = 0
        self._scratch = scratch

    @cached_property
    def _spool(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._scratch)

    def append(self, chunk: bytes) -> None:
        """Lengthen the last file."""
        file = self.files[-1]
        file.chunks.append(chunk)
        file.size += len(chunk)
        if self.in_memory:
            self._held += len(chunk)
            Form._all_held += len(chunk)
            self.in_memory = self._held <= _MEMORY_BYTES and Form._all_held <= _ALL_MEMORY_BYTES
        if not self.in_memory:
            if file.start is None:
                file.start = self._spool.tell()
            self._spool.writelines(file.chunks)
            self._spool.flush()  # a full disk shows here, not at the first read
            file.chunks.clear()

    def open(self, file: File) -> IO[bytes]:
        if file.start is not None:
            return io.BufferedReader(_Window(self._spool, file.start, file.size))
        file.chunks = [b"".join(file.chunks)]
        return io.BytesIO(file.chunks[0])  # which copies nothing

    def is_picture(self, file: File) -> bool:
        return decoding.is_image(self.open(file).read(_RECOGNISED_BYTES))

    def is_archive(self, file: File) -> bool:
        return archives.is_archive(self.open(file).read(archives.SIGNATURE_BYTES))

    def is_note(self, file: File) -> bool:
        return bool(_NOTE.match(self.open(file).read(_NOTE_BYTES)))

    def close(self) -> None:
        Form._all_held -= self._held
        if not self.in_memory:
            with suppress(OSError):  # closing flushes, which fails again on a full disk
                self._spool.close()


async def fill(form: Form, request: Request, from_camera: bool = False) -> None:
    """With `from_camera`, a picture may also be the bare body, or a part of any name."""
    allow_files(request)
    kind, options = multipart.parse_options_header(request.headers.get("content-type", ""))
    try:
        if kind == "multipart/form-data" or (from_camera and kind.startswith("multipart/")):
            # Latin-1 keeps the bytes of file names, which are not always UTF-8.
            with _Parser(options.get("boundary", ""), header_charset="latin1") as parser:
                await _read(request, form, _Reader(form, parser, from_camera).feed)
        elif from_camera:
            form.files.append(File("file 1", declared=False))
            await _read(request, form, form.append)
        else:
            raise InvalidError(_USAGE)
    except (multipart.MultipartError, ClientDisconnect) as error:
        raise InvalidError(f"the request is malformed or cut short ({error}); {_USAGE}") from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise FullError("the node's disk has no room for this upload; send less") from None
        raise
    if not all(file.declared for file in form.files):
        form.files = await asyncio.to_thread(_without_notes, form)
    if not form.files:
        raise InvalidError(_NO_PICTURE if from_camera else f"the request has no files; {_USAGE}")


async def _read(request: Request, form: Form, take: Callable[[bytes], None]) -> None:
    async for chunk in request.stream():
        if form.in_memory:
            take(chunk)
        else:
            await asyncio.to_thread(take, chunk)


def _without_notes(form: Form) -> list[File]:
    """The files, less the XML, JSON and plain fields that cameras send beside a picture."""
    files = [f for f in form.files if f.declared or form.is_picture(f) or form.is_archive(f)]
    # Beside a note, anything but a short field may be a picture that is damaged.
    others = [file for file in form.files if not form.is_note(file)]
    if not files and others != form.files and all(file.size <= _NOTE_BYTES for file in others):
        raise OnlyNotesError(_NO_PICTURE)
    return files


class _Parser(multipart.PushMultipartParser):  # type: ignore[misc]
    def _create_segment(self, headers: list[tuple[str, str]]) -> multipart.MultipartSegment:
        """The library's way to allow parts that are not form fields, as in multipart/mixed."""
        return multipart.MultipartSegment(headers)


class _Reader:
    """Fills a form from the parser's events."""

    def __init__(self, form: Form, parser: _Parser, from_camera: bool) -> None:
        self.form, self._parser, self._from_camera = form, parser, from_camera
        self._field: str | None = None
        self._label = b""

    def feed(self, chunk: bytes) -> None:
        for event in self._parser.parse(chunk):
            if isinstance(event, multipart.MultipartSegment):
                self._begin(event)
            elif self._field == "files" and event:
                self.form.append(event)
            elif self._field == "label" and event:
                self._label += event
                if len(self._label) > limits.TYPED_LABEL_CHARACTERS:
                    limit = limits.LABEL_CHARACTERS
                    raise InvalidError(f"a label may have at most {limit} characters")
            elif self._field == "label":
                self.form.labels.append(self._label.decode(errors="surrogateescape"))

    def _begin(self, segment: multipart.MultipartSegment) -> None:
        self._field, self._label = segment.name, b""
        files = self.form.files
        if segment.name == "files" or self._from_camera:
            self._field = "files"
            name = (segment.filename or "").encode("latin1", "replace").decode(errors="replace")
            files.append(File(name or f"file {len(files) + 1}", declared=segment.name == "files"))
        elif segment.name != "label":
            raise InvalidError(f"there is no field {segment.name!r}; {_USAGE}, labels in 'label'")
        if max(len(files), len(self.form.labels)) > limits.REQUEST_FILES:
            limit = limits.REQUEST_FILES
            raise TooLargeError(f"a request may have at most {limit:,} files; send them in parts")


class _Window(io.RawIOBase):
    """One file of the spool."""

    def __init__(self, spool: IO[bytes], start: int, size: int) -> None:
        self._spool, self._start, self._size, self._position = spool, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        self._spool.seek(self._start + self._position)
        data = self._spool.read(max(0, min(len(view), self._size - self._position)))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)

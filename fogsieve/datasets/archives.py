"""Reading zip and tar files entry by entry. No name in one ever becomes a path."""

import bz2
import gzip
import io
import lzma
import math
import posixpath
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

from fogsieve import limits
from fogsieve.datasets.files import Files, PastLimitError, is_junk, is_note, parts_of
from fogsieve.errors import InvalidError, TooLargeError

SIGNATURE_BYTES = 262
TOO_LARGE = f"the file is larger than {limits.IMAGE_BYTES // 2**20} MiB"

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_ZIP_ENTRY = b"PK\x01\x02"
_XZ = b"\xfd7zXZ"
_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, _XZ: lzma.open}
_UNREADABLE = {
    b"7z\xbc\xaf\x27\x1c": "7z",
    b"Rar!\x1a\x07": "RAR",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"\x04\x22\x4d\x18": "LZ4",
    b"LZIP": "lzip",
    b"\x1f\x9d": "compress (.Z)",
    b"MSCF": "cabinet",
    b"PK\x07\x08": "split zip",
}
# zipfile lacks some of these, and cannot bound the memory that the others expand into.
_ZIP_METHODS = {9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "xz", 98: "PPMd"}
_UNPACK_IT = "unpack it and give the folder"
# In Shift-JIS, GBK and Big5, the second byte of a character may be that of a backslash.
_HALF_A_CHARACTER = re.compile(r"(?<=[\udc80-\udcff])\\")
_DAMAGE = (
    EOFError,
    NotImplementedError,
    OSError,
    OverflowError,
    RecursionError,
    ValueError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)
_XZ_MEMORY = 128 * 2**20  # twice what `xz -9` needs
_INDEX_BYTES = 256 * limits.ARCHIVE_ENTRIES  # all names and their metadata


@dataclass
class Allowance:
    """What the archives of one request may still hold."""

    entries: int = limits.ARCHIVE_ENTRIES
    size: int = limits.ARCHIVE_BYTES
    index: int = _INDEX_BYTES

    def spend(self, entries: int = 0, size: int = 0, index: int = 0) -> None:
        self.entries -= entries
        self.size -= size
        self.index -= index
        if self.entries < 0 or self.index < 0:
            limit = f"hold at most {limits.ARCHIVE_ENTRIES:,} entries, with names of usual length"
        elif self.size < 0:
            limit = f"expand to at most {limits.ARCHIVE_BYTES // 2**30} GiB"
        else:
            return
        raise TooLargeError(f"a request's archives may {limit}; send them in parts")


@dataclass(slots=True)
class Entry:
    path: str  # bytes that could not be decoded stand as lone surrogates
    place: zipfile.ZipInfo | int  # in a tar file, the offset
    size: int
    fault: str | None = None


def is_archive(start: bytes) -> bool:
    return start.startswith((*_ZIP, *_COMPRESSED, *_UNREADABLE)) or start[257:262] == b"ustar"


class Archive:
    """An archive's files, listed up front so that a limit refuses it before any is used.

    Junk is left out. `encoding` is that of the names which the archive does not mark as UTF-8.
    """

    def __init__(self, file: IO[bytes], allowance: Allowance, encoding: str | None = None) -> None:
        start = file.read(SIGNATURE_BYTES)
        file.seek(0)
        for signature, kind in _UNREADABLE.items():
            if start.startswith(signature):
                raise InvalidError(f"{kind} archives cannot be read; {_UNPACK_IT}")
        self._encoding = encoding
        for signature, decompress in _COMPRESSED.items():
            if start.startswith(signature):
                file = decompress(file)
        self._file = file
        try:
            if start.startswith(_XZ):  # whose header says how much memory unpacking takes
                lzma.LZMADecompressor(memlimit=_XZ_MEMORY).decompress(start, 1)
            listing = self._list_zip if start.startswith(_ZIP) else self._list_tar
            self.entries = [entry for entry in listing(allowance) if not is_junk(entry.path)]
        except _DAMAGE as error:
            raise InvalidError(f"the archive is damaged or truncated ({error})") from None
        if not self.entries:
            raise InvalidError("the archive holds no files")
        if any(_is_too_long(entry.path) for entry in self.entries):
            raise InvalidError(
                f"a path in an archive may have at most {limits.PATH_CHARACTERS:,} characters "
                f"and {limits.NESTING} folders"
            )

    def files(self, name: str, note_bytes: float = math.inf) -> Files:
        """The entries as a data set, of whose labels files `note_bytes` may be read in all."""
        by_path = {
            posixpath.normpath(posixpath.join("/", *parts_of(entry.path))): entry
            for entry in self.entries
            if is_note(entry.path)
        }

        def load(path: str) -> bytes:
            nonlocal note_bytes
            if path not in by_path:
                raise InvalidError("it is not in the archive")
            if by_path[path].size > note_bytes:
                raise PastLimitError("it is too large to read over REST; use `fogsieve learn`")
            note_bytes -= by_path[path].size
            return self.read(by_path[path])

        return Files(name, [entry.path for entry in self.entries], "/", load, archive=name)

    def read_path(self, path: str) -> bytes:
        return self.read(self._by_path[path])

    @cached_property
    def _by_path(self) -> dict[str, Entry]:
        return {entry.path: entry for entry in self.entries}

    def read(self, entry: Entry) -> bytes:
        """An entry's content. Compressed tar files are quick only in the order of `entries`."""
        if entry.size > limits.IMAGE_BYTES or entry.fault:
            raise InvalidError(entry.fault or TOO_LARGE)
        try:
            if isinstance(entry.place, int):
                self._file.seek(entry.place)
                return self._file.read(entry.size)
            with self._zip.open(entry.place) as content:
                return content.read(entry.size)
        except _DAMAGE as error:
            raise InvalidError(f"the archive is damaged here ({error})") from None

    def _list_zip(self, allowance: Allowance) -> Iterator[Entry]:
        file = _Guarded(self._file, allowance)
        self._zip = zipfile.ZipFile(file)
        file.lift()
        for info in self._zip.infolist():
            allowance.spend(entries=1, size=info.file_size)
            if info.flag_bits & 1:
                raise InvalidError(f"the archive has a password; {_UNPACK_IT}")
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                method = _ZIP_METHODS.get(info.compress_type, f"method {info.compress_type}")
                raise InvalidError(
                    f"the zip file is compressed with {method}, and only deflate can be read; "
                    + _UNPACK_IT
                )
            if not (path := _zip_path(info, self._encoding)).endswith(("/", "\\")):
                yield Entry(path, info, info.file_size)

    def _list_tar(self, allowance: Allowance) -> Iterator[Entry]:
        file: Any = _Guarded(self._file, allowance)
        encoding = self._encoding or "utf-8"
        with tarfile.TarFile(fileobj=file, encoding=encoding, errors="surrogateescape") as tar:
            while info := tar.next():
                tar.members.clear()  # type: ignore[attr-defined]  # 1 KB an entry
                if info.size < 0:
                    raise ValueError("negative size")
                allowance.spend(entries=1, size=info.size, index=len(info.name))
                if not info.isdir():
                    plain = info.isreg() and not info.issparse()
                    fault = None if plain else "a link or special file; pack the image itself"
                    yield Entry(_whole_characters(info.name), info.offset_data, info.size, fault)
        # tarfile takes a broken or missing header for the end, and would lose the rest silently.
        if file.last != bytes(tarfile.BLOCKSIZE):
            raise EOFError("no end mark")
        self._file.read(2**20)  # past the padding, where compressed files check their sum


def _is_too_long(path: str) -> bool:
    return len(path) > limits.PATH_CHARACTERS or len(parts_of(path)[:-1]) > limits.NESTING


def _zip_path(info: zipfile.ZipInfo, encoding: str | None) -> str:
    if info.flag_bits & 0x800:
        return info.filename
    name = info.orig_filename.encode("cp437")  # the bytes as stored
    # 7-Zip and WinRAR add the name in UTF-8, in a field that is tied to the old one by its sum.
    field = re.search(
        b"up(..)\x01" + re.escape(struct.pack("<I", zlib.crc32(name))), info.extra, re.S
    )
    if field:
        name = info.extra[field.end() : field.end(1) + int.from_bytes(field[1], "little")]
    # macOS and Linux write UTF-8 without saying so; Windows, a code page that it does not name.
    encoding = "utf-8" if field else encoding or ("utf-8" if info.create_system else "ascii")
    return _whole_characters(name.decode(encoding, "surrogateescape"))


def _whole_characters(path: str) -> str:
    return _HALF_A_CHARACTER.sub("\udcff", path)


def legible(path: str) -> str:
    """An entry's path as it can be shown."""
    return re.sub("[\ud800-\udfff]", "\ufffd", path)


class _Guarded(io.RawIOBase):
    """A file under a listing, which otherwise loads an index of any size that it is told."""

    def __init__(self, file: IO[bytes], allowance: Allowance) -> None:
        self._file = file
        self._allowance: Allowance | None = allowance
        self._most = _INDEX_BYTES + 1
        self.last = b""

    def lift(self) -> None:
        """Stop guarding, once the listing is made."""
        self._allowance, self._most = None, limits.IMAGE_BYTES

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def read(self, size: int = -1) -> bytes:
        if self._allowance and size > _INDEX_BYTES:
            self._allowance.spend(index=size)  # which refuses it unread
        self.last = self._file.read(size if 0 <= size <= self._most else self._most)
        if self._allowance and len(self.last) > tarfile.BLOCKSIZE:
            self._allowance.spend(index=len(self.last))
            Allowance().spend(entries=self.last.count(_ZIP_ENTRY))  # before each becomes an object
        return self.last

import asyncio
import contextlib
import gzip
import resource
import struct
import tarfile
import tracemalloc
import unicodedata
import zipfile
import zlib

import httpx
import numpy as np
import pytest
import zstandard
from starlette.requests import Request

from fog_service.api.receiving import Receiver
from fog_service.pictures import Picture, Rejected
from fog_service.uploads import pictures
from fogsieve import limits
from fogsieve.errors import FullError, InvalidError, TooLargeError
from fogsieve.imaging.reading import describe
from tests.pictures import class_files, picture, tarred, zipped

PETS = class_files(["cat", "dog"], 1)
CAT = PETS["cat/0.jpg"]
MULTIPART = {"content-type": "multipart/form-data; boundary=edge"}


def request_of(chunks, headers=MULTIPART):
    chunks = iter(chunks)

    async def next_chunk():
        body = next(chunks, b"")
        return {"type": "http.request", "body": body, "more_body": bool(body)}

    raw = [(name.encode(), value.encode()) for name, value in headers.items()]
    return Request({"type": "http", "headers": raw}, next_chunk)


@pytest.fixture
def stream(tmp_path):
    def stream(chunks, headers=MULTIPART, labelled=True, keep=lambda item: item, encoding=None):
        async def run():
            async with Receiver(tmp_path).receive(request_of(chunks, headers)) as upload:
                batches = upload.batches(labelled, encoding)
                return [keep(item) async for batch in batches for item in batch]

        try:
            return asyncio.run(run())
        finally:
            assert not list(tmp_path.iterdir())

    return stream


@pytest.fixture
def send(stream):
    """Sends the parts in order: a text is a label, and bytes or (name, bytes) a file."""

    def send(*parts, **options):
        fields = [
            ("label", (None, part))
            if isinstance(part, str)
            else ("files", ("upload", part) if isinstance(part, bytes) else part)
            for part in parts
        ]
        request = httpx.Request("POST", "/", files=fields, headers=MULTIPART)
        return stream([request.read()], **options)

    return send


def labels(items):
    return [item.label if isinstance(item, Picture) else Rejected for item in items]


def framed(chunks, name=b"big"):
    yield b'--edge\r\nContent-Disposition: form-data; name="files"; filename="%s"\r\n\r\n' % name
    yield from chunks
    yield b"\r\n--edge--\r\n"


def tar_header(name, size=0, type=tarfile.REGTYPE):
    entry = tarfile.TarInfo(name)
    entry.size, entry.type = size, type
    return entry.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (["a", CAT, CAT], ["a", "a"]),
        ([CAT, CAT, "a"], ["a", "a"]),
        (["a", CAT, "b", CAT], ["a", "b"]),
        ([CAT, CAT, "a", "b"], ["a", "b"]),
        ([CAT, CAT, "a", " "], ["a", Rejected]),
        ([CAT, CAT, "a", "\0"], ["a", Rejected]),
        ([CAT], [Rejected]),
        (["a", (".DS_Store", b"Bud1")], [Rejected]),
        ([" 猫  007 ", CAT], ["猫 007"]),
        ([zipped(PETS)], ["cat", "dog"]),
        (["", zipped(PETS)], ["cat", "dog"]),
        (["a", zipped(PETS)], ["a", "a"]),
        (["a", CAT, zipped(PETS)], ["a", "cat", "dog"]),
        (["a", CAT, zipped({"photos/1": CAT, "2": CAT})], ["a", "a", "a"]),
        (["a", CAT, zipped({**PETS, "2": CAT})], ["a", "cat", "dog", Rejected]),
        (["a", "", CAT, zipped(PETS)], ["a", "cat", "dog"]),
        ([zipped({"cat/1": CAT})], ["cat"]),
        ([zipped({"1.jpg": CAT})], [Rejected]),
        (["a", (".DS_Store", b"Bud1"), ("x/._1.jpg", b"\0\5"), (".frame.jpg", CAT)], ["a"]),
    ],
)
def test_labels(send, parts, expected):
    assert labels(send(*parts)) == expected


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (["a", "b", CAT, CAT, CAT], "2 labels came with 3 files"),
        (["a" * 129, CAT], "at most 128 characters"),
        (["a" * 100_000, CAT], "at most 128 characters"),
        (["a"], "no files"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(send, parts, message):
    with pytest.raises(InvalidError, match=message):
        send(*parts)


def test_malformed_requests_say_what_to_send(stream):
    whole = b"".join(framed([CAT]))
    for body, headers in [
        (b"{}", {"content-type": "application/json"}),
        (whole, {"content-type": "multipart/form-data"}),
        (whole[:-20], MULTIPART),
        (
            b'--edge\r\nContent-Disposition: form-data; name="labels"\r\n\r\na\r\n' + whole,
            MULTIPART,
        ),
        (whole.replace(b'"files"', b'"file"'), MULTIPART),
    ]:
        with pytest.raises(InvalidError, match="the field 'files'"):
            stream([body], headers)


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_chunking_changes_nothing(stream, step):
    body = b"".join(framed([CAT], "é/猫".encode() + b"\xff"))
    chunks = [body[start : start + step] for start in range(0, len(body), step)]
    (item,) = stream(chunks, labelled=False)
    assert (item.name, item.label, item.data) == ("é/猫\ufffd", None, CAT)


def test_files_that_wait_on_disk_come_back_the_same(send):
    files = [np.random.default_rng(seed).bytes(6 * 2**20 + seed) for seed in range(4)]
    items = send(*files, b"", zipped(PETS), CAT, labelled=False)
    assert [item.data for item in items] == [*files, b"", *PETS.values(), CAT]


def test_predictions_keep_every_file_in_order_and_need_no_classes(send):
    splits = tarred({"train/a/1": CAT, "._1": b"", "test/a/1": CAT})
    items = send(("._2", b""), ("s.tar", splits), ("3", CAT), labelled=False)
    assert [item.name for item in items] == ["._2", "s.tar/train/a/1", "s.tar/test/a/1", "3"]
    assert labels(items) == [None] * 4


@pytest.mark.parametrize("pack", ["zip", "", "gz", "bz2", "xz"])
def test_archives_are_known_by_content_and_cleaned(send, pack):
    files = {f"./pets/{name}": data for name, data in PETS.items()}
    files |= dict.fromkeys(["__MACOSX/pets/._cat", "pets/cat/Thumbs.db", "pets/.old/1.jpg"], CAT)
    items = send(("photo.JPG", zipped(files) if pack == "zip" else tarred(files, pack)))
    assert [(item.label, item.data) for item in items] == [("cat", CAT), ("dog", picture("dog"))]


def test_zips_from_windows_and_macos(send):
    windows = zipped({"x\\café\\1.jpg": CAT, "x\\dog\\1.jpg": CAT, "x\\empty\\": b""})
    name = unicodedata.normalize("NFD", "café").encode()
    macos = zipped({"NNNNNN/1.jpg": CAT, "empty/": b""}).replace(b"NNNNNN", name)
    assert labels(send(windows, macos)) == ["café", "dog", "café"]


def test_names_in_an_unknown_code_page_make_no_class(send):
    gbk = "小猫".encode("gbk")
    entries = [zipfile.ZipInfo(name) for name in ("NNNN/1.jpg", "dog/NNNN.jpg")]
    for entry in entries:
        entry.create_system = 0  # Windows
    legacy = zipped(dict.fromkeys(entries, CAT)).replace(b"NNNN", gbk)
    latin = tarred(dict.fromkeys(["p\udce2te/1", "p\udceate/1"], CAT))
    items = send(legacy, latin)
    assert labels(items) == [Rejected, "dog", Rejected, Rejected]
    assert {"--encoding" in item.reason for item in items if isinstance(item, Rejected)} == {True}
    assert items[-1].name == "upload/p\ufffdte/1"

    entry, name = zipfile.ZipInfo("NNNN/1"), "小猫/1".encode()
    entry.extra = struct.pack("<HHBI", 0x7075, 5 + len(name), 1, zlib.crc32(gbk + b"/1")) + name
    assert labels(send(zipped({entry: CAT}).replace(b"NNNN", gbk))) == ["小猫"]


def legacy_zip(paths, encoding):
    """As Windows packs it: names in a code page that it does not name."""
    stored = [path.encode(encoding) for path in paths]
    entries = [zipfile.ZipInfo(chr(ord("P") + n) * len(name)) for n, name in enumerate(stored)]
    for entry in entries:
        entry.create_system = 0
    data = zipped(dict.fromkeys(entries, CAT), zipfile.ZIP_STORED)
    for entry, name in zip(entries, stored, strict=True):
        data = data.replace(entry.filename.encode(), name)
    return data


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [("cp932", ["表", "ソース"]), ("gbk", ["猫", "狗"]), ("cp850", ["Möwe", "Bär"])],
)
def test_names_in_a_code_page_are_read_once_it_is_named(send, encoding, classes):
    archive = legacy_zip([f"{name}/photo {name}.jpg" for name in classes], encoding)
    assert labels(send(archive, encoding=encoding)) == classes
    assert ["--encoding" in item.reason for item in send(archive)] == [True, True]
    assert labels(send("all", archive)) == ["all", "all"]


@pytest.mark.parametrize("encoding", ["klingon", "base64", "idna", "\0"])
def test_an_unknown_encoding_is_refused(send, encoding):
    with pytest.raises(InvalidError, match="no encoding"):
        send(zipped(PETS), encoding=encoding)


def test_an_export_is_taught_under_its_own_labels(send, monkeypatch):
    export = {"images/1.jpg": CAT, "images/2.jpg": CAT}
    export["labels.csv"] = b"file,label,xmin,ymin,xmax,ymax\n1.jpg,cat\n2.jpg,ear,0,0,9,5"
    whole, crop = send(tarred(export, "gz"))
    assert (whole.label, whole.data) == ("cat", CAT)
    assert (crop.label, describe(crop.data)) == ("ear", ("PNG", (9, 5)))
    monkeypatch.setattr(pictures, "LABELS_BYTES", 10)
    assert ["too large" in item.reason for item in send(zipped(export))] == [True]


def test_entries_choose_no_path_and_links_are_not_followed(send, tmp_path):
    link = tarfile.TarInfo("cat/link.jpg")
    link.type, link.linkname = tarfile.SYMTYPE, __file__
    files = {"cat/1": CAT, f"../../..{tmp_path}/escaped": CAT}
    assert labels(send(link.tobuf() + tarred(files))) == [Rejected, "cat", Rejected]
    assert len(send(zipped({f"{tmp_path}/escaped": CAT}))) == 1


def encrypted():
    data = bytearray(zipped({"cat/1": CAT}))
    data[data.rindex(b"PK\1\2") + 8] |= 1
    return bytes(data)


@pytest.mark.parametrize(
    ("archive", "reason"),
    [
        (zipped({"train/cat/1": CAT, "test/cat/1": CAT}), "ambiguous"),
        (zipped({}), "no files"),
        (zipped(PETS)[:-30], "truncated"),
        (tarred(PETS)[:1000], "truncated"),
        (tarred({"cat/1": b"x", "cat/2": b"x"})[:1100], "truncated"),
        (tarred({"cat/1": b"x", "cat/2": b"x"})[:1024], "truncated"),
        (tarred(PETS, "gz")[:-500], "truncated"),
        (gzip.compress(CAT), "damaged"),
        (zipped({"cat/1": b"before"}, zipfile.ZIP_STORED).replace(b"before", b"after!"), "CRC"),
        (zipped({"images/1": CAT}), "not like classes"),
        (zipped(PETS, zipfile.ZIP_BZIP2), "bzip2, and only deflate"),
        (zipped(PETS, zipfile.ZIP_LZMA), "unpack it and give the folder"),
        (b"7z\xbc\xaf\x27\x1c" + bytes(99), "7z archives cannot be read; unpack it"),
        (b"Rar!\x1a\x07\1\0" + bytes(99), "RAR"),
        (zstandard.compress(tarred(PETS)), "Zstandard"),
        (encrypted(), "password"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_rejected_by_name_and_the_rest_kept(send, archive, reason):
    rejected, *rest = send(("bad", archive), zipped(PETS))
    assert rejected.name.startswith("bad")
    assert reason in rejected.reason
    assert labels(rest) == ["cat", "dog"]


@pytest.mark.parametrize("archive", [zipped(PETS), tarred(PETS), tarred(PETS, "gz")], ids=len)
def test_a_corrupted_archive_never_fails_the_request(send, archive):
    rng = np.random.default_rng(0)
    for _ in range(60):
        data = np.frombuffer(archive, np.uint8).copy()
        data[rng.integers(-150, 150, 3)] = rng.integers(0, 256, 3)
        try:
            assert labels(send(data.tobytes(), zipped(PETS)))[-2:] == ["cat", "dog"]
        except TooLargeError as refusal:
            assert "at most" in str(refusal)


def test_files_are_limited_above_a_thousand(send):
    assert len(send("a", *[b"x"] * 1500)) == 1500
    with pytest.raises(TooLargeError, match="10,000 files"):
        send("a", *[b"x"] * (limits.REQUEST_FILES + 1))


def test_one_file_past_the_limit_is_rejected_alone(send, monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_BYTES", len(CAT))
    large = CAT + b"x"
    assert labels(send("a", large, CAT, zipped({"1": large}))) == [Rejected, "a", Rejected]


def many_zip_entries():
    one = zipped({"a/1": b""})
    start, end = one.index(b"PK\1\2"), one.index(b"PK\5\6")
    index = one[start:end] * (limits.ARCHIVE_ENTRIES + 1)
    return one[:start] + index + one[end : end + 12] + len(index).to_bytes(4, "little") + one[-6:]


@pytest.mark.parametrize(
    ("bomb", "limit"),
    [
        (lambda: gzip.compress(tar_header("a/1", limits.ARCHIVE_BYTES + 1)), "16 GiB"),
        (many_zip_entries, "200,000 entries"),
        (
            lambda: (
                gzip.compress(tar_header("a", 2**33, tarfile.GNUTYPE_LONGNAME))
                + gzip.compress(b"x" * 2**20) * 500
            ),
            "names of usual length",
        ),
    ],
)
def test_bombs_are_refused_in_bounded_memory(stream, bomb, limit):
    chunks = framed([bomb()])
    with pytest.raises(TooLargeError, match=limit), Peak() as peak:
        stream(chunks)
    assert peak.bytes < 64 * 2**20


class Peak:
    def __enter__(self):
        tracemalloc.start()
        return self

    def __exit__(self, *_):
        self.bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()


def test_a_two_gigabyte_archive_streams(stream):
    content = bytes(2**20)
    chunks = (chunk for n in range(2048) for chunk in (tar_header(f"a/{n}", 2**20), content))
    with Peak() as peak:
        sizes = stream(framed([*chunks, bytes(1024)]), keep=lambda item: len(item.data))
    assert sum(sizes) == 2**31
    assert peak.bytes < 96 * 2**20


def test_many_requests_at_once_share_the_memory(tmp_path):
    async def lightness(count):
        async with contextlib.AsyncExitStack() as stack:
            held = [
                Receiver(tmp_path).receive(request_of(framed(bytes(2**18) for _ in range(48))))
                for _ in range(count)
            ]
            return [(await stack.enter_async_context(each)).light for each in held]

    with Peak() as peak:
        asyncio.run(lightness(16))
    assert peak.bytes < 96 * 2**20
    assert asyncio.run(lightness(2)) == [True, True]


def test_a_full_disk_is_said_to_be_full(stream):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20 * 2**20, before[1]))
    try:
        with pytest.raises(FullError, match="no room"):
            stream(framed([bytes(2**20)] * 24))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)

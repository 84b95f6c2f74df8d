"""Whether a video file ends before it should, as one does that is half copied or downloaded.

FFmpeg reads such a file as far as it goes, and says nothing. But most containers state their size.
"""

import io
from collections.abc import Callable
from typing import IO

HEADER_BYTES = 24  # enough for each of the headers below
BLANK_BYTES = 4096
TS_PACKET_BYTES, TS_MARK = 188, 0x47

Size = Callable[[bytes], int]  # of the part that begins with this header, or 0 if it does not say


def lacks_bytes(file: IO[bytes], format: str) -> bool:
    """`format` is FFmpeg's name for the container."""
    length = file.seek(0, io.SEEK_END)
    if format == "mpegts":  # packets of one size, which may be followed by 16 bytes of checksum
        tail = _read(file, length - TS_PACKET_BYTES - 16, 17)
        return TS_MARK not in (tail[0], tail[-1]) and not ends_blank(file)
    if format == "flv":  # each tag is followed by its size
        size = int.from_bytes(_read(file, length - 4, 4))
        return size > 0 and int.from_bytes(_read(file, length - 3 - size, 3)) != size - 11
    size_of, place = _SIZES.get(format.partition(",")[0]), 0
    while size_of and place < length and (size := size_of(_read(file, place, HEADER_BYTES))):
        place += size
    return place > length


def ends_blank(file: IO[bytes]) -> bool:
    """Some programs give a copy its full size first, in zeros, and then fill it in."""
    return not any(_read(file, file.seek(0, io.SEEK_END) - BLANK_BYTES, BLANK_BYTES))


def _read(file: IO[bytes], place: int, size: int) -> bytes:
    file.seek(max(0, place))
    return file.read(size).ljust(size, b"\0")


def _mp4_box(header: bytes) -> int:
    # Phones and recorders append notes of their own, which are no boxes.
    if header[4:8] not in b"ftyp styp moov moof mdat free skip wide uuid sidx meta".split():
        return 0
    size = int.from_bytes(header[:4])
    return int.from_bytes(header[8:16]) if size == 1 else size


def _avi_chunk(header: bytes) -> int:
    size = int.from_bytes(header[4:8], "little")
    return 8 + size if header.startswith(b"RIFF") and 0 < size < 2**32 - 1 else 0


def _matroska_element(header: bytes) -> int:
    if header[:4] not in (b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"):  # the header, the segment
        return 0
    width = 9 - header[4].bit_length()  # of the size, whose first set bit tells this
    unknown = 2 ** (7 * width) - 1  # as a live recording has it
    size = int.from_bytes(header[4 : 4 + width]) & unknown
    return 0 if size == unknown else 4 + width + size


def _asf_object(header: bytes) -> int:
    is_known = header[:4] in (b"\x30\x26\xb2\x75", b"\x36\x26\xb2\x75")  # the header, the data
    return int.from_bytes(header[16:24], "little") if is_known else 0


_SIZES: dict[str, Size] = {
    "mov": _mp4_box,
    "avi": _avi_chunk,
    "matroska": _matroska_element,
    "asf": _asf_object,
}

"""Parcels and head updates cross the link in pieces, so that a broken transfer resumes."""

import hashlib
from collections.abc import Iterator

from fogsieve import limits
from fogsieve.errors import InvalidError, TooLargeError
from fogsieve.v1 import link_pb2 as pb

# One second at 64 kbit/s, for 0.7% of framing.
CHUNK_BYTES = 8 * 1024


def blob_id(blob: bytes | bytearray) -> bytes:
    return hashlib.sha256(blob).digest()[:8]


def chunks(blob: bytes, arrived: pb.Partial, head: bytes = b"") -> Iterator[pb.Chunk]:
    """The blob in pieces, less what the other end says it has."""
    identity = blob_id(blob)
    start = arrived.offset if arrived.id == identity and arrived.offset < len(blob) else 0
    for offset in range(start, len(blob) or 1, CHUNK_BYTES):
        data = blob[offset : offset + CHUNK_BYTES]
        yield pb.Chunk(
            id=identity, size=len(blob), offset=offset, data=data, head=b"" if offset else head
        )


class Assembler:
    """Puts one blob at a time together again."""

    def __init__(self) -> None:
        self.id = self.head = b""
        self.data = bytearray()

    @property
    def partial(self) -> pb.Partial:
        return pb.Partial(id=self.id, offset=len(self.data), head=self.head if self.data else b"")

    def add(self, chunk: pb.Chunk) -> bytes | None:
        """The whole blob, once its last chunk is in."""
        if chunk.size > limits.PARCEL_BYTES:
            raise TooLargeError(f"a parcel may weigh at most {limits.PARCEL_BYTES} bytes")
        if chunk.offset == 0:
            self.id, self.head, self.data = chunk.id, chunk.head, bytearray()
        if (chunk.id, chunk.offset) != (self.id, len(self.data)):
            raise InvalidError("a chunk arrived out of order")
        self.data += chunk.data
        if len(self.data) < chunk.size:
            return None
        blob, self.id, self.data = bytes(self.data), b"", bytearray()
        if blob_id(blob) != chunk.id:
            raise InvalidError("the chunks do not add up to their checksum")
        return blob

"""Numbers to bytes and back. Reading trusts nothing, and fails only with InvalidError."""

import math
from typing import Any

import numpy as np
import zstandard
from numpy.typing import ArrayLike, NDArray

from fogsieve.errors import InvalidError
from fogsieve.numerics.arrays import Flags, Floats, Integers

# Quantised values hold no real repeats, and chance matches cost more than Huffman-coded literals.
_LITERALS = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST,
    min_match=7,
    hash_log=6,
    window_log=17,
    format=zstandard.FORMAT_ZSTD1_MAGICLESS,
    write_content_size=False,
)
_TABLE_VALUES = 30_000  # a Huffman table of their own repays its size on about this many values
_TABLES = 6


class Writer:
    def __init__(self) -> None:
        self.data = bytearray()

    def count(self, value: int) -> None:
        """A non-negative integer, seven bits a byte."""
        while value > 127:
            self.data.append(value & 127 | 128)
            value >>= 7
        self.data.append(value)

    def floats(self, values: Floats | float) -> None:
        self.array(values, "<f4")

    def array(self, values: ArrayLike, kind: str) -> None:
        self.data += np.asarray(values, kind).tobytes()

    def squeezed(self, data: bytes) -> None:
        """Bytes whose length the reader knows, entropy-coded where that is shorter."""
        frame = zstandard.ZstdCompressor(compression_params=_LITERALS).compress(data)
        shorter = len(frame) + 2 < len(data)
        self.count(len(frame) if shorter else 0)
        self.data += frame if shorter else data

    def flags(self, flags: Flags) -> None:
        self.squeezed(np.packbits(flags).tobytes())

    def integers(self, rows: Integers) -> None:
        """(n, d), each below 2**30 in size. Rows of like magnitude share a table."""
        tables = _tables(*rows.shape)
        ranks = np.argsort(np.argsort(np.abs(rows).sum(axis=1)))
        table_of_row = (ranks * tables // max(len(rows), 1)).astype(np.uint8)
        if tables > 1:
            self.squeezed(table_of_row.tobytes())
        for table in range(tables):
            self._alike(rows[table_of_row == table].ravel())

    def _alike(self, values: Integers) -> None:
        """Which are not zero, their signs, then their sizes in a Rice code.

        Eight yes-or-no answers share a byte, so that Huffman coding gets well under a bit a value.
        """
        signed = values[values != 0]
        self.flags(values != 0)
        if not len(signed):
            return
        self.flags(signed < 0)
        sizes = np.abs(signed) - 1
        plain_bits = int(sizes.mean() / 2).bit_length()
        self.count(plain_bits)
        for bit in range(plain_bits):
            self.flags(sizes >> bit & 1 == 1)
        ends = np.cumsum((sizes >> plain_bits) + 1)
        unary = np.zeros(ends[-1], np.bool_)
        unary[ends - 1] = True
        self.count(len(unary))
        self.flags(unary)


class Reader:
    def __init__(self, data: bytes, what: str) -> None:
        self._rest = memoryview(data)
        self._what = what

    def require(self, holds: object, fault: str) -> None:
        if not holds:
            raise InvalidError(f"{self._what} is malformed: {fault}")

    def take(self, size: int) -> memoryview:
        self.require(size <= len(self._rest), "it ends early")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    @property
    def left(self) -> int:
        return len(self._rest)

    def finish(self) -> None:
        self.require(not self.left, "it has bytes left over")

    def array(self, kind: str, *shape: int) -> NDArray[Any]:
        size = np.dtype(kind).itemsize * math.prod(shape)
        return np.frombuffer(self.take(size), kind).reshape(shape)

    def count(self, most: int) -> int:
        value = 0
        for shift in range(0, 64, 7):
            byte = self.take(1)[0]
            value |= (byte & 127) << shift
            if byte < 128:
                break
        self.require(value <= most, "a count is out of range")
        return value

    def floats(self, *shape: int) -> Floats:
        values = self.array("<f4", *shape)
        self.require(np.isfinite(values).all(), "a value is NaN or infinite")
        return values.astype(np.float32)

    def squeezed(self, size: int) -> bytes:
        length = self.count(size)
        if not length:
            return bytes(self.take(size))
        inflater = zstandard.ZstdDecompressor(format=zstandard.FORMAT_ZSTD1_MAGICLESS)
        try:
            data = inflater.stream_reader(bytes(self.take(length))).read(size + 1)
        except zstandard.ZstdError:
            data = b""
        self.require(len(data) == size, "a compressed part is damaged")
        return data

    def flags(self, count: int) -> Flags:
        packed = np.frombuffer(self.squeezed((count + 7) // 8), np.uint8)
        return np.unpackbits(packed, count=count).view(np.bool_)

    def integers(self, count: int, width: int) -> Integers:
        tables = _tables(count, width)
        table_of_row = np.frombuffer(self.squeezed(count) if tables > 1 else bytes(count), np.uint8)
        self.require((table_of_row < tables).all(), "a row has no table")
        rows = np.empty((count, width), np.int32)
        for table in range(tables):
            chosen = table_of_row == table
            rows[chosen] = self._alike(int(chosen.sum()) * width).reshape(-1, width)
        return rows

    def _alike(self, total: int) -> Integers:
        values = np.zeros(total, np.int32)
        present = self.flags(total)
        if count := int(np.count_nonzero(present)):
            negative = self.flags(count)
            plain_bits = self.count(30)
            sizes = np.ones(count, np.int32)
            for bit in range(plain_bits):
                sizes += self.flags(count).astype(np.int32) << bit
            ends = np.flatnonzero(self.flags(self.count(4 * count)))
            self.require(len(ends) == count, "signs and sizes disagree")
            sizes += (np.diff(ends, prepend=-1) - 1).astype(np.int32) << plain_bits
            values[present] = np.where(negative, -sizes, sizes)
        return values


def _tables(count: int, width: int) -> int:
    return min(count, _TABLES, max(1, count * width // _TABLE_VALUES))

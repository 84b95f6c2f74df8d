"""Numbers to bytes and back. Reading trusts nothing, and fails only with InvalidError."""

import math

import numpy as np
import zstandard

from fogsieve.arrays import Flags, Floats, Integers
from fogsieve.errors import InvalidError

# Quantised values hold no real repeats, and chance matches cost more than Huffman-coded literals.
_LITERALS = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST,
    min_match=7,
    hash_log=6,
    window_log=17,
    format=zstandard.FORMAT_ZSTD1_MAGICLESS,
    write_content_size=False,
)
_UNARY = 32  # magnitudes past this are rare, and go on as whole 32-bit words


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
        self.data += np.asarray(values, "<f4").tobytes()

    def squeezed(self, data: bytes) -> None:
        """Bytes whose length the reader knows, entropy-coded where that is shorter."""
        frame = zstandard.ZstdCompressor(compression_params=_LITERALS).compress(data)
        shorter = len(frame) + 2 < len(data)
        self.count(len(frame) if shorter else 0)
        self.data += frame if shorter else data

    def flags(self, flags: Flags) -> None:
        self.squeezed(np.packbits(flags).tobytes())

    def integers(self, values: Integers) -> None:
        """Which are not zero, their signs, then their sizes in unary.

        Eight yes-or-no answers share a byte, so that Huffman coding gets well under a bit a value.
        """
        present = values.ravel() != 0
        signed = values.ravel()[present]
        sizes = np.abs(signed)
        ends = np.cumsum(np.minimum(sizes, _UNARY))
        unary = np.zeros(ends[-1] if len(ends) else 0, np.bool_)
        unary[ends - 1] = True
        self.flags(present)
        self.flags(signed < 0)
        self.count(len(unary))
        self.flags(unary)
        self.squeezed(sizes[sizes >= _UNARY].astype("<i4").tobytes())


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

    def finish(self) -> None:
        self.require(not self._rest, "it has bytes left over")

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
        values = np.frombuffer(self.take(4 * math.prod(shape)), "<f4").reshape(shape)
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

    def integers(self, *shape: int) -> Integers:
        present = self.flags(math.prod(shape))
        count = int(np.count_nonzero(present))
        negative = self.flags(count)
        unary = self.flags(self.count(count * _UNARY))
        self.require(np.count_nonzero(unary) == count, "signs and sizes disagree")
        sizes = np.diff(np.flatnonzero(unary), prepend=-1).astype(np.int32)
        large = sizes >= _UNARY
        sizes[large] = np.frombuffer(self.squeezed(4 * int(large.sum())), "<i4")
        values = np.zeros(len(present), np.int32)
        values[present] = np.where(negative, -sizes, sizes)
        return values.reshape(shape)

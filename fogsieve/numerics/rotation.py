"""A quick random rotation that every machine and release repeats alike.

It makes any backbone's features look Gaussian, so that one step of rounding suits all their values,
and any few of those values keep distances nearly as they were.
"""

import hashlib

import numpy as np

from fogsieve.numerics.arrays import Floats


def rotated(rows: Floats, seed: int) -> Floats:
    """Random signs, then a Hartley transform, of each row of (n, d)."""
    return _hartley(rows * _signs(seed, rows.shape[1]))


def unrotated(rows: Floats, seed: int) -> Floats:
    return _hartley(rows) * _signs(seed, rows.shape[1])


def _signs(seed: int, dimensions: int) -> Floats:
    # From a hash, because NumPy's random streams may change between versions.
    stream = hashlib.shake_128(f"fogsieve {seed}".encode()).digest(dimensions)
    return np.where(np.frombuffer(stream, np.uint8) & 1, np.float32(1), np.float32(-1))


def _hartley(rows: Floats) -> Floats:
    """An orthogonal transform of any length that is its own inverse."""
    spectrum = np.fft.fft(rows, norm="ortho")
    return spectrum.real - spectrum.imag

"""The array types in use, and the arithmetic that node and server must do alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]

TINY = 1e-12


def unit(vectors: Floats) -> Floats:
    """Each row of (n, d) at length 1; a row of zeros stays so."""
    lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors))
    scaled: Floats = vectors / np.maximum(lengths, TINY)[:, None]
    return scaled


def conditioned(vectors: Floats, power: float) -> Floats:
    """Raw features (n, d) as a profile with this power codes and classifies them."""
    if not power:
        return vectors
    sizes = np.abs(vectors)
    sizes **= power
    return unit(np.copysign(sizes, vectors, out=sizes))


def log_softmax(scores: Floats) -> Floats:
    shifted = scores - scores.max(axis=1, keepdims=True)
    logs: Floats = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return logs


def squared_distances(rows: Floats, others: Floats) -> Floats:
    """(n, m), between (n, d) and (m, d)."""
    squares: Floats = rows @ others.T
    squares *= -2
    squares += np.einsum("nd,nd->n", rows, rows)[:, None]
    squares += np.einsum("md,md->m", others, others)
    return squares.clip(0, out=squares)

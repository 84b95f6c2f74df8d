"""How a head turns a map of cells into one vector when it predicts."""

import numpy as np

from fogsieve.numerics.arrays import TINY, Floats


def rank_weights(cells: int, survival: float) -> Floats:
    """The chance that each cell, in ascending order, is the largest to survive dropout."""
    return (survival * (1 - survival) ** np.arange(cells - 1, -1, -1)).astype(np.float32)


def pooled(vectors: Floats, cells: int, pooling: str, survival: float = 1.0) -> Floats:
    """(..., cells × channels) to (..., channels).

    "max" is the expected maximum when each unit survives with the chance `survival`, and
    "stochastic" the expected draw when each is picked in proportion to its size.
    """
    maps = vectors.reshape(*vectors.shape[:-1], cells, vectors.shape[-1] // cells)
    result: Floats
    if pooling == "mean":
        result = maps.mean(axis=-2) if cells > 1 else vectors
    elif pooling == "max":
        result = rank_weights(cells, survival) @ np.sort(np.maximum(maps, 0), axis=-2)
    else:
        maps = np.maximum(maps, 0)
        result = np.square(maps).sum(axis=-2) / np.maximum(maps.sum(axis=-2), TINY)
    return result

"""A few real vectors that stand for many, as axes about their mean (see fogsieve.numerics.axes)."""

from collections.abc import Callable

import numpy as np

from fogsieve.numerics.arrays import Floats
from fogsieve.numerics.axes import to_axes

# (unit vectors (n, d), how many to keep, rng) -> axes (count - 1, d)
Coreset = Callable[[Floats, int, np.random.Generator], Floats]


def _herding(vectors: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Real vectors, each chosen to bring the choice's kernel mean nearest to the class's."""
    kernel = vectors @ vectors.T
    kernel *= 2
    np.exp(kernel, out=kernel)
    wanted, covered = kernel.mean(axis=1), np.zeros(len(vectors))
    chosen: list[int] = []
    while len(chosen) < count:
        chosen.append(int(np.argmax(wanted - covered / (len(chosen) + 1))))
        covered += kernel[chosen[-1]]
        covered[chosen[-1]] = np.inf
    return to_axes(vectors[chosen])


def _random(vectors: Floats, count: int, rng: np.random.Generator) -> Floats:
    return to_axes(vectors[rng.permutation(len(vectors))[:count]])


CORESETS: dict[str, Coreset] = {"herding": _herding, "random": _random}

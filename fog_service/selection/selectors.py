"""SEA and the samplers that the papers compare it with, behind one interface."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fogsieve.numerics.arrays import Floats, Integers, log_softmax

# (log-probabilities (n, outputs) under ANN_fog, the class's output, rng) -> indices to discard
Selector = Callable[[Floats, int, np.random.Generator], Integers]

SCIPY_TESTS = {"wrst": "ranksums", "mt": "median_test", "kwt": "kruskal"}
SIGNIFICANCE = 0.05


def ann_fog(dimensions: int, classes: int, seed: int) -> Callable[[Floats], Floats]:
    """A round's untrained linear layer, initialised as torch does, giving log-probabilities."""
    outputs = max(classes, 2)  # with one output every loss would be 0
    layer = np.random.default_rng(seed).random((dimensions + 1, outputs), np.float32)
    layer -= 0.5
    layer *= 2 * dimensions**-0.5
    return lambda vectors: log_softmax(vectors @ layer[:-1] + layer[-1])


def surplus(losses: Floats) -> int:
    """SEA's ρ: how many losses lie at least σ below their median."""
    below = np.median(losses.astype(np.float64)) - losses
    sigma = np.sqrt(np.mean(below**2))
    return int(np.count_nonzero(below >= sigma)) if sigma else 0


def _nothing(scores: Floats, output: int, rng: np.random.Generator) -> Integers:
    return np.arange(0)


def _at_random(scores: Floats, output: int, rng: np.random.Generator) -> Integers:
    return rng.permutation(len(scores))[: surplus(-scores[:, output])]


def _lowest_losses(scores: Floats, output: int, rng: np.random.Generator) -> Integers:
    return np.argsort(-scores[:, output])[: surplus(-scores[:, output])]


def _most_confident(scores: Floats, output: int, rng: np.random.Generator) -> Integers:
    return np.argsort(-scores.max(axis=1))[: surplus(-scores[:, output])]


def _until_told_apart(test: str, scores: Floats, output: int, rng: np.random.Generator) -> Integers:
    """The fewest lowest losses without which a SciPy test tells the rest from the whole class."""
    from scipy import stats

    order = np.argsort(-scores[:, output])
    losses = -scores[order, output].astype(np.float64)
    # With half the losses tied at the top, the median test has nothing above the median to count.
    for dropped in range(1, len(losses)):
        if np.median(np.concatenate([losses, losses[dropped:]])) == losses[-1]:
            break
        if getattr(stats, test)(losses, losses[dropped:]).pvalue < SIGNIFICANCE:
            return order[:dropped]
    return order[:0]


SELECTORS: dict[str, Selector] = {
    "sea": _at_random,
    "ns": _nothing,
    "rs": _at_random,
    "es": _lowest_losses,
    "lcs": _most_confident,
    **{name: partial(_until_told_apart, test) for name, test in SCIPY_TESTS.items()},
}

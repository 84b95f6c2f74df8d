"""A cloud of vectors as its mean and a few axes, and back again.

Axes (k, d) stand for the covariance axes.T @ axes. With their mean they are worth k + 1 vectors.
"""

import numpy as np

from fogsieve.numerics.arrays import Floats

EXACT = 600  # vectors; past this an exact answer would take a node tens of megabytes
SPARE = 40  # axes sketched beyond those wanted, so that the last wanted ones are found too


def principal_axes(vectors: Floats, count: int, rng: np.random.Generator) -> Floats:
    """The `count` axes that hold most of the covariance of (n, d), longest first."""
    axes = _offsets(vectors)
    del vectors  # the caller's temporary array can go
    if len(axes) > EXACT:
        axes = _sketched(axes, min(*axes.shape, count + SPARE), rng)
    mixtures = np.linalg.eigh(axes @ axes.T).eigenvectors[:, : -count - 1 : -1]
    return np.asarray(np.ascontiguousarray(mixtures.T) @ axes)


def _sketched(offsets: Floats, count: int, rng: np.random.Generator) -> Floats:
    """`count` axes with nearly the leading part of the covariance: a randomised range finder."""
    directions = offsets.T @ rng.standard_normal((len(offsets), count), np.float32)
    directions = np.linalg.qr(offsets.T @ (offsets @ directions)).Q
    along = offsets @ directions
    variances, turns = np.linalg.eigh(along.T @ along)
    return np.asarray((turns * np.sqrt(variances.clip(0))).T @ directions.T)


def to_axes(vectors: Floats) -> Floats:
    """The n - 1 axes from which `to_vectors` gives these very vectors back."""
    return _cosines(len(vectors)) @ vectors / len(vectors)


def to_vectors(mean: Floats, axes: Floats) -> Floats:
    """k + 1 vectors with exactly this mean and covariance."""
    return mean + _cosines(len(axes) + 1).T @ axes


def _offsets(vectors: Floats) -> Floats:
    offsets: Floats = vectors - vectors.mean(axis=0)
    offsets /= len(vectors) ** 0.5
    return offsets


def _cosines(count: int) -> Floats:
    """(count - 1, count): orthogonal rows with mean 0 and mean square 1."""
    angles = np.outer(np.arange(1, count), (np.arange(count) + 0.5) * np.pi / count)
    return np.array(2**0.5 * np.cos(angles, out=angles), np.float32)

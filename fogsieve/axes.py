"""A cloud of vectors as its mean and a few axes, and back again.

Axes (k, d) stand for the covariance axes.T @ axes. With their mean they are worth k + 1 vectors.
"""

import numpy as np

from fogsieve.arrays import Floats


def principal_axes(vectors: Floats, count: int) -> Floats:
    """The `count` axes that hold most of the covariance of (n, d), longest first."""
    offsets = (vectors - vectors.mean(axis=0)) / np.float32(len(vectors) ** 0.5)
    axes: Floats
    if len(offsets) <= offsets.shape[1]:
        mixtures = np.linalg.eigh(offsets @ offsets.T).eigenvectors
        axes = np.ascontiguousarray(mixtures[:, : -count - 1 : -1].T) @ offsets
    else:
        variances, directions = np.linalg.eigh(offsets.T @ offsets)
        axes = (directions * np.sqrt(variances.clip(0)))[:, : -count - 1 : -1].T
    return axes


def sketched_axes(vectors: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Nearly `principal_axes`, in no order, and much faster: a randomised range finder."""
    offsets = (vectors - vectors.mean(axis=0)) / np.float32(len(vectors) ** 0.5)
    probes = rng.standard_normal((len(offsets), count), np.float32)
    axes: Floats = np.linalg.qr(offsets @ (offsets.T @ probes)).Q.T @ offsets
    return axes


def to_axes(vectors: Floats) -> Floats:
    """The n - 1 axes from which `to_vectors` gives these very vectors back."""
    return _cosines(len(vectors)) @ vectors / len(vectors)


def to_vectors(mean: Floats, axes: Floats) -> Floats:
    """k + 1 vectors with exactly this mean and covariance."""
    return mean + _cosines(len(axes) + 1).T @ axes


def _cosines(count: int) -> Floats:
    """(count - 1, count): orthogonal rows with mean 0 and mean square 1."""
    angles = np.outer(np.arange(1, count), (np.arange(count) + 0.5) * np.pi / count)
    return np.cos(angles, out=angles).astype(np.float32) * np.float32(2**0.5)

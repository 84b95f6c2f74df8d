"""Seeded feature vectors that behave like a backbone's: a few strong directions, many weak."""

import numpy as np

from fogsieve.feature_space import FeatureSpace
from fogsieve.profiles import profile
from fogsieve_cli.compare.features import Labelled
from fogsieve_cli.compare.simulation import Trial

DIMENSIONS = 192
SPACE = FeatureSpace("clouds", "0" * 16, DIMENSIONS)
MAPS = FeatureSpace("clouds@2x2", "1" * 16, DIMENSIONS, cells=4)
_SHAPE = np.random.default_rng(0).normal(size=(DIMENSIONS, DIMENSIONS))
_SHAPE *= 0.45 * np.arange(1, DIMENSIONS + 1)[:, None] ** -0.5


def cloud(label, count, seed=0, apart=0.5):
    centre = 0.5 + apart * np.random.default_rng([1, label]).normal(size=DIMENSIONS)
    noise = np.random.default_rng([2, label, seed]).normal(size=(count, DIMENSIONS))
    return (centre + noise @ _SHAPE).astype(np.float32)


def clouds(sizes, seed=0, apart=0.5):
    """`sizes` maps each label to its count; a list counts labels from 0."""
    sizes = sizes if isinstance(sizes, dict) else dict(enumerate(sizes))
    vectors = [cloud(label, count, seed, apart) for label, count in sizes.items()]
    return Labelled(np.concatenate(vectors), np.repeat(list(sizes), list(sizes.values())))


def taught(lesson, name="lean", space=SPACE, **options):
    trial = Trial(profile(name, **options), space)
    trial.send(lesson)
    trial.learn()
    return trial


def accuracy(head, data):
    ids = np.array([known.id for known in head.classes])
    return np.mean(ids[head.predict(data.vectors).probabilities.argmax(axis=1)] == data.labels)


def damaged(data, rng):
    """`data` cut short, extended, or with a few bytes changed, mostly in its header."""
    data = bytearray(data)
    kind = rng.integers(4)
    if kind == 0:
        return bytes(data[: rng.integers(len(data))])
    if kind == 1:
        return bytes(data) + rng.bytes(3)
    for place in rng.integers(len(data) if kind == 2 else min(len(data), 60), size=2):
        data[place] ^= int(rng.integers(1, 256))
    return bytes(data)

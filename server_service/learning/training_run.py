"""One training run, from stored groups to the head that goes out.

The server and `fogsieve compare` both train through `run`.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fogsieve.coding.parcels import Retained
from fogsieve.feature_space import FeatureSpace
from fogsieve.head import Head, HeadClass
from fogsieve.profiles import Profile
from server_service.learning.fit import train
from server_service.learning.publishing import publishable
from server_service.learning.smote import balance


@dataclass(frozen=True)
class Order:
    """What a run is to make."""

    classes: tuple[HeadClass, ...]
    space: FeatureSpace
    version: int
    published: Head | None  # the head that the nodes hold
    afresh: bool = False  # something was undone, so the published weights must not be built on
    force: bool = False  # a head must go out, however little it changes


@dataclass(frozen=True)
class Run:
    trained: Head  # in float32
    head: Head | None  # as it goes out; None if it is not worth its bytes
    balance_seconds: float
    train_seconds: float


def run(
    order: Order, groups: Iterable[Sequence[Retained]], profile: Profile, seed: int, device: str
) -> Run:
    """Balance, train and round. `groups` holds those of each class in turn, oldest first."""
    rng = np.random.default_rng([seed, order.version])
    previous = None if order.afresh else order.published
    started = time.perf_counter()
    data = balance(groups, profile, rng)
    balanced = time.perf_counter()
    trained = train(data, order.classes, order.space, previous, order.version, profile, rng, device)
    head = publishable(trained, order.published, data, profile, order.force)
    return Run(trained, head, balanced - started, time.perf_counter() - balanced)

"""One training run, from stored groups to the head that goes out.

The server and `fogsieve compare` both train through `run`.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fogsieve.coding.parcels import Retained
from fogsieve.feature_space import FeatureSpace
from fogsieve.head import Head, HeadClass
from fogsieve.numerics.arrays import Integers
from fogsieve.numerics.pins import MOST_PINS, giving_way, in_order
from fogsieve.profiles import Profile
from server_service.learning.class_summary import ClassSummary, summarised
from server_service.learning.fit import train
from server_service.learning.publishing import publishable
from server_service.learning.smote import balance
from server_service.learning.threads import one_numpy_thread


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
    order: Order,
    parts: Iterable[Iterable[Retained | ClassSummary]],
    profile: Profile,
    seed: int,
    device: str,
) -> Run:
    """Balance, train and round.

    `parts` holds, for each class in turn, its summary or its groups, oldest first.
    """
    rng = np.random.default_rng([seed, order.version])
    previous = None if order.afresh else order.published
    started = time.perf_counter()
    with one_numpy_thread():
        summaries = [summarised(own, profile) for own in parts]
        data = balance(summaries, profile, rng)
        balanced = time.perf_counter()
        trained, rows = train(
            summaries,
            data,
            order.classes,
            order.space,
            previous,
            order.version,
            profile,
            rng,
            device,
        )
        trained = replace(trained, pins=_pins(order.classes, summaries))
        head = publishable(trained, order.published, rows, profile, order.force)
    return Run(trained, head, balanced - started, time.perf_counter() - balanced)


def _pins(classes: Sequence[HeadClass], summaries: Sequence[ClassSummary]) -> Integers:
    """The head's pins. If there are too many, the classes with the most lose their oldest."""
    counts = [len(summary.pins) for summary in summaries]
    class_ids = np.repeat([known.id for known in classes], counts).astype(np.int32)
    ages = np.concatenate([np.arange(count)[::-1] for count in counts])
    newest = np.argsort(ages, kind="stable")[:MOST_PINS]
    class_ids, pins = class_ids[newest], np.vstack([each.pins for each in summaries])[newest]
    pins, remain = giving_way(pins, class_ids)
    return in_order(np.hstack([class_ids[:, None], pins])[remain])

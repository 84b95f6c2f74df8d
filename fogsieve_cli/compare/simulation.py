"""The services' own stages, chained in one process with no link or database between them."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fog_service.selection.summarise import Offer, sieve
from fogsieve import limits
from fogsieve.coding import head_updates
from fogsieve.coding.parcels import Retained, decode
from fogsieve.feature_space import FeatureSpace
from fogsieve.head import Head, HeadClass
from fogsieve.numerics.arrays import Floats
from fogsieve.profiles import Profile
from fogsieve_cli.compare.features import Features, Labelled
from server_service.learning.balancing import balance
from server_service.learning.fit import train
from server_service.learning.publishing import publishable


@dataclass(frozen=True)
class Round:
    classes: int  # known after it
    samples: int  # vectors sent
    bytes_up: int  # payloads, without the link's framing
    bytes_down: int
    training_seconds: float  # with balancing
    top1: float  # 0 to 1, on the classes known
    top5: float
    forgetting: float  # the mean fall of earlier classes' top-1 from their best


class Trial:
    """One server and its nodes. A class's id is its label."""

    def __init__(self, profile: Profile, space: FeatureSpace, seed: int = 0) -> None:
        self.profile, self.space, self.rng = profile, space, np.random.default_rng(seed)
        self.store: dict[int, list[Retained]] = defaultdict(list)
        self.head: Head | None = None
        self.samples = self.bytes_up = self.bytes_down = 0
        self.training_seconds = 0.0
        self._packed: Counter[tuple[int, int]] = Counter()

    def send(self, lesson: Labelled, node: int = 0) -> None:
        """One round, from a node's vectors to the server's store."""
        labels: list[int] = np.unique(lesson.labels).tolist()
        round_seed = int(self.rng.integers(2**63))
        for parcel in _parcels(lesson, labels):
            offers = []
            for label, vectors in parcel:
                earlier = self._packed[node, label]
                offers.append(Offer(vectors, labels.index(label), earlier, hold_back=not earlier))
                self._packed[node, label] += len(vectors)
            payload, _ = sieve(offers, len(labels), self.profile, round_seed, self.rng)
            self.bytes_up += len(payload)
            groups = decode(payload, [len(o.vectors) for o in offers], self.space.dimensions)
            for (label, _), group in zip(parcel, groups, strict=True):
                self.store[label].append(group)
                self.samples += len(group.vectors)

    def learn(self, force: bool = False) -> Head:
        """Train on the store, and return the head that a node then holds."""
        store = sorted(self.store.items())
        classes = tuple(
            HeadClass(label, str(label), (str(label),), sum(group.images for group in groups))
            for label, groups in store
        )
        version = self.head.version + 1 if self.head else 1
        started = time.perf_counter()
        data = balance((groups for _, groups in store), self.profile, self.rng)
        self.trained = train(
            data, classes, self.space, self.head, version, self.profile, self.rng, "cpu"
        )
        head = publishable(self.trained, self.head, data, self.profile, force)
        self.training_seconds = time.perf_counter() - started
        if head:
            update = head_updates.diff(self.head, head)
            self.bytes_down += len(update)
            self.head = head_updates.patch(self.head, update)
        assert self.head
        return self.head


def lessons(features: Features, rounds: int) -> Iterator[Labelled]:
    """The training images, with the classes shared evenly among the rounds."""
    count = len(features.names)
    for labels in np.array_split(np.arange(count), min(rounds, count)):
        yield features.train[np.isin(features.train.labels, labels)]


def class_incremental(features: Features, trial: Trial, rounds: int) -> list[Round]:
    results = []
    best = np.full(len(features.names), np.nan)
    for lesson in lessons(features, rounds):
        before = trial.samples, trial.bytes_up, trial.bytes_down
        trial.send(lesson)
        head = trial.learn()
        test = features.test[features.test.labels < len(head.classes)]
        chances = head.predict(test.vectors).probabilities
        order = np.argsort(-chances, axis=1, kind="stable")[:, :5] == test.labels[:, None]
        with np.errstate(invalid="ignore"):  # NaN for a class without test images
            hits = np.bincount(test.labels, order[:, 0], len(best))
            recall = hits / np.bincount(test.labels, minlength=len(best))
        falls = (best - recall)[~np.isnan(best)]
        best = np.fmax(best, recall)
        results.append(
            Round(
                classes=len(head.classes),
                samples=trial.samples - before[0],
                bytes_up=trial.bytes_up - before[1],
                bytes_down=trial.bytes_down - before[2],
                training_seconds=trial.training_seconds,
                top1=float(order[:, 0].sum() / max(len(order), 1)),
                top5=float(order.sum() / max(len(order), 1)),
                forgetting=float(falls.mean()) if len(falls) else 0.0,
            )
        )
    return results


def _parcels(lesson: Labelled, labels: list[int]) -> Iterator[list[tuple[int, Floats]]]:
    parcel: list[tuple[int, Floats]] = []
    for label in labels:
        rows = np.flatnonzero(lesson.labels == label)
        for start in range(0, len(rows), limits.GROUP_IMAGES):
            group = lesson.vectors[rows[start : start + limits.GROUP_IMAGES]]
            if len(group) + sum(len(vectors) for _, vectors in parcel) > limits.PARCEL_IMAGES:
                yield parcel
                parcel = []
            parcel.append((label, group))
    yield parcel

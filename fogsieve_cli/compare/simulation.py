"""The services' own stages, chained in one process with no link or database between them."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fog_service.selection.mistakes import NEIGHBOURS, Taught
from fog_service.selection.packing import Group, groups_in_first_parcel, pack
from fogsieve import limits
from fogsieve.coding import head_updates
from fogsieve.coding.directions import Directions
from fogsieve.coding.parcels import Retained, decode
from fogsieve.feature_space import FeatureSpace
from fogsieve.head import Head, HeadClass
from fogsieve.profiles import Profile
from fogsieve_cli.compare.features import Features, Labelled
from server_service.learning import training_run
from server_service.learning.class_summary import ClassSummary, summarised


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
        self.profile, self.space, self.seed = profile, space, seed
        self.store: dict[int, list[Retained]] = defaultdict(list)
        self.summaries: dict[int, ClassSummary] = {}  # as of the last training
        self._changed: set[int] = set()  # classes, since then
        self.head: Head | None = None
        self.samples = self.bytes_up = self.bytes_down = 0
        self.training_seconds = 0.0
        self._packed: set[tuple[int, int]] = set()  # nodes, with the labels that they have sent
        self.directions: dict[int, Directions] = {}  # by node
        self._taught: dict[int, Taught] = {}  # by node
        self._numbers = itertools.count(1)

    def send(self, lesson: Labelled, node: int = 0) -> None:
        """One round, from a node's vectors to the server's store."""
        waiting = list(self._groups(lesson, node))
        number, keys = waiting[0].number, {group.key for group in waiting}
        taught = self._remember(lesson, node)
        while waiting:
            sizes = [len(group.vectors) for group in waiting]
            count = groups_in_first_parcel(sizes, self.space.dimensions)
            parcel, waiting = waiting[:count], waiting[count:]
            known = self.directions.get(node)
            payload = pack(
                parcel, number, keys, self.profile, self.seed, self.head, taught, known
            ).payload
            self.bytes_up += len(payload)
            arrived, directions = decode(payload, sizes[:count], self.space.dimensions, known)
            if directions:
                self.directions[node] = directions
            for group, retained in zip(parcel, arrived, strict=True):
                self.store[int(group.key)].append(retained)
                self._changed.add(int(group.key))
                self.samples += len(retained.vectors)

    def _remember(self, lesson: Labelled, node: int) -> Taught:
        """The node's newest pictures, this lesson's among them."""
        old, new = self._taught.get(node, Taught([], lesson.vectors[:0])), lesson[-NEIGHBOURS:]
        keys = [*old.keys, *map(str, new.labels.tolist())]
        vectors = np.concatenate([old.vectors, new.vectors])
        self._taught[node] = Taught(keys[-NEIGHBOURS:], vectors[-NEIGHBOURS:])
        return self._taught[node]

    def _groups(self, lesson: Labelled, node: int) -> Iterator[Group]:
        for label in np.unique(lesson.labels).tolist():
            rows = np.flatnonzero(lesson.labels == label)
            for start in range(0, len(rows), limits.GROUP_IMAGES):
                vectors = lesson.vectors[rows[start : start + limits.GROUP_IMAGES]]
                is_first = (node, label) not in self._packed
                yield Group(next(self._numbers), str(label), vectors, is_first)
                self._packed.add((node, label))

    def learn(self, force: bool = False) -> Head:
        """Train on the store, and return the head that a node then holds."""
        started = time.perf_counter()
        while self._changed:
            label = self._changed.pop()
            self.summaries[label] = summarised(self.store[label], self.profile)
        summaries = sorted(self.summaries.items())
        classes = tuple(
            HeadClass(label, str(label), (str(label),), summary.images)
            for label, summary in summaries
        )
        version = self.head.version + 1 if self.head else 1
        order = training_run.Order(classes, self.space, version, self.head, force=force)
        run = training_run.run(
            order, ([summary] for _, summary in summaries), self.profile, self.seed, "cpu"
        )
        self.trained = run.trained
        self.training_seconds = time.perf_counter() - started
        if head := run.head:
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

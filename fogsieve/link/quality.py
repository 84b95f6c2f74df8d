"""Accuracy without a test set: what nodes count, and the estimate that is made from it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fogsieve.head import HeadClass
from fogsieve.replies import Quality, Score
from fogsieve.v1 import link_pb2 as pb

# Fewer samples than these leave a standard error of over 15 and 5 points.
ENOUGH_FOR_CLASS = 10
ENOUGH_OVERALL = 100
CONFUSIONS = 20


@dataclass(frozen=True)
class Scores:
    """One node's answers on images that the head had not been trained on."""

    cells: Sequence[Sequence[int]] = field(default_factory=list)  # (true id, guessed id, count)
    optimistic: Sequence[int] = field(default_factory=list)  # classes scored on their own round


def to_proto(scores: Scores) -> pb.Quality:
    truth, guess, count = ([cell[column] for cell in scores.cells] for column in range(3))
    return pb.Quality(truth=truth, guess=guess, count=count, optimistic=scores.optimistic)


def from_proto(message: pb.Quality) -> Scores:
    cells = zip(message.truth, message.guess, message.count, strict=False)
    return Scores([cell for cell in cells if cell[2]], list(message.optimistic))


def assess(classes: Sequence[HeadClass], nodes: Mapping[str, Scores]) -> Quality:
    by_id = {each.id: each for each in classes}
    fleet = _Count(by_id, nodes.values())
    by_node = {name: _Count(by_id, [scores]) for name, scores in nodes.items()}
    return {
        "overall": fleet.overall(),
        "classes": [
            {**fleet.estimate([each.id], ENOUGH_FOR_CLASS), "name": each.name} for each in classes
        ],
        "nodes": [{**count.overall(), "name": name} for name, count in by_node.items()],
        "confusions": [
            {"label": by_id[truth].name, "predicted": by_id[guess].name, "count": count}
            for (truth, guess), count in fleet.wrong.most_common(CONFUSIONS)
        ],
    }


class _Count:
    def __init__(self, classes: Mapping[int, HeadClass], nodes: Iterable[Scores]) -> None:
        self.classes = classes
        self.seen = Counter[int]()
        self.right = Counter[int]()
        self.wrong = Counter[tuple[int, int]]()
        self.optimistic: set[int] = set()
        for scores in nodes:
            self.optimistic.update(scores.optimistic)
            for truth, guess, count in scores.cells:
                if truth in classes and guess in classes:
                    self.seen[truth] += count
                    if truth == guess:
                        self.right[truth] += count
                    else:
                        self.wrong[truth, guess] += count

    def overall(self) -> Score:
        return self.estimate(self.seen, ENOUGH_OVERALL)

    def estimate(self, ids: Iterable[int], enough: int) -> Score:
        """Each class counts by its share of the images taught, not of the samples scored."""
        weights = {each: self.classes[each].images for each in ids if self.seen[each]}
        if not weights:
            return Score(accuracy=None, samples=0, optimistic=False, enough=False)
        right = sum(weight * self.right[each] / self.seen[each] for each, weight in weights.items())
        samples = sum(self.seen[each] for each in weights)
        return Score(
            accuracy=right / sum(weights.values()),
            samples=samples,
            optimistic=not self.optimistic.isdisjoint(weights),
            enough=samples >= enough,
        )

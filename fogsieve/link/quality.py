"""Accuracy without a test set: what nodes count, and the estimate that is made from it."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fogsieve.head import HeadClass
from fogsieve.link.counters import Readings
from fogsieve.replies import NamedScore, Quality, Score, TrafficScore
from fogsieve.v1 import link_pb2 as pb

# Fewer samples than these leave a standard error of over 15 and 5 points.
ENOUGH_FOR_CLASS = 10
ENOUGH_OVERALL = 100
CONFUSIONS = 20
FEWEST_AUDITED = 10  # with fewer, the interval is over 45 points wide, and the estimate says more
Z_90 = 1.645  # standard deviations that hold nine tenths of a normal distribution
# A class needs labels with fewer pictures than this, or if a few samples show it to be this weak.
FEW_PICTURES, FEW_SAMPLES, WEAK = 5, 3, 0.8
# A model calls up to a tenth of its own classes' pictures unknown, but only some of other classes'.
# So if it clearly passes this share, much more of the traffic is new, and is answered wrongly.
MOST_UNKNOWN = 0.1

NO_TRAFFIC = TrafficScore(
    accuracy=None,
    samples=0,
    optimistic=False,
    enough=False,
    kind=None,
    interval=None,
    much_is_new=False,
)


@dataclass(frozen=True)
class Headline:
    """What one node knows of its accuracy on the pictures that it is asked to classify."""

    pictures: int = 0
    estimate: float = 0.0  # their mean confidence
    audited: int = 0  # pictures drawn at random and then labelled,
    right: int = 0  # and those of them that the head had answered rightly
    levelled_off: bool = False
    unknown: int = 0  # of the pictures

    @classmethod
    def of(cls, readings: Readings) -> "Headline":
        return cls(
            readings["traffic.pictures"],
            readings["traffic.estimate"] / 1000,
            readings["audit.pictures"],
            readings["audit.right"],
            bool(readings["audit.levelled_off"]),
            readings["traffic.unknown"],
        )

    def readings(self) -> Readings:
        return Readings(
            {
                "traffic.pictures": self.pictures,
                "traffic.estimate": round(1000 * self.estimate),
                "traffic.unknown": self.unknown,
                "audit.pictures": self.audited,
                "audit.right": self.right,
                "audit.levelled_off": int(self.levelled_off),
            }
        )

    def score(self) -> TrafficScore:
        is_new = much_is_new(self.unknown, self.pictures)
        no_figure = NO_TRAFFIC | {"much_is_new": is_new}
        if self.audited >= FEWEST_AUDITED:
            return no_figure | {
                "accuracy": self.right / self.audited,
                "samples": self.audited,
                "enough": self.audited >= ENOUGH_OVERALL,
                "kind": "audited",
                "interval": wilson_interval(self.right, self.audited),
            }
        if is_new or not self.pictures:
            return no_figure | {"samples": self.pictures}
        # However many pictures there are, only labels can make it enough.
        return no_figure | {"accuracy": self.estimate, "samples": self.pictures, "kind": "estimate"}


def much_is_new(unknown: int, pictures: int) -> bool:
    return pictures > 0 and wilson_interval(unknown, pictures)[0] > MOST_UNKNOWN


def wilson_interval(right: float, trials: float) -> list[float]:
    """Wilson's 90% interval for a share, which holds up near 0 and 1 and with few trials."""
    centre = right + Z_90**2 / 2
    reach = Z_90 * math.sqrt(max(0, right * (trials - right)) / trials + Z_90**2 / 4)
    return [min(1, max(0, edge / (trials + Z_90**2))) for edge in (centre - reach, centre + reach)]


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


def assess(
    classes: Sequence[HeadClass],
    nodes: Mapping[str, Scores],
    readings: Mapping[str, Readings],
    doubted: Collection[str] = (),
) -> Quality:
    """`doubted` names classes that need labels whatever their scores say."""
    by_id = {each.id: each for each in classes}
    fleet = _Count(by_id, nodes.values())
    by_class: list[NamedScore] = [
        {**fleet.estimate([each.id], ENOUGH_FOR_CLASS), "name": each.name} for each in classes
    ]
    headlines = {name: Headline.of(own) for name, own in readings.items()}
    busy = [each for each in headlines.values() if each.pictures or each.levelled_off]
    return {
        "overall": _of_all_sites([each.score() for each in headlines.values()]),
        "levelled_off": bool(busy) and all(each.levelled_off for each in busy),
        "needs_labels": _needing_labels(classes, by_class, doubted),
        "uploads": fleet.overall(),
        "classes": by_class,
        "nodes": [
            {
                **each.score(),
                "name": name,
                "waiting": readings[name]["inbox.waiting"],
                "levelled_off": each.levelled_off,
            }
            for name, each in headlines.items()
        ],
        "confusions": [
            {"label": by_id[truth].name, "predicted": by_id[guess].name, "count": count}
            for (truth, guess), count in fleet.wrong.most_common(CONFUSIONS)
        ],
    }


def _of_all_sites(scores: Sequence[TrafficScore]) -> TrafficScore:
    """Every site with a figure counts alike. It is an estimate while that of any site is."""
    is_new = any(score["much_is_new"] for score in scores)
    no_figure = NO_TRAFFIC | {"much_is_new": is_new, "samples": sum(s["samples"] for s in scores)}
    sites = [score for score in scores if score["kind"]]
    if len(sites) <= 1:
        return sites[0] | {"much_is_new": is_new} if sites else no_figure
    accuracy = sum(site["accuracy"] or 0 for site in sites) / len(sites)
    samples = sum(site["samples"] for site in sites)
    if any(site["kind"] == "estimate" for site in sites):
        return no_figure | {"accuracy": accuracy, "samples": samples, "kind": "estimate"}
    # Kish's effective size of a sample whose sites count alike, however many pictures each has.
    effective = len(sites) ** 2 / sum(1 / site["samples"] for site in sites)
    return no_figure | {
        "accuracy": accuracy,
        "samples": samples,
        "enough": effective >= ENOUGH_OVERALL,
        "kind": "audited",
        "interval": wilson_interval(accuracy * effective, effective),
    }


def _needing_labels(
    classes: Sequence[HeadClass], scores: Sequence[NamedScore], doubted: Collection[str]
) -> list[str]:
    needs = []
    for each, score in zip(classes, scores, strict=True):
        accuracy = (score["accuracy"] or 0) if score["samples"] >= FEW_SAMPLES else WEAK
        if accuracy < WEAK or each.images < FEW_PICTURES or each.name in doubted:
            needs.append((accuracy, each.images, each.name))
    return [name for *_, name in sorted(needs)]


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

"""From a parcel's feature vectors to its payload: select, reduce, encode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from fog_service.selection.coresets import CORESETS
from fog_service.selection.difficulty import care_for
from fog_service.selection.selectors import SCIPY_TESTS, SELECTORS, ann_fog
from fog_service.selection.shapes import Cloud, Effort, described
from fogsieve.coding import parcels
from fogsieve.coding.directions import Directions
from fogsieve.errors import InvalidError
from fogsieve.numerics.arrays import Floats, Integers, conditioned
from fogsieve.numerics.pins import NO_PINS
from fogsieve.profiles import Profile

# One image in this many is held back from a class's first group, up to MOST_HELD_BACK.
IMAGES_A_HELD_BACK, MOST_HELD_BACK = 20, 16
FEW_SHOTS = 10  # under the compact codec, a class's first group is sent whole if it is no larger
HEAD_START = 35  # a group keeps its share of this many images more, so small ones keep more
# In standard errors of a group's mean. A finer step would mostly describe the luck of the draw.
MEAN_STEP, AXIS_STEP = 2.3, 2.7
TIGHT_SPREAD = 0.03  # assumed of a lone image's class, if no other in its parcel shows one
FINEST_STEP = 1e-3  # of a unit vector's root mean square: as fine as 16-bit storage holds


@dataclass(frozen=True, eq=False)
class Offer:
    """One group, before selection."""

    vectors: Floats  # (n, d) raw features, n >= 1
    output: int  # the class's index in its round
    is_first: bool = False  # of its class on this node
    pins: Integers = field(default_factory=lambda: NO_PINS)

    @property
    def is_few_shots(self) -> bool:
        return self.is_first and len(self.vectors) <= FEW_SHOTS


@dataclass(frozen=True, eq=False)
class Outcome:
    selected: int  # survivors of the selector
    retained: int  # vectors sent
    held_back: Integers  # indices of discards that are part of no mean or axis


class Sieved(NamedTuple):
    payload: bytes
    outcomes: list[Outcome]  # of each offer
    directions: Directions | None  # the node's, once this is sent; None if they stay as they were


@dataclass(frozen=True, eq=False)
class _Group:
    """One group, after selection. Its vectors are conditioned."""

    offer: Offer
    vectors: Floats  # of all images but those held back
    survivors: Integers  # indices into `vectors`
    held_back: Integers  # indices into the offer's
    count: int  # the most vectors that may stand for it

    @cached_property
    def mean(self) -> Floats:
        mean: Floats = self.vectors.mean(axis=0)
        return mean

    @cached_property
    def spread(self) -> float:
        return float(self.vectors.var(axis=0).mean())

    def offsets(self) -> Floats:
        offsets = self.vectors[self.survivors]
        offsets -= offsets.mean(axis=0)
        offsets /= parcels.deviation(self.spread)
        return offsets


def require_selector(profile: Profile) -> None:
    if profile.selector in SCIPY_TESTS and find_spec("scipy") is None:
        raise InvalidError(
            f"the selector {profile.selector} needs SciPy, which this node lacks;"
            " install scipy here, or start the server with another selector"
        )


def sieve(
    offers: Sequence[Offer],
    classes: int,
    profile: Profile,
    round_seed: int,
    rng: np.random.Generator,
    known: Directions | None = None,
) -> Sieved:
    """`classes` counts the whole round's, and `known` has the directions that were sent before."""
    require_selector(profile)
    network = ann_fog(offers[0].vectors.shape[1], classes, round_seed)
    groups = [_selected(offer, network(offer.vectors), profile, rng) for offer in offers]
    extended = None
    if profile.codec == "compact":
        payload, axes = _compact(groups, profile, known, rng)
        counts = parcels.vector_counts(axes)
        if isinstance(axes, parcels.SharedBasis) and len(axes.new):
            extended = axes.directions
    else:
        counts = [group.count for group in groups]
        payload = parcels.encode_float32([_sample(group, rng) for group in groups])
    outcomes = [
        Outcome(len(group.survivors), count, group.held_back)
        for group, count in zip(groups, counts, strict=True)
    ]
    return Sieved(payload, outcomes, extended)


def _selected(offer: Offer, scores: Floats, profile: Profile, rng: np.random.Generator) -> _Group:
    images = len(offer.vectors)
    is_few_shots = profile.codec == "compact" and offer.is_few_shots
    discards = SELECTORS[profile.selector](scores, offer.output, rng)
    if is_few_shots:
        discards = discards[:0]
    held_back = discards[: offer.is_first * min(images // IMAGES_A_HELD_BACK, MOST_HELD_BACK)]
    usable = np.delete(np.arange(images), held_back)
    survivors = np.flatnonzero(~np.isin(usable, discards))
    count = images if is_few_shots and profile.keep else _retained(offer, len(survivors), profile)
    vectors = conditioned(offer.vectors[usable], profile.power)
    return _Group(offer, vectors, survivors, held_back, count)


def _sample(group: _Group, rng: np.random.Generator) -> Floats:
    chosen = np.sort(rng.permutation(len(group.survivors))[: group.count])
    return group.vectors[group.survivors[chosen]]


def _compact(
    groups: Sequence[_Group], profile: Profile, known: Directions | None, rng: np.random.Generator
) -> tuple[bytes, list[parcels.Axes] | parcels.SharedBasis]:
    """The payload, and the axes that it holds."""
    classes, vectors = [g.offer.output for g in groups], [g.vectors for g in groups]
    care = care_for(classes, vectors, all(group.offer.is_few_shots for group in groups))
    effort, usual_spread = Effort(profile.keep, care), _usual_spread(groups)
    sketches, coresets = [], []
    for group in groups:
        error = _standard_error(group, usual_spread, effort)
        step = MEAN_STEP * error
        sketches.append(parcels.Sketch(group.mean, group.spread, step, group.offer.pins))
        if profile.coreset in CORESETS:
            rows = CORESETS[profile.coreset](group.vectors[group.survivors], group.count, rng)
            coresets.append(parcels.Axes(rows, AXIS_STEP * error))
    known = known or Directions.none(len(groups[0].mean))
    clouds = [Cloud(g.offsets, len(g.offer.vectors), g.count - 1) for g in groups]
    axes = coresets or described(clouds, known, effort, rng)
    return parcels.encode_compact(sketches, axes, int(rng.integers(2**31))), axes


def _retained(offer: Offer, survivors: int, profile: Profile) -> int:
    extra = HEAD_START if profile.codec == "compact" else 0
    count = min(survivors, max(1, round(profile.keep * (len(offer.vectors) + extra))))
    # Unless all are kept, more vectors than dimensions would tell nothing more.
    return count if count == survivors else min(count, offer.vectors.shape[1] + 1)


def _usual_spread(groups: Sequence[_Group]) -> float:
    """What to assume of a lone image's class: the others' variance, or else a very tight one."""
    sizes = [len(group.vectors) for group in groups]
    spreads = [g.spread * n / (n - 1) for g, n in zip(groups, sizes, strict=True) if n > 1]
    return float(np.mean(spreads)) if spreads else TIGHT_SPREAD / len(groups[0].mean)


def _standard_error(group: _Group, usual_spread: float, effort: Effort) -> float:
    """Of the group's mean, made finer by more effort.

    Steps follow it, so near-identical frames keep their fine detail.
    """
    images, dimensions = group.vectors.shape
    error: float = (group.spread / (images - 1) if images > 1 else usual_spread) ** 0.5
    return max(error / effort.fineness, FINEST_STEP / math.sqrt(dimensions))

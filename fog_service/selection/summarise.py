"""From a parcel's feature vectors to its payload: select, reduce, encode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec

import numpy as np

from fog_service.selection.coresets import CORESETS
from fog_service.selection.selectors import SCIPY_TESTS, SELECTORS, ann_fog
from fog_service.selection.shapes import (
    basis_size,
    care_for_looks,
    lone_basis_size,
    look_count,
    shape_of,
    shared_basis,
)
from fogsieve.coding import parcels
from fogsieve.errors import InvalidError
from fogsieve.numerics.arrays import Floats, Integers, conditioned
from fogsieve.numerics.pins import NO_PINS
from fogsieve.profiles import Profile

# The numbers of vectors and the steps were chosen on validation images of ten sets.
HELD_BACK = 16  # of a class's discards, at most, unless more are witnesses
IMAGES_A_HELD_BACK = 20  # holding back one in ten cost small classes 0.4 points of accuracy
SMALL_CLASS = 10  # images; under the compact codec, a class no larger than this skips the selector
HEAD_START = 35  # a group keeps its share of this many images more, so small ones keep more
# In standard errors of a group's mean. A finer step would mostly describe the luck of the draw.
MEAN_STEP, AXIS_STEP, BASIS_STEP = 2.0, 2.7, 2.95
SMALL_FINENESS = 1.5  # a small class's steps are this many times finer, since it is all there is
TIGHT_SPREAD = 0.03  # assumed of a lone image's class, if no other in its parcel shows one
FINEST_STEP = 1e-3  # of a unit vector's root mean square: as fine as 16-bit storage holds


@dataclass(frozen=True, eq=False)
class Offer:
    """One group, before selection."""

    vectors: Floats  # (n, d) raw features, n >= 1
    output: int  # the class's index in its round
    earlier: int  # images of this class that the node has packed in other groups
    hold_back: bool  # set some discards aside, to be scored by the head that results
    hard: bool = False  # its class is easily confused with others, so its looks may matter
    fleet_classes: int = 1  # that there will be
    witnesses: int = 0  # the most discards that may travel, for the server to test its head on
    pins: Integers = field(default_factory=lambda: NO_PINS)


@dataclass(frozen=True, eq=False)
class Outcome:
    selected: int  # survivors of the selector
    retained: int  # vectors sent
    held_back: Integers  # indices of discards that are part of no mean or axis


@dataclass(frozen=True, eq=False)
class _Group:
    """One group, after selection. Its vectors are conditioned."""

    offer: Offer
    vectors: Floats  # of all images but those held back
    survivors: Integers  # indices into `vectors`
    held_back: Integers  # indices into the offer's
    witnesses: Floats
    count: int  # the most vectors that may stand for it

    @cached_property
    def mean(self) -> Floats:
        mean: Floats = self.vectors.mean(axis=0)
        return mean

    @cached_property
    def spread(self) -> float:
        return float(self.vectors.var(axis=0).mean())

    def offsets(self) -> Floats:
        """Of the survivors from their mean, in the group's deviations. A new array each time."""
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
) -> tuple[bytes, list[Outcome]]:
    """One parcel's payload, and what became of each offer. `classes` counts the whole round's."""
    require_selector(profile)
    network = ann_fog(offers[0].vectors.shape[1], classes, round_seed)
    groups = [_selected(offer, network(offer.vectors), profile, rng) for offer in offers]
    if profile.codec == "compact":
        payload, counts = _compact(groups, profile, rng)
    else:
        counts = [group.count for group in groups]
        payload = parcels.encode_float32([_sample(group, rng) for group in groups])
    return payload, [
        Outcome(len(group.survivors), count, group.held_back)
        for group, count in zip(groups, counts, strict=True)
    ]


def _selected(offer: Offer, scores: Floats, profile: Profile, rng: np.random.Generator) -> _Group:
    compact = profile.codec == "compact"
    discards = SELECTORS[profile.selector](scores, offer.output, rng)
    if compact and _is_small(offer):
        discards = discards[:0]
    witnesses = offer.witnesses if compact and profile.keep else 0
    most = max(min(HELD_BACK, len(offer.vectors) // IMAGES_A_HELD_BACK), witnesses)
    held_back = discards[: most * offer.hold_back]
    vectors = conditioned(offer.vectors, profile.power)
    usable = np.delete(np.arange(len(vectors)), held_back)
    survivors = np.flatnonzero(~np.isin(usable, discards))
    count = _retained(offer, len(survivors), profile)
    witnessed = vectors[held_back[:witnesses]]
    return _Group(offer, vectors[usable], survivors, held_back, witnessed, count)


def _sample(group: _Group, rng: np.random.Generator) -> Floats:
    chosen = np.sort(rng.permutation(len(group.survivors))[: group.count])
    return group.vectors[group.survivors[chosen]]


def _compact(
    groups: Sequence[_Group], profile: Profile, rng: np.random.Generator
) -> tuple[bytes, list[int]]:
    """The payload, and the vectors that each group will have on the server."""
    usual_spread = _usual_spread(groups)
    sketches, coresets = [], []
    for group in groups:
        error = _standard_error(group, usual_spread, profile)
        pins, step = group.offer.pins, MEAN_STEP * error
        sketches.append(parcels.Sketch(group.mean, group.spread, step, group.witnesses, pins))
        if profile.coreset in CORESETS:
            rows = CORESETS[profile.coreset](group.vectors[group.survivors], group.count, rng)
            coresets.append(parcels.Axes(rows, AXIS_STEP * error))
    axes = coresets or _principal(groups, profile, rng)
    payload = parcels.encode_compact(sketches, axes, int(rng.integers(2**31)))
    return payload, parcels.vector_counts(axes)


def _principal(
    groups: Sequence[_Group], profile: Profile, rng: np.random.Generator
) -> parcels.SharedBasis:
    images, rows = [len(group.offer.vectors) for group in groups], [g.count - 1 for g in groups]
    looks = [look_count(len(g.survivors), g.count - 1) if g.offer.hard else 0 for g in groups]
    count, care = _basis_plan(groups, sum(rows), sum(looks), profile)
    count = min(count, len(groups[0].mean), parcels.MOST_BASIS)
    basis = shared_basis((group.offsets() for group in groups), images, count, rng)
    shapes = [shape_of(g.offsets(), looks[n], rows[n], basis, rng) for n, g in enumerate(groups)]
    error = max(sum(images) - len(images), 1) ** -0.5 / _fineness(profile) / (1 + care)
    return parcels.SharedBasis(parcels.Axes(basis, BASIS_STEP * error), shapes, images)


def _basis_plan(
    groups: Sequence[_Group], rows: int, looks: int, profile: Profile
) -> tuple[int, float]:
    """The basis's axes, and the care that it gets: from 0 to 1, for steps twice as fine."""
    offers = [group.offer for group in groups]
    if not all(map(_is_small, offers)):
        classes = offers[0].fleet_classes
        care = care_for_looks(classes) if offers[0].hard else 0
        return basis_size(rows, looks, classes, profile.keep), care
    if len(groups) > 1:  # a few shots of each class are all that it has, and cost little
        return rows, 1
    count = max(lone_basis_size(groups[0].offsets(), rows), int(profile.keep * rows))
    return count, max(2 * count / max(rows, 1) - 1, 0)  # care begins at half its axes


def _is_small(offer: Offer) -> bool:
    return offer.earlier + len(offer.vectors) <= SMALL_CLASS


def _retained(offer: Offer, survivors: int, profile: Profile) -> int:
    compact = profile.codec == "compact"
    if compact and profile.keep and _is_small(offer):
        return survivors
    extra = HEAD_START if compact else 0
    count = min(survivors, max(1, round(profile.keep * (len(offer.vectors) + extra))))
    # Unless all are kept, more vectors than dimensions would tell nothing more.
    return count if count == survivors else min(count, offer.vectors.shape[1] + 1)


def _usual_spread(groups: Sequence[_Group]) -> float:
    """What to assume of a lone image's class: the others' variance, or else a very tight one."""
    sizes = [len(group.vectors) for group in groups]
    spreads = [g.spread * n / (n - 1) for g, n in zip(groups, sizes, strict=True) if n > 1]
    return float(np.mean(spreads)) if spreads else TIGHT_SPREAD / len(groups[0].mean)


def _fineness(profile: Profile) -> float:
    """From 1, which the usual `keep` stays near, to 4 when everything is kept."""
    return 1 + 3 * profile.keep**2


def _standard_error(group: _Group, usual_spread: float, profile: Profile) -> float:
    """Of the group's mean, made finer where more is to be kept.

    Steps follow it, so near-identical frames keep their fine detail.
    """
    images, dimensions = group.vectors.shape
    error: float = (group.spread / (images - 1) if images > 1 else usual_spread) ** 0.5
    is_first_lesson = profile.keep and _is_small(group.offer)
    error /= max(_fineness(profile), SMALL_FINENESS if is_first_lesson else 1)
    return max(error, FINEST_STEP / math.sqrt(dimensions))

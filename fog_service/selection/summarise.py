"""From a parcel's feature vectors to its payload: select, reduce, encode."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from fog_service.selection.coresets import CORESETS
from fog_service.selection.selectors import SCIPY_TESTS, SELECTORS, ann_fog
from fogsieve.coding import parcels
from fogsieve.errors import InvalidError
from fogsieve.numerics.arrays import Floats, Integers, conditioned
from fogsieve.profiles import Profile

HELD_BACK = 16  # of a class's discards, at most; and at most a tenth of its images
SMALL_CLASS = 10  # images; the compact codec sends a class no larger than this whole
HEAD_START = 35  # a group keeps its share of this many images more, so small ones keep more
MEAN_STEP = 2.0  # in standard errors of a group's mean
AXIS_STEP = 2.7  # likewise: a finer step would mostly describe the luck of the draw
FINEST_STEP = 1e-3  # of a unit vector's root mean square: as fine as 16-bit storage holds


@dataclass(frozen=True, eq=False)
class Offer:
    """One group, before selection."""

    vectors: Floats  # (n, d) raw features, n >= 1
    output: int  # the class's index in its round
    earlier: int  # images of this class that the node has packed in other groups
    hold_back: bool  # set some discards aside, to be scored by the head that results


@dataclass(frozen=True, eq=False)
class Outcome:
    selected: int  # survivors of the selector
    retained: int  # vectors sent
    held_back: Integers  # indices of discards that are part of nothing sent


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
    compact = profile.codec == "compact"
    usual_spread = _usual_spread(offers, profile) if compact else 0.0
    exact, sketches, outcomes = [], [], []
    for offer in offers:
        discards = SELECTORS[profile.selector](network(offer.vectors), offer.output, rng)
        if compact and _is_small(offer):
            discards = discards[:0]
        held_back = discards[: min(HELD_BACK, len(offer.vectors) // 10) * offer.hold_back]
        survivors = np.delete(np.arange(len(offer.vectors)), discards)
        count = _retained(offer, len(survivors), profile)
        outcomes.append(Outcome(len(survivors), count, held_back))
        if compact:
            coreset = CORESETS["random" if count == len(survivors) else profile.coreset]
            axes = coreset(conditioned(offer.vectors[survivors], profile.power), count, rng)
            sketches.append(_sketch(offer, held_back, axes, usual_spread, profile))
        else:
            chosen = survivors[np.sort(rng.permutation(len(survivors))[:count])]
            exact.append(conditioned(offer.vectors[chosen], profile.power))
    if compact:
        return parcels.encode_compact(sketches, int(rng.integers(2**31))), outcomes
    return parcels.encode_float32(exact), outcomes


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


def _usual_spread(offers: Sequence[Offer], profile: Profile) -> float:
    """What to assume of a lone image's class: the others' variance, or else a very tight one."""
    samples = [conditioned(o.vectors[:8], profile.power) for o in offers if len(o.vectors) > 1]
    spreads = [sample.var(axis=0, ddof=1).mean() for sample in samples]
    return float(np.mean(spreads)) if spreads else 0.03 / offers[0].vectors.shape[1]


def _sketch(
    offer: Offer, held_back: Integers, axes: Floats, usual_spread: float, profile: Profile
) -> parcels.Sketch:
    """Steps follow the group's own spread, so near-identical frames keep their fine detail."""
    vectors = conditioned(np.delete(offer.vectors, held_back, axis=0), profile.power)
    images, dimensions = vectors.shape
    spread = float(vectors.var(axis=0).mean())
    error = (spread / (images - 1) if images > 1 else usual_spread) ** 0.5
    error /= max(1 + 3 * profile.keep**2, 2 if profile.keep and _is_small(offer) else 1)
    error = max(error, FINEST_STEP * dimensions**-0.5)
    return parcels.Sketch(vectors.mean(axis=0), axes, spread, MEAN_STEP * error, AXIS_STEP * error)

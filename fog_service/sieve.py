"""From a parcel's feature vectors to its payload: select, reduce, encode."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from fog_service.selectors import SCIPY_TESTS, SELECTORS, ann_fog
from fogsieve import codecs
from fogsieve.arrays import Floats, Integers, conditioned
from fogsieve.errors import InvalidError
from fogsieve.profiles import Profile

HELD_BACK = 16  # of a class's discards, at most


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
    groups, outcomes = [], []
    for offer in offers:
        discards = SELECTORS[profile.selector](network(offer.vectors), offer.output, rng)
        groups.append(conditioned(np.delete(offer.vectors, discards, axis=0), profile.power))
        held_back = discards[: HELD_BACK * offer.hold_back]
        outcomes.append(Outcome(len(groups[-1]), len(groups[-1]), held_back))
    return codecs.encode_float32(groups), outcomes

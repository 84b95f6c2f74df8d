"""How a round's groups are shared among parcels, and which seeds each parcel gets.

A node and `fogsieve compare` both pack through these two functions.
"""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from fog_service.selection.summarise import Offer, Outcome, sieve
from fogsieve import limits
from fogsieve.numerics.arrays import Floats
from fogsieve.profiles import Profile

# Wide feature spaces get smaller parcels, so that packing one needs no more memory.
PARCEL_VALUES = limits.PARCEL_IMAGES * 1280


@dataclass(frozen=True, eq=False)
class Group:
    """One class's part of a round."""

    number: int  # counts a node's groups; unlike an id it repeats from run to run, as seeds must
    key: str  # of its class
    vectors: Floats  # (n, d) raw features, n >= 1
    earlier: int  # images of this class in the node's earlier groups


def groups_in_first_parcel(sizes: Sequence[int], dimensions: int) -> int:
    """How many of a round's waiting groups, with these many images each, go together."""
    room = min(limits.PARCEL_IMAGES, PARCEL_VALUES // dimensions)
    return max(1, sum(total <= room for total in itertools.accumulate(sizes)))


def pack(
    groups: Sequence[Group],
    round_number: int,
    round_keys: Collection[str],
    profile: Profile,
    seed: int,
) -> tuple[bytes, list[Outcome]]:
    """One parcel's payload, and what became of each group.

    All parcels of a round share one ANN_fog: `round_number` seeds it, and it has an output for
    each of `round_keys`, the round's classes.
    """
    outputs = {key: output for output, key in enumerate(sorted(round_keys))}
    offers = [
        Offer(group.vectors, outputs[group.key], group.earlier, hold_back=not group.earlier)
        for group in groups
    ]
    round_seed = int(np.random.default_rng([seed, round_number]).integers(2**63))
    rng = np.random.default_rng([seed, groups[0].number, 1])
    return sieve(offers, len(outputs), profile, round_seed, rng)

"""How a round's groups are shared among parcels, and which seeds each parcel gets.

A node and `fogsieve compare` both pack through these two functions.
"""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from fog_service.selection.mistakes import Mistakes, Taught
from fog_service.selection.summarise import Offer, Sieved, sieve
from fogsieve import limits
from fogsieve.coding.directions import Directions
from fogsieve.head import Head
from fogsieve.numerics.arrays import Floats
from fogsieve.numerics.pins import NO_PINS
from fogsieve.profiles import Profile

# Wide feature spaces get smaller parcels, so that packing one needs no more memory.
PARCEL_VALUES = limits.PARCEL_IMAGES * 1320  # the default backbone's width


@dataclass(frozen=True, eq=False)
class Group:
    """One class's part of a round."""

    number: int  # counts a node's groups; unlike an id it repeats from run to run, as seeds must
    key: str  # of its class
    vectors: Floats  # (n, d) raw features, n >= 1
    is_first: bool  # of its class on this node
    pins: bool = True  # False for a class's first lesson; see `Mistakes.pins`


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
    head: Head | None = None,
    taught: Taught | None = None,
    directions: Directions | None = None,
) -> Sieved:
    """One parcel's payload, which builds on the `directions` that the node has sent.

    All parcels of a round share one ANN_fog: `round_number` seeds it, and it has an output for
    each of `round_keys`, the round's classes. Under the compact codec, pictures that `head` gets
    wrong also travel as pins, which keep clear of `taught` and of the parcel's other classes.
    """
    outputs = {key: output for output, key in enumerate(sorted(round_keys))}
    keys, mistakes = {group.key for group in groups}, None
    if head and profile.pins and (head.by_key.keys() & keys or len(head.pins)):
        lessons = [Taught([group.key] * len(group.vectors), group.vectors) for group in groups]
        mistakes = Mistakes(head, [*lessons, taught] if taught else lessons)
    offers = [
        Offer(
            group.vectors,
            outputs[group.key],
            group.is_first,
            mistakes.pins(group.key, group.vectors, not group.pins) if mistakes else NO_PINS,
        )
        for group in groups
    ]
    round_seed = int(np.random.default_rng([seed, round_number]).integers(2**63))
    rng = np.random.default_rng([seed, groups[0].number, 1])
    return sieve(offers, len(outputs), profile, round_seed, rng, directions)

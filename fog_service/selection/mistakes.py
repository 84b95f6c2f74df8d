"""Which of a lesson's pictures the head gets wrong, and how large a pin each may have."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fogsieve.head import Head
from fogsieve.numerics import pins
from fogsieve.numerics.arrays import TINY, Flags, Floats, Integers, squared_distances

NEIGHBOURS = 1000  # taught pictures that a node offers as `Taught`; more would only take longer
NEAREST = 16  # of those, from which the crowding about a picture is judged
# Chosen on validation images: as wide as a copy at JPEG quality 75 of a 32-pixel picture needs.
WIDEST = 0.75  # of the distance to the nearest neighbour
INTRUDERS = 0.05  # pictures of other classes expected in a pin, for each sample like `Taught`


@dataclass(frozen=True, eq=False)
class Taught:
    """Some of a node's labelled pictures, which pins must keep clear of."""

    keys: Sequence[str]  # of their classes
    vectors: Floats  # (n, d) raw features


class Mistakes:
    """Makes the pins of one parcel."""

    def __init__(self, head: Head, taught: Sequence[Taught]) -> None:
        self._head = head
        self._signatures = np.concatenate([head.signatures(some.vectors) for some in taught])
        self._classes = np.array([head.by_key.get(key, -1) for some in taught for key in some.keys])
        self._prototypes = pins.signatures(head.tensors["prototypes"])

    def pins(self, key: str, vectors: Floats) -> Integers:
        """A pin for each picture that needs one. A class that is new to the head has none."""
        if (row := self._head.by_key.get(key)) is None:
            return pins.NO_PINS
        centres = self._head.signatures(vectors[self._need_pins(row, vectors)])
        # Prototypes stand in for what other nodes have taught, and keep a pin within its own class.
        neighbours = np.vstack([self._signatures[self._classes != row], self._prototypes])
        return pins.pins_about(centres, safe_radii(centres, neighbours))

    def _need_pins(self, row: int, vectors: Floats) -> Flags:
        """Those already pinned count too, or a group that is sent again would lose its pins."""
        answer = self._head.predict(vectors)
        wrong: Flags = answer.probabilities.argmax(axis=1) != row
        return wrong | answer.unknown | answer.pinned


def safe_radii(centres: Floats, neighbours: Floats) -> Floats:
    """About each centre, the radius within which few more pictures like `neighbours` would fall.

    Where pictures vary in k ways, the number within a radius r grows as r^k. One lies within the
    nearest's distance r₁, so INTRUDERS lie within r₁ · INTRUDERS^(1/k). Photographs have a large k,
    and get wide pins; a fixed camera's frames may have a small one. From the m nearest distances,
    1/k is about the mean of log(r_m / r_j) over j < m.
    """
    distances = np.sqrt(np.sort(squared_distances(centres, neighbours))[:, :NEAREST] + TINY)
    logs = np.log(distances[:, -1:] / distances).sum(axis=1) / max(distances.shape[1] - 1, 1)
    radii: Floats = distances[:, 0] * np.minimum(INTRUDERS**logs, WIDEST)
    return radii

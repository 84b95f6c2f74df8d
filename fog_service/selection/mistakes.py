"""Which of a lesson's pictures the head gets wrong, and how large a pin each may have."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fogsieve.head import Head
from fogsieve.numerics import pins
from fogsieve.numerics.arrays import TINY, Floats, Integers, squared_distances

NEIGHBOURS = 1000  # taught pictures that a node offers as `Taught`; more would only take longer
NEAREST = 16  # of those, from which the crowding about a picture is judged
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
        self._classes = np.array([self._class_of(key) for some in taught for key in some.keys])
        self._prototypes = pins.signatures(head.tensors["prototypes"])

    def pins(self, key: str, vectors: Floats, first_lesson: bool) -> Integers:
        """A pin for each picture that the head gets wrong, or answers by a pin.

        The latter lets a later lesson overrule an old pin, and a group that is sent again keep its
        own. A class's first lesson has only those, since the head has yet to learn the rest.
        """
        head, own = self._head, self._head.by_key.get(key)
        prediction = head.predict(vectors)
        wanted = prediction.pinned
        if own is not None and not first_lesson:
            wanted = wanted | (prediction.answers != own)
        centres = head.signatures(vectors[wanted])
        is_other = self._classes != self._class_of(key)
        # Prototypes stand in for what other nodes have taught, and keep a pin within its own class.
        radii = safe_radii(centres, np.vstack([self._signatures[is_other], self._prototypes]))
        if len(rivals := head.pin_balls[0][head.pin_owners != own]):
            nearest = np.sqrt(squared_distances(centres, rivals).min(axis=1))
            radii = np.minimum(radii, pins.WIDEST * nearest)
        return pins.pins_about(centres, radii)

    def _class_of(self, key: str) -> str:
        """One key for all the names of a class."""
        index = self._head.by_key.get(key)
        return key if index is None else self._head.classes[index].aliases[0]


def safe_radii(centres: Floats, neighbours: Floats) -> Floats:
    """About each centre, the radius within which few more pictures like `neighbours` would fall.

    Where pictures vary in k ways, the number within a radius r grows as r^k. One lies within the
    nearest's distance r₁, so INTRUDERS lie within r₁ · INTRUDERS^(1/k). Photographs have a large k,
    and get wide pins; a fixed camera's frames may have a small one. From the m nearest distances,
    1/k is about the mean of log(r_m / r_j) over j < m (Hill's estimator).
    No radius passes WIDEST × r₁.
    """
    distances = np.sqrt(np.sort(squared_distances(centres, neighbours))[:, :NEAREST] + TINY)
    logs = np.log(distances[:, -1:] / distances).sum(axis=1) / max(distances.shape[1] - 1, 1)
    radii: Floats = distances[:, 0] * np.minimum(INTRUDERS**logs, pins.WIDEST)
    return radii

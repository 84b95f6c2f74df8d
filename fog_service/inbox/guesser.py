"""The node's present head, applied to pictures wherever they come from."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from fog_service.classifier.answers import Classifier
from fog_service.inbox.guesses import NO_GUESS, Allowed, Guess, guess
from fog_service.node import Node
from fogsieve.numerics.arrays import Floats


class Origin(Protocol):
    @property
    def camera(self) -> str | None: ...
    @property
    def region(self) -> str | None: ...
    @property
    def space(self) -> str: ...


class Guesser:
    def __init__(self, node: Node) -> None:
        self._node = node
        # The classes of a camera's region. Whoever has the cameras replaces it.
        self.allowed_in: Callable[[str, str], Allowed] = lambda camera, region: None

    @property
    def classifier(self) -> Classifier | None:
        return self._node.head.classifier

    def guess(self, origins: Sequence[Origin], vectors: Sequence[Floats]) -> list[Guess]:
        """A vector from another feature space than the head's gets NO_GUESS."""
        guesses, classifier = [NO_GUESS] * len(origins), self.classifier
        space = classifier.head.space.fingerprint if classifier else None
        rows = [row for row, origin in enumerate(origins) if origin.space == space]
        if classifier and rows:
            places = [(origins[row].camera, origins[row].region) for row in rows]
            lists = {(c, r): self.allowed_in(c, r) if c and r else None for c, r in set(places)}
            stacked = np.stack([vectors[row] for row in rows])
            made = guess(classifier.head, stacked, [lists[place] for place in places])
            for row, each in zip(rows, made, strict=True):
                guesses[row] = each
        return guesses

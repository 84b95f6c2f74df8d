"""What a head makes of one region's picture."""

from typing import NamedTuple

import numpy as np

from fogsieve.head import Head
from fogsieve.numerics.arrays import Floats

# A scene on the border between two answers would change state with every speck of noise. So a
# state stands until another class is this many times as likely,
STATE_ODDS = 2
# or novelty has crossed its threshold of 1 by this much.
NOVELTY_MARGIN = 0.1


class Answer(NamedTuple):
    label: str | None = None
    confidence: float | None = None
    unknown: bool = False
    head: int | None = None

    def agrees_with(self, other: "Answer") -> bool:
        return (self.label, self.unknown) == (other.label, other.unknown)


NO_ANSWER = Answer()  # with no head yet, or no picture


def answer(head: Head, vector: Floats, allowed: set[int] | None, state: Answer) -> Answer:
    """The best of the classes with the `allowed` ids, leaning towards `state` at the border."""
    rows = [row for row, each in enumerate(head.classes) if allowed is None or each.id in allowed]
    if not rows:
        return Answer(unknown=True, head=head.version)
    margin = -NOVELTY_MARGIN if state.unknown else NOVELTY_MARGIN if state.label else 0
    among = None if allowed is None else rows
    prediction = head.predict(vector[None], among, strictness=1 / (1 + margin))
    chances = prediction.confidences[0]
    leaning = [STATE_ODDS if each.name == state.label else 1 for each in head.classes]
    best = int(np.argmax(chances * leaning))
    unknown = bool(prediction.unknown[0])
    label = None if unknown else head.classes[best].name
    return Answer(label, round(float(chances[best]), 6), unknown, head.version)

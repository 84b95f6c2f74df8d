"""What a head makes of pictures that have no label yet."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fogsieve.head import Head
from fogsieve.numerics.arrays import TINY, Floats

Allowed = frozenset[int] | None  # the ids of the classes that can appear in a picture; None: all


class Guess(NamedTuple):
    label: str | None = None  # the likeliest class, even for an unknown picture
    confidence: float | None = None
    unknown: bool = False
    lead: float = 0.0  # log(its probability / the runner-up's); 0 where there is no runner-up


NO_GUESS = Guess()  # while there is no head


def guess(head: Head, vectors: Floats, allowed: Sequence[Allowed]) -> list[Guess]:
    """One for each raw vector (n, d), among the classes that are allowed for it."""
    guesses = [NO_GUESS] * len(vectors)
    rows_by_list = defaultdict(list)
    for row, ids in enumerate(allowed):
        rows_by_list[ids].append(row)
    for ids, rows in rows_by_list.items():
        for row, each in zip(rows, _among(head, vectors[rows], ids), strict=True):
            guesses[row] = each
    return guesses


def _among(head: Head, vectors: Floats, ids: Allowed) -> list[Guess]:
    among = [n for n, each in enumerate(head.classes) if ids is None or each.id in ids]
    if not among:
        return [Guess(unknown=True)] * len(vectors)
    prediction = head.predict(vectors, among)
    logs = np.log(np.sort(prediction.probabilities, axis=1)[:, -2:] + TINY)
    leads = logs[:, -1] - logs[:, 0] if len(among) > 1 else np.zeros(len(vectors))
    return list(
        map(
            Guess,
            [head.classes[best].name for best in prediction.probabilities.argmax(axis=1)],
            prediction.confidences.max(axis=1).tolist(),
            prediction.unknown.tolist(),
            leads.tolist(),
        )
    )

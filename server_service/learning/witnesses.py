"""Testing a head on witnesses: labelled images that are part of nothing it was fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fogsieve.head import Head
from fogsieve.numerics.arrays import Floats, Integers
from server_service.learning.class_summary import ClassSummary

MOST = 600  # witnesses; more would take longer, and say little more
WRONG_LABELS = 0.02  # the share taken to be mislabelled, so that no one witness decides
# Before any witness is heard, the logarithm of the temperature is taken to lie this many standard
# deviations below and above the rule's. Witnesses resemble the taught images more than later ones
# will, so they may make a head much humbler, but only a little bolder, unless they are hard enough
# for the head to get several wrong: each adds BOLDER_AN_ERROR. Not so where there are looks,
# which suit witnesses from the same shoot far better than later images. The three were chosen by
# calibration error on the benchmarks' sets, as they are and with their classes merged.
BOLDER, BOLDER_AN_ERROR, HUMBLER = 0.12, 0.015, 0.6
FACTORS = np.exp(np.arange(-8, 17) / 8)  # the multiples of the rule's to try: 0.4 to 7


@dataclass(frozen=True, eq=False)
class Witnesses:
    vectors: Floats  # (n, d), conditioned; n may be 0
    classes: Integers  # (n,), indices


def gathered(classes: Sequence[ClassSummary], rng: np.random.Generator) -> Witnesses:
    places = [(c, n) for c, each in enumerate(classes) for n in range(len(each.witness_offsets))]
    places = [places[n] for n in rng.permutation(len(places))[:MOST]]
    vectors = [classes[c].mean + classes[c].witness_offsets[n] for c, n in places]
    return Witnesses(
        np.array(vectors, np.float32).reshape(-1, len(classes[0].mean)),
        np.array([c for c, _ in places], int),
    )


def measured_temperature(head: Head, witnesses: Witnesses) -> float:
    """The most probable temperature T, given which witnesses the head gets right.

    The prior is centred on the head's present temperature. At T, a witness answered with the
    confidence p is right with the chance p, so the likelihood is Π p over those that are right,
    times Π (1 − p) over the others.
    """
    if not len(witnesses.classes):
        return head.calibration.temperature
    scores, logs = head.scores(witnesses.vectors), np.log(FACTORS)
    errors = np.sum(head.owners[scores.argmax(axis=1)] != witnesses.classes)
    bolder = BOLDER if head.looks else min(BOLDER + BOLDER_AN_ERROR * errors, HUMBLER)
    prior = -0.5 * (logs / np.where(logs < 0, bolder, HUMBLER)) ** 2
    evidence = []
    for factor in FACTORS.tolist():
        chances = head.probabilities(scores, factor * head.calibration.temperature)
        sure = _doubted(chances.max(axis=1), len(head.classes))
        right = chances.argmax(axis=1) == witnesses.classes
        evidence.append(np.log(np.where(right, sure, 1 - sure).clip(1e-6)).sum())
    return head.calibration.temperature * float(FACTORS[np.argmax(prior + evidence)])


def losses(head: Head, witnesses: Witnesses) -> Floats:
    """Each witness's cross-entropy."""
    chances = head.probabilities(head.scores(witnesses.vectors), head.calibration.temperature)
    own = chances[np.arange(len(chances)), witnesses.classes]
    entropies: Floats = -np.log(_doubted(own, len(head.classes)))
    return entropies


def _doubted(chances: Floats, classes: int) -> Floats:
    return (1 - WRONG_LABELS) * chances + WRONG_LABELS / classes

"""How sure a head should be, and when it should say that an image is unknown.

Both start from rules over the geometry of the head's rows, and witnesses then correct the first.
The rules' forms are heuristic. Their constants were fitted on validation images of ten sets, with
1 to 100 classes of 1 to 100 images; docs/benchmarks.md says how well they hold.
"""

from dataclasses import dataclass, replace

import numpy as np

from fogsieve.coding.head_updates import quantised
from fogsieve.head import Calibration, Head
from fogsieve.numerics.arrays import TINY, Floats
from server_service.learning.smote import Balanced
from server_service.learning.witnesses import Witnesses, measured_temperature

# A class mean's calibrated lead, in logits, is SHARPNESS × separation^a × genuine^b, within bounds.
SHARPNESS, SHARPNESS_POWERS = 22, (0.3, 0.5)
SOFTEST, SHARPEST = 4, 20
HOTTEST = 100  # hotter, far-off classes would blur two close but separable ones
LEAST_GENUINE = 0.3

# A known image seldom leads by FALL less than the average one, or lies SLACK spreads past its
# class's reach. Both are (a, b) for a + b / classes: with few classes, images vary more.
FALL, SLACK = (0.44, 0.7), (0.3, 0.6)
LEAD_SHARE = 0.8  # of novelty, with many classes; the rest goes by distance
LEAD_SHRINKS = 1.35  # an unseen image's lead is a class mean's × genuine to this power
# Another day's images may stray by this share of the classes' genuine scatter, however tight the
# taught ones were. Among few rows they may stray FEW_STRAY / rows³ more, up to MOST_STRAY spreads.
STRAY, FEW_STRAY, MOST_STRAY = 0.6, 15, 1.6
LUCK_SHARE = 0.3  # of the means' error, which is added to the slack
LEAST_ALLOWANCE = 0.01

PROTOTYPE_STEP = 1.9  # in standard deviations within a class: a bit or so a dimension
LEAST_PROTOTYPE_SPREAD = 0.02  # tighter classes get no finer prototypes
PRIOR_IMAGES = 4  # the typical spread counts as this many images towards a class's own
LASTING = (0.7, 1.25)  # an old step is kept while it is within these multiples of the wanted one


@dataclass(frozen=True, eq=False)
class _Geometry:
    """The classes as if their vectors had unit length. Spreads are mean squared distances."""

    means: Floats  # (classes, channels)
    spreads: Floats  # of each class's images from its mean
    spread: float  # that of a typical class
    scatter: float  # of the means from their centre
    luck: float  # the part of `scatter` that sampling and coding errors alone would give

    @property
    def genuine(self) -> float:
        """The share of the scatter that is not luck."""
        return float(np.clip(1 - self.luck / max(self.scatter, TINY), LEAST_GENUINE, 1))


def calibrated(
    head: Head, data: Balanced, witnesses: Witnesses, previous: Head | None, coldest: float
) -> Head:
    """`head` with its prototypes, reach and calibration filled in.

    `coldest` is the lowest temperature that its trainer's scores are known to deserve.
    """
    scores = head.scores(data.means)
    lead = max(float(np.mean(scores.diagonal() - scores.mean(axis=1))), TINY)
    geometry = _geometry(data.averaged(head.space.cells))
    deviation = (max(geometry.spread, LEAST_PROTOTYPE_SPREAD) / geometry.means.shape[1]) ** 0.5
    step = lasting(PROTOTYPE_STEP * deviation, previous, "prototypes")
    prototypes = quantised(geometry.means, step)
    reach = _reach(geometry, data, prototypes)
    rule = _novelty_rule(geometry, lead, len(head.classes))
    temperature = float(np.clip(_temperature(geometry, lead), coldest, HOTTEST))
    head = replace(head, calibration=replace(rule, temperature=temperature))
    calibration = replace(rule, temperature=_short(measured_temperature(head, witnesses)))
    tensors = head.tensors | {"prototypes": prototypes, "reach": reach}
    return replace(head, tensors=tensors, calibration=calibration, steps={"prototypes": step})


def _geometry(data: Balanced) -> _Geometry:
    count, channels = data.means.shape
    energies = np.maximum(np.mean(data.means**2, axis=1) + data.spreads, TINY)  # E[x²], by class
    means = data.means / np.sqrt(energies * channels)[:, None].astype(np.float32)
    spread = data.spread / float(energies.mean())
    return _Geometry(
        means=means,
        spreads=data.spreads / energies,
        spread=spread,
        scatter=float(means.var(axis=0, ddof=1).sum()) if count > 1 else 0.0,
        luck=float(np.mean(spread / data.images + data.noises / energies)),
    )


def _reach(geometry: _Geometry, data: Balanced, prototypes: Floats) -> Floats:
    """The expected squared distance of a class's next image from its prototype p.

    reach = s (1 + 1/n) + ‖p − m‖², for a class of n images with the mean m. Its spread s is drawn
    towards the typical one, and s / n is the error of m.
    """
    squares = geometry.spreads * data.images + PRIOR_IMAGES * geometry.spread
    spreads = squares / (data.images + (PRIOR_IMAGES - 1))
    rounding = np.square(prototypes - geometry.means).sum(axis=1)
    reach: Floats = (spreads * (1 + 1 / data.images) + rounding).astype(np.float32)
    return reach


def _temperature(geometry: _Geometry, lead: float) -> float:
    """The divisor of scores that puts a class's mean a set number of logits ahead of the others.

    `lead` is how far a mean's own score lies above its average score, over all C classes; above the
    other classes' it is lead · C / (C − 1). Separation is genuine scatter / spread.
    """
    count = len(geometry.means)
    if count == 1:
        return 1.0
    separation = geometry.genuine * geometry.scatter / geometry.spread
    logits = SHARPNESS * separation ** SHARPNESS_POWERS[0] * geometry.genuine ** SHARPNESS_POWERS[1]
    return lead * count / (count - 1) / float(np.clip(logits, SOFTEST, SHARPEST))


def _novelty_rule(geometry: _Geometry, lead: float, count: int) -> Calibration:
    """novelty = share · (1 − its lead / expected lead) / fall + (1 − share) · excess / allowance.

    `excess` is an image's squared distance from the best class's prototype, less that class's
    reach. Each of the two terms' ratios is 0 for a typical known image, and about 1 for one in
    thirty. A lead above the expected one earns nothing.

    `allowance` is the excess at which distance alone would say so. It is the larger of what a class
    varies by (SLACK) and of how far another day's images may stray (STRAY).
    """
    share = LEAD_SHARE * (1 - 1 / count)  # with few classes, leading the others says little
    fall, slack = (a + b / count for a, b in (FALL, SLACK))
    scatter = geometry.genuine**2 * geometry.scatter
    further = STRAY + FEW_STRAY / len(geometry.means) ** 3
    allowance = max(
        STRAY * scatter,
        min(further * scatter, MOST_STRAY * geometry.spread),
        slack * geometry.spread + LUCK_SHARE * geometry.luck,
        LEAST_ALLOWANCE,
    )
    return Calibration(
        base=_short(share / fall),
        distance=_short((1 - share) / allowance),
        lead=_short(share / fall / (lead * geometry.genuine**LEAD_SHRINKS)),
        least=0.0,
    )


def lasting(step: float, previous: Head | None, name: str) -> float:
    """The previous head's step while it is near enough, so that equal values keep equal codes."""
    old = previous.steps.get(name, 0) if previous else 0
    return old if LASTING[0] < old / step < LASTING[1] else _short(step)


def _short(value: float) -> float:
    return float(f"{value:.3g}")  # these travel as text

"""How sure a head should be, and when it should say that an image is unknown.

Both are rules over the geometry of the head's rows. Their constants were fitted on about fifty
lessons of 1 to 100 classes; docs/benchmarks.md says how well they hold.
"""

from dataclasses import dataclass, replace

import numpy as np

from fogsieve.coding.head_updates import quantised
from fogsieve.head import Calibration, Head
from fogsieve.numerics.arrays import TINY, Floats, Integers
from server_service.learning.smote import Balanced

ALLOWANCE, STRAY = 0.46, 1.3  # see `_allowance`
SHARPNESS, SHARPNESS_POWER, DOUBT = 12.5, 0.3, 1.1  # see `_with_leads`
LEAD_SHRINKS = 1.5  # a typical image's lead is its class mean's × `genuine` to this power
LEAST_GENUINE = 0.3
PROTOTYPE_STEP = 1.9  # in standard deviations within a class: a bit or so a dimension
PRIOR_IMAGES = 4  # the typical spread counts as this many images towards a class's own
LASTING = 1.3  # an old step is kept while it is within this factor of the wanted one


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


def calibrated(head: Head, data: Balanced, previous: Head | None) -> Head:
    """`head` with its prototypes, reach and calibration filled in."""
    scores = head.scores(data.means)
    geometry = _geometry(data.averaged(head.space.cells))
    deviation = (geometry.spread / geometry.means.shape[1]) ** 0.5
    step = lasting(PROTOTYPE_STEP * deviation, previous, "prototypes")
    prototypes = quantised(geometry.means, step)
    reach = _reach(geometry, data, prototypes)
    calibration = Calibration(distance=_short(1 / _allowance(geometry)), least=0.0)
    if len(head.classes) > 1:
        calibration = _with_leads(calibration, scores, head.owners, geometry)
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


def _allowance(geometry: _Geometry) -> float:
    """How far past its class's reach an image may lie, in squares, and still be known.

    It follows the root of all the images' variance. Classes that were taught from look-alike shots
    lie much further apart than they vary, and get more room, for another camera or another day.
    """
    usual = ALLOWANCE * (geometry.spread + geometry.scatter) ** 0.5
    return float(max(usual, STRAY * (geometry.scatter - geometry.spread)))


def _with_leads(
    by_distance: Calibration, scores: Floats, owners: Integers, geometry: _Geometry
) -> Calibration:
    """Add the temperature, and the novelty of a small lead, from the `scores` of the rows' means.

    A mean leads the average row by `lead`, and the nearest row of another class by `margin`. The
    temperature turns a lead halfway between the two into a set number of logits: more where the
    classes lie further apart, in spreads.

    An image that does not lead at all has the novelty DOUBT, and one that leads as a typical image
    does has none. With few classes, leading the others says little, and counts for less.
    """
    rows, classes = len(scores), int(owners.max()) + 1
    lead = max(float(np.mean(scores.diagonal() - scores.mean(axis=1))), TINY)
    rivals = np.where(owners == owners[:, None], -np.inf, scores).max(axis=1)
    margin = float(np.median(np.abs(scores.diagonal() - rivals)))
    logits = SHARPNESS * (geometry.scatter / geometry.spread) ** SHARPNESS_POWER
    halfway = (margin * lead * rows / (rows - 1)) ** 0.5
    doubt = DOUBT * (1 - 1 / classes) ** 2
    return replace(
        by_distance,
        temperature=_short(halfway / logits) if halfway * logits else 1.0,
        base=_short(doubt),
        lead=_short(doubt / (lead * geometry.genuine**LEAD_SHRINKS)),
    )


def lasting(step: float, previous: Head | None, name: str) -> float:
    """The previous head's step while it is near enough, so that equal values keep equal codes."""
    old = previous.steps.get(name, 0) if previous else 0
    return old if 1 / LASTING < old / step < LASTING else _short(step)


def _short(value: float) -> float:
    return float(f"{value:.3g}")  # these travel as text

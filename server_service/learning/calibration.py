"""How sure a head should be, and when it should say that an image is unknown.

The server has no unseen images to calibrate on, so these are rules over the classes' geometry.
Their constants were fitted on validation images; docs/methods.md says how well they hold.
"""

from dataclasses import replace

import numpy as np

from fogsieve.coding.head_updates import quantised
from fogsieve.head import Calibration, Head
from fogsieve.numerics.arrays import TINY, Floats
from server_service.learning.balancing import Balanced

SHARPNESS = (24, 10, 17)  # a class mean's calibrated lead: this × √separation, within these bounds
HOTTEST = 100  # or far-off classes would blur two close ones that are perfectly separable
# One known image in twenty leads by FALL less than the average one, or lies SLACK spreads past its
# class's reach. Both are (a, b) for a + b / classes: with few classes, images vary more.
FALL, SLACK = (0.42, 0.55), (0.2, 0.3)
STRAY = 0.75  # of the classes' scatter: classes that look very tight have been shot too alike
PROTOTYPE_STEP = 1.9  # in standard deviations within a class: a bit or so a dimension


def calibrated(head: Head, data: Balanced, previous: Head | None) -> Head:
    """`head` with its prototypes, reach and calibration filled in."""
    count = len(head.classes)
    scores = head.scores(data.means)
    lead = max(float(np.mean(scores.diagonal() - scores.mean(axis=1))), TINY)

    # From here on, distances are squared and between vectors of unit length.
    data = data.averaged(head.space.cells)
    channels = data.means.shape[1]
    energies = np.maximum(np.mean(data.means**2, axis=1) + data.spreads, TINY)
    means = data.means / np.sqrt(energies * channels)[:, None].astype(np.float32)
    spread = data.spread / float(energies.mean())
    step = lasting(PROTOTYPE_STEP * (max(spread, 0.02) / channels) ** 0.5, previous, "prototypes")
    prototypes = quantised(means, step)
    own = (data.spreads / energies * data.images + 4 * spread) / (data.images + 3)
    reach: Floats = own * (1 + 1 / data.images) + np.square(prototypes - means).sum(axis=1)

    scatter = float(means.var(axis=0, ddof=1).sum()) if count > 1 else 0.0
    luck = float(np.mean(spread / data.images + data.noises / energies))
    genuine = float(np.clip(1 - luck / max(scatter, TINY), 0.3, 1))  # the rest is sampling error
    gain, softest, sharpest = SHARPNESS
    sharpness = np.clip(gain * (genuine * scatter / spread) ** 0.5, softest, sharpest)
    temperature = lead * count / (count - 1) / sharpness if count > 1 else 1.0

    share = 0.8 * (1 - 1 / count)  # with few classes, leading the others says little
    fall, slack = (a + b / count for a, b in (FALL, SLACK))
    calibration = Calibration(
        temperature=_short(np.clip(temperature, 1e-3, HOTTEST)),
        base=_short(share / fall),
        distance=_short((1 - share) / max(STRAY * scatter, slack * spread + luck, 0.01)),
        lead=_short(share / fall / (lead * genuine**1.4)),
    )
    tensors = head.tensors | {"prototypes": prototypes, "reach": reach.astype(np.float32)}
    return replace(head, tensors=tensors, calibration=calibration, steps={"prototypes": step})


def lasting(step: float, previous: Head | None, name: str) -> float:
    """The previous head's step while it is near enough, so that equal values keep equal codes."""
    old = previous.steps.get(name, 0) if previous else 0
    return old if 0.8 < old / step < 1.15 else _short(step)


def _short(value: float) -> float:
    return float(f"{value:.3g}")  # these travel as text

"""Grow the previous head, and train old and new classes together."""

from collections.abc import Sequence

import numpy as np

from fogsieve.feature_space import FeatureSpace
from fogsieve.head import Head, HeadClass, row_names
from fogsieve.numerics.arrays import Floats
from fogsieve.profiles import POOLING, Profile
from server_service.learning import gaussian, witnesses
from server_service.learning.calibration import calibrated
from server_service.learning.class_summary import ClassSummary
from server_service.learning.descent import descend
from server_service.learning.looks import with_looks
from server_service.learning.smote import Balanced

Layers = dict[str, Floats]  # a head's weights and biases

HIDDEN_UNITS = 256
COLDEST_BY_DESCENT = 1e-3  # the temperature of such a head, whose scores may have any scale
# Where there are looks, witnesses choose among these blends and the head without looks.
# The first is the default; it and the rest were chosen on validation images.
PLAIN_SHARES = (0.35, 0.1, 0.7)
QUICK_CLASSES = 50  # with more, looks are not worth the time of a second fit to blend with
LOOKS_HEAT = 1.3  # looks hug the images that they were found in, so such a head is kept humbler
FEWEST_WITNESSES = 10
CLEARLY = 0.5  # standard errors


def train(
    summaries: Sequence[ClassSummary],
    data: Balanced,
    classes: tuple[HeadClass, ...],
    space: FeatureSpace,
    previous: Head | None,
    version: int,
    profile: Profile,
    rng: np.random.Generator,
    device: str,
) -> tuple[Head, Balanced]:
    """A calibrated head in float32, and the data that its rows stand for.

    `summaries`, `data` and `classes` list the classes in the same order.
    """
    pooling = POOLING.get(profile.head, "mean")
    survival = profile.survival if profile.head == "mdws" else 1.0
    tests = witnesses.gathered(summaries, rng)

    def head(layers: Layers, rows: Balanced) -> Head:
        count, channels = len(rows.means), space.dimensions // space.cells
        blanks = {"prototypes": (count, channels), "reach": (count,)}
        tensors = layers | {name: np.zeros(shape, np.float32) for name, shape in blanks.items()}
        return Head(
            version, space, classes, tensors, profile.power, pooling, survival, looks=rows.looks
        )

    is_gaussian = (profile.trainer, profile.head) == ("lean", "linear")
    coldest = gaussian.coldest(data) if is_gaussian else COLDEST_BY_DESCENT

    def finished(layers: Layers, rows: Balanced) -> tuple[Head, Balanced]:
        least = coldest * (LOOKS_HEAT if rows.looks else 1)
        return calibrated(head(layers, rows), rows, tests, previous, least), rows

    if not is_gaussian:
        layers = _untrained(len(classes), space.dimensions // space.cells, profile, rng)
        if previous:
            layers = {k: previous.rows_for(k, row_names(classes), v) for k, v in layers.items()}
        inputs = data.averaged(space.cells) if pooling == "mean" else data
        return finished(descend(head(layers, data), inputs, profile, rng, device), data)

    def fitted(rows: Balanced) -> Layers:
        # Its start is a closed form, so the head never depends on the order of the rounds.
        return gaussian.fit(rows.averaged(space.cells), device)

    is_quick = 1 < len(classes) <= QUICK_CLASSES
    split = with_looks(data, summaries, is_quick and len(tests.classes) >= FEWEST_WITNESSES, rng)
    if split is None:
        return finished(fitted(data), data)
    if not is_quick:
        return finished(fitted(split), split)
    plain, several = fitted(data), fitted(split)
    blends = [finished(_blended(plain, several, split, share), split) for share in PLAIN_SHARES]
    return _best([*blends, finished(plain, data)], tests)


def _blended(plain: Layers, several: Layers, split: Balanced, share: float) -> Layers:
    """Each look's score, with this share of its class's score in the head without looks.

    Clusters often follow the lighting and not the class. Looks alone then do far worse than one
    row a class, and the blend hardly any.
    """
    return {name: (1 - share) * several[name] + share * plain[name][split.owners] for name in plain}


def _best(
    candidates: Sequence[tuple[Head, Balanced]], tests: witnesses.Witnesses
) -> tuple[Head, Balanced]:
    """The first, unless the witnesses' cross-entropy shows another to be clearly better."""
    if len(tests.classes) < FEWEST_WITNESSES:
        return candidates[0]
    losses = np.array([witnesses.losses(head, tests) for head, _ in candidates])
    gains = losses[0] - losses
    errors = gains.std(axis=1) / len(tests.classes) ** 0.5
    return candidates[int(np.argmax(gains.mean(axis=1) - CLEARLY * errors))]


def _untrained(count: int, channels: int, profile: Profile, rng: np.random.Generator) -> Layers:
    tensors = {}
    layers = [("", count, channels)]
    if profile.head == "mlp":
        layers = [("hidden_", HIDDEN_UNITS, channels), ("", count, HIDDEN_UNITS)]
    for prefix, outputs, inputs in layers:
        bound = inputs**-0.5  # as torch initialises a linear layer
        tensors[prefix + "weight"] = rng.uniform(-bound, bound, (outputs, inputs))
        tensors[prefix + "bias"] = rng.uniform(-bound, bound, outputs)
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}

"""Grow the previous head, and train old and new classes together."""

from collections.abc import Sequence

import numpy as np

from fogsieve.feature_space import FeatureSpace
from fogsieve.head import Head, HeadClass, row_names
from fogsieve.numerics.arrays import Floats
from fogsieve.profiles import POOLING, Profile
from server_service.learning import gaussian
from server_service.learning.calibration import calibrated
from server_service.learning.class_summary import ClassSummary
from server_service.learning.descent import descend
from server_service.learning.looks import with_looks
from server_service.learning.smote import Balanced

Layers = dict[str, Floats]  # a head's weights and biases

HIDDEN_UNITS = 256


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

    def head(layers: Layers, rows: Balanced) -> Head:
        count, channels = len(rows.means), space.dimensions // space.cells
        blanks = {"prototypes": (count, channels), "reach": (count,)}
        tensors = layers | {name: np.zeros(shape, np.float32) for name, shape in blanks.items()}
        return Head(
            version, space, classes, tensors, profile.power, pooling, survival, looks=rows.looks
        )

    if (profile.trainer, profile.head) == ("lean", "linear"):
        # Its start is a closed form, so the head never depends on the order of the rounds.
        rows = with_looks(data, summaries, rng)
        layers = gaussian.fit(rows.averaged(space.cells), device)
        return calibrated(head(layers, rows), rows, previous), rows

    layers = _untrained(len(classes), space.dimensions // space.cells, profile, rng)
    if previous:
        layers = {k: previous.rows_for(k, row_names(classes), v) for k, v in layers.items()}
    inputs = data.averaged(space.cells) if pooling == "mean" else data
    layers = descend(head(layers, data), inputs, profile, rng, device)
    return calibrated(head(layers, data), data, previous), data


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

"""Grow the previous head, and train old and new classes together."""

import numpy as np

from fogsieve.feature_space import FeatureSpace
from fogsieve.head import Head, HeadClass
from fogsieve.numerics.arrays import Floats
from fogsieve.profiles import POOLING, Profile
from server_service.learning import gaussian
from server_service.learning.calibration import calibrated
from server_service.learning.descent import descend
from server_service.learning.smote import Balanced

HIDDEN_UNITS = 256


def train(
    data: Balanced,
    classes: tuple[HeadClass, ...],
    space: FeatureSpace,
    previous: Head | None,
    version: int,
    profile: Profile,
    rng: np.random.Generator,
    device: str,
) -> Head:
    """A calibrated head in float32. `data` and `classes` list the classes in the same order."""
    pooling = POOLING.get(profile.head, "mean")
    survival = profile.survival if profile.head == "mdws" else 1.0

    def head(tensors: dict[str, Floats]) -> Head:
        return Head(version, space, classes, tensors, profile.power, pooling, survival)

    tensors = _untrained(len(classes), space.dimensions // space.cells, profile, rng)
    inputs = data.averaged(space.cells) if pooling == "mean" else data
    if (profile.trainer, profile.head) == ("lean", "linear"):
        # Its start is a closed form, so the head never depends on the order of the rounds.
        tensors |= gaussian.fit(inputs, device)
    else:
        if previous:
            tensors = {k: previous.rows_for(k, classes, fill) for k, fill in tensors.items()}
        tensors |= descend(head(tensors), inputs, profile, rng, device)
    return calibrated(head(tensors), data, previous)


def _untrained(
    count: int, channels: int, profile: Profile, rng: np.random.Generator
) -> dict[str, Floats]:
    tensors = {"prototypes": np.zeros((count, channels)), "reach": np.zeros(count)}
    layers = [("", count, channels)]
    if profile.head == "mlp":
        layers = [("hidden_", HIDDEN_UNITS, channels), ("", count, HIDDEN_UNITS)]
    for prefix, outputs, inputs in layers:
        bound = inputs**-0.5  # as torch initialises a linear layer
        tensors[prefix + "weight"] = rng.uniform(-bound, bound, (outputs, inputs))
        tensors[prefix + "bias"] = rng.uniform(-bound, bound, outputs)
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}

"""Which trained heads are worth sending, and in what form."""

from dataclasses import replace

import numpy as np

from fogsieve.coding.head_updates import quantised
from fogsieve.head import Head
from fogsieve.numerics.arrays import Floats
from fogsieve.numerics.pooling import pooled
from fogsieve.profiles import Profile
from server_service.learning.calibration import lasting
from server_service.learning.smote import Balanced

GROWTH = 1.25  # a class that has grown this much since the published head is worth a new one
FIXED_IMAGES = 3  # so is one with this many new images, and most of them, now answered rightly
# In standard deviations of a layer's weights, by classes: more of them have more close calls.
WEIGHT_STEPS = {20: 0.46, 90: 0.28}
THRESHOLDS = 30
TOLERANCE = 0.0025  # of training accuracy


def publishable(
    trained: Head, published: Head | None, data: Balanced, profile: Profile, force: bool
) -> Head | None:
    """The head to send in place of `published`, or None if it is not worth its bytes."""
    if profile.updates == "float32":
        return trained
    if profile.updates != "quantised":
        return juiced(trained, published, data, profile.updates) if published else trained
    if published and not force and not _worth_sending(trained, published, data):
        return None
    return _rounded(trained, published, data)


def juiced(trained: Head, published: Head, data: Balanced, search: str) -> Head:
    """The papers' juicer: only the weights that changed most take their new values.

    "juicer" stops at the first threshold that costs too much; "fitcnn" tries them all.
    """
    vectors, labels = data.samples()
    new = {name: tensor for name, tensor in trained.tensors.items() if name.endswith("weight")}
    old = {name: published.rows_for(name, trained.classes, 0 * new[name]) for name in new}
    moves = {name: np.abs(new[name] - old[name]) for name in new}
    positive = np.concatenate([move[move > 0] for move in moves.values()])
    if not len(positive):
        return trained

    def accuracy(head: Head) -> float:
        return float(np.mean(head.scores(vectors).argmax(axis=1) == labels))

    best, enough = trained, accuracy(trained) - TOLERANCE
    for threshold in np.quantile(positive, np.arange(1, THRESHOLDS + 1) / (THRESHOLDS + 1)):
        mixed = {name: np.where(moves[name] > threshold, new[name], old[name]) for name in new}
        candidate = replace(trained, tensors=trained.tensors | mixed)
        if accuracy(candidate) >= enough:
            best = candidate
        elif search == "juicer":
            break
    return best


def _worth_sending(trained: Head, published: Head, data: Balanced) -> bool:
    def names(head: Head) -> list[object]:
        return [(known.id, known.name, known.aliases) for known in head.classes]

    if names(trained) != names(published):
        return True
    for row, (now, then) in enumerate(zip(trained.classes, published.classes, strict=True)):
        if not then.images <= now.images < GROWTH * then.images:
            return True
        means, images = data.latest[row]
        fresh = np.cumsum(images) - images < now.images - then.images
        if fresh.any():
            right = [head.scores(means[fresh]).argmax(1) == row for head in (published, trained)]
            fixed = images[fresh] @ np.subtract(right[1], right[0], dtype=int)
            if fixed >= max(FIXED_IMAGES, images[fresh].sum() / 2):
                return True
    return False


def _rounded(trained: Head, published: Head | None, data: Balanced) -> Head:
    """Each weight is rounded from the trained one, never from a change, so no error builds up."""
    tensors, steps = dict(trained.tensors), dict(trained.steps)
    typical = pooled(data.means, trained.space.cells, trained.pooling, trained.survival)
    share = float(np.interp(len(trained.classes), list(WEIGHT_STEPS), list(WEIGHT_STEPS.values())))
    for prefix in ("hidden_", ""):
        if (weight := tensors.get(name := prefix + "weight")) is None:
            continue
        unknown = np.full_like(weight, np.nan)
        old = published.rows_for(name, trained.classes, unknown) if published else unknown
        known = ~np.isnan(old[:, 0])
        step = steps[name] = lasting(share * _fineness(weight, prefix), published, name)
        if not prefix and known.any():
            # Adding one vector to every class's weights changes no answer.
            weight = weight + (old - weight)[known].mean(axis=0)
        tensors[name] = quantised(weight, step)
        # The bias undoes the rounding error where it matters most: for a class, at its own mean.
        errors = (weight - tensors[name]) * (typical.mean(axis=0) if prefix else typical)
        tensors[prefix + "bias"] = tensors[prefix + "bias"] + errors.sum(axis=1)
        if prefix:
            typical = np.maximum(typical @ weight.T + trained.tensors["hidden_bias"], 0)
    return replace(trained, tensors=tensors, steps=steps)


def _fineness(weight: Floats, prefix: str) -> float:
    """The size of a typical weight, or less where two classes differ by little."""
    size = float(weight.std())
    if not prefix and len(weight) > 1:
        gram = (weight := weight.astype(float)) @ weight.T
        gaps = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
        closest = gaps[~np.eye(len(gaps), dtype=bool)].min().clip(0) / weight.shape[1]
        size = float(np.clip(2 * closest**0.5, size / 30, size))
    return max(size, 1e-6)

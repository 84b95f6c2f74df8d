"""Which trained heads are worth sending, and in what form."""

from dataclasses import replace

import numpy as np

from fogsieve.coding.head_updates import quantised
from fogsieve.head import Head
from fogsieve.numerics.arrays import Floats
from fogsieve.numerics.pooling import pooled
from fogsieve.profiles import Profile
from server_service.learning.calibration import lasting
from server_service.learning.looks import FEWEST_IMAGES
from server_service.learning.smote import Balanced

GROWTH = 1.25  # a class that has grown this much since the published head is worth a new one
LARGE_LESSON = 0.1  # of all images so far
# How far, in steps, a published weight may lie from the trained one. Plain rounding is 0.5. A small
# lesson moves every row a little, and the looser slack saves most of its bytes.
SLACK, SMALL_LESSON_SLACK = 0.6, 1.1
WEIGHT_STEP = 0.33  # in standard deviations of a layer's weights
FINEST = 30  # steps are up to this many times finer where two classes have nearly equal weights
# The papers' juicer: the quantiles that it tries, and the training accuracy that it may give up.
THRESHOLDS, TOLERANCE = 30, 0.0025


def publishable(
    trained: Head, published: Head | None, data: Balanced, profile: Profile, force: bool
) -> Head | None:
    """The head to send in place of `published`, or None if it is not worth its bytes."""
    if profile.updates == "float32":
        return trained
    if profile.updates != "quantised":
        return juiced(trained, published, data, profile.updates) if published else trained
    if not published or force or _images(trained) >= (1 + LARGE_LESSON) * _images(published):
        return _rounded(trained, published, data, SLACK)
    if _has_news(trained, published):
        return _rounded(trained, published, data, SMALL_LESSON_SLACK)
    if np.array_equal(trained.pins, published.pins):
        return None
    return replace(published, version=trained.version, pins=trained.pins)


def juiced(trained: Head, published: Head, data: Balanced, search: str) -> Head:
    """The papers' juicer: only the weights that changed most take their new values.

    "juicer" stops at the first threshold that costs too much; "fitcnn" tries them all.
    """
    vectors, labels = data.samples()
    new = {name: tensor for name, tensor in trained.tensors.items() if name.endswith("weight")}
    old = {name: published.rows_for(name, trained.rows, 0 * new[name]) for name in new}
    moves = {name: np.abs(new[name] - old[name]) for name in new}
    positive = np.concatenate([move[move > 0] for move in moves.values()])
    if not len(positive):
        return trained

    def accuracy(head: Head) -> float:
        return float(np.mean(head.owners[head.scores(vectors).argmax(axis=1)] == labels))

    best, enough = trained, accuracy(trained) - TOLERANCE
    for threshold in np.quantile(positive, np.arange(1, THRESHOLDS + 1) / (THRESHOLDS + 1)):
        mixed = {name: np.where(moves[name] > threshold, new[name], old[name]) for name in new}
        candidate = replace(trained, tensors=trained.tensors | mixed)
        if accuracy(candidate) >= enough:
            best = candidate
        elif search == "juicer":
            break
    return best


def _images(head: Head) -> int:
    return sum(known.images for known in head.classes)


def _has_news(trained: Head, published: Head) -> bool:
    """Whether any class has changed by more than a few further images of the usual kind."""
    if len(trained.classes) != len(published.classes):
        return True
    for index, (now, then) in enumerate(zip(trained.classes, published.classes, strict=True)):
        is_same = replace(now, images=then.images) == then
        if not is_same or not then.images <= now.images < GROWTH * then.images:
            return True
        # Looks also come and go at the edge of their rule, with no lesson that could hold one.
        has_new_look = trained.looks.count(index) > published.looks.count(index)
        if has_new_look and now.images >= then.images + FEWEST_IMAGES:
            return True
    return False


def _rounded(trained: Head, published: Head | None, data: Balanced, slack: float) -> Head:
    """Whole multiples of a step. A published weight stays while it is within `slack` steps.

    That is the juicer's idea: only what moved most is sent. Each weight is measured against the
    trained one, never against a change, so no error builds up.
    """
    tensors, steps = dict(trained.tensors), dict(trained.steps)
    typical = pooled(data.means, trained.space.cells, trained.pooling, trained.survival)
    for prefix in ("hidden_", ""):
        if (weight := tensors.get(name := prefix + "weight")) is None:
            continue
        unknown = np.full_like(weight, np.nan)
        old = published.rows_for(name, trained.rows, unknown) if published else unknown
        known = ~np.isnan(old[:, 0])
        wanted = WEIGHT_STEP * _fineness(weight, prefix, data)
        step = steps[name] = lasting(wanted, published, name)
        if not prefix and known.any():
            # Adding one vector to every class's weights changes no answer.
            weight = weight + (old - weight)[known].mean(axis=0)
        same_step = published is not None and published.steps.get(name) == step
        stays = same_step & (np.abs(weight - old) <= slack * step)
        tensors[name] = np.where(stays, old, quantised(weight, step))
        # The bias undoes the rounding error where it matters most: for a class, at its own mean.
        errors = (weight - tensors[name]) * (typical.mean(axis=0) if prefix else typical)
        tensors[prefix + "bias"] = tensors[prefix + "bias"] + errors.sum(axis=1)
        if prefix:
            typical = np.maximum(typical @ weight.T + trained.tensors["hidden_bias"], 0)
    return replace(trained, tensors=tensors, steps=steps)


def _fineness(weight: Floats, prefix: str, data: Balanced) -> float:
    """The size of a typical weight, or less where two classes differ by little."""
    size = float(weight.std())
    if not prefix and len(data.real) > 1:
        gram = (weight := weight.astype(float)) @ weight.T
        gaps = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
        closest = gaps[data.owners != data.owners[:, None]].min().clip(0) / weight.shape[1]
        size = float(np.clip(2 * closest**0.5, size / FINEST, size))
    return max(size, 1e-6)

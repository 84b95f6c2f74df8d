"""Which trained heads are worth sending, and in what form.

The steps and slacks were chosen by top-1 against bytes, on the benchmarks' sets. The sizes of a
lesson are set by judgement.
"""

from dataclasses import replace

import numpy as np

from fogsieve.coding.head_updates import diff, quantised
from fogsieve.head import Head
from fogsieve.numerics.arrays import Floats
from fogsieve.numerics.pooling import pooled
from fogsieve.profiles import Profile
from server_service.learning.calibration import lasting
from server_service.learning.looks import FEWEST_IMAGES
from server_service.learning.smote import Balanced

GROWTH = 1.25  # a class that has grown this much since the published head is worth a new one
# What a lesson that adds no class may cost each node: 5 KB with the link's framing, or more if it
# is large. Its pins go out whatever they cost.
SMALL_UPDATE, BYTES_AN_IMAGE = 4400, 80
LARGE_LESSON = 0.1  # of all images so far; one that large goes out in full
# How far, in steps, a published weight may lie from the trained one. Plain rounding is 0.5.
SLACK = 0.6
SLACKS = (0.8, 1.2, 2.0)  # tried in turn for a small lesson
# A new class moves every row a little. For one of SMALL_CLASS images or fewer, a looser slack and a
# step this many times coarser halve the bytes, for half a point of accuracy until a larger lesson.
ONE_CLASS_SLACK, ONE_CLASS_STEP, SMALL_CLASS = 1.2, 1.55, 20
COARSE = 0.5  # vectors an image; only classes that sent no more than this get that step
REACH_SLACK = 0.01  # as a share of the reach
# In standard deviations of a layer's weights, by classes: more of them have more close calls.
# Counts between these two are interpolated.
WEIGHT_STEPS = {20: 0.46, 90: 0.28}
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
    if published and not force and _only_grew(trained, published):
        return _update(trained, published, data)
    is_one_more = published and not force and _adds_one_small_class(trained, published)
    # Classes that send most of their axes are told apart by fine detail, which slack would blur.
    is_coarse = np.median(data.real / data.images[: len(data.real)]) <= COARSE
    if is_one_more and is_coarse:
        return _rounded(trained, published, data, ONE_CLASS_SLACK, ONE_CLASS_STEP)
    return _rounded(trained, published, data, SLACK)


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


def _only_grew(trained: Head, published: Head) -> bool:
    """Whether the classes are the same, and none has lost an image."""
    return len(trained.classes) == len(published.classes) and all(
        replace(now, images=then.images) == then and now.images >= then.images
        for now, then in zip(trained.classes, published.classes, strict=True)
    )


def _adds_one_small_class(trained: Head, published: Head) -> bool:
    images = [sum(known.images for known in head.classes) for head in (trained, published)]
    one_more = len(trained.classes) == len(published.classes) + 1
    return one_more and 0 < images[0] - images[1] <= SMALL_CLASS


def _update(trained: Head, published: Head, data: Balanced) -> Head | None:
    """For a lesson that only added images: as much of its effect as its size pays for.

    In order: nothing, if no class has grown by GROWTH and no look or pin is new. Everything, for a
    large lesson. The closest head that fits the lesson's allowance. A loose one at any size, for a
    look that the lesson itself may have brought. The pins alone.
    """
    pairs = list(zip(trained.classes, published.classes, strict=True))
    grown = any(now.images >= GROWTH * then.images for now, then in pairs)
    # Other looks come and go at the edge of the rule, and can wait for a larger lesson.
    taught_look = any(
        now.images >= then.images + FEWEST_IMAGES
        and trained.looks.count(index) > published.looks.count(index)
        for index, (now, then) in enumerate(pairs)
    )
    new_look = taught_look or len(trained.looks) > len(published.looks)
    if not grown and not new_look and np.array_equal(trained.pins, published.pins):
        return None
    new_images = sum(now.images - then.images for now, then in pairs)
    if new_images >= LARGE_LESSON * sum(known.images for known in published.classes):
        return _rounded(trained, published, data, SLACK)
    allowance = max(SMALL_UPDATE, BYTES_AN_IMAGE * new_images)
    for slack in SLACKS:
        head = _rounded(trained, published, data, slack)
        if len(diff(published, head)) <= allowance:
            return head
    if taught_look:
        return _rounded(trained, published, data, SLACKS[1])
    if np.array_equal(trained.pins, published.pins):
        return None
    return replace(published, version=trained.version, pins=trained.pins)


def _rounded(
    trained: Head, published: Head | None, data: Balanced, slack: float, coarser: float = 1
) -> Head:
    """Whole multiples of a step. A published weight stays while it is within `slack` steps.

    That is the juicer's idea: only what moved most is sent. Each weight is measured against the
    trained one, never against a change, so no error builds up.
    """
    tensors, steps = dict(trained.tensors), dict(trained.steps)
    typical = pooled(data.means, trained.space.cells, trained.pooling, trained.survival)
    share = float(np.interp(len(trained.classes), list(WEIGHT_STEPS), list(WEIGHT_STEPS.values())))
    for prefix in ("hidden_", ""):
        if (weight := tensors.get(name := prefix + "weight")) is None:
            continue
        unknown = np.full_like(weight, np.nan)
        old = published.rows_for(name, trained.rows, unknown) if published else unknown
        known = ~np.isnan(old[:, 0])
        wanted = coarser * share * _fineness(weight, prefix, data)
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
    if published:
        reach = tensors["reach"]
        old = published.rows_for("reach", trained.rows, reach)
        tensors["reach"] = np.where(np.abs(old - reach) <= REACH_SLACK * reach, old, reach)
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

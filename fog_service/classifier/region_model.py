"""What a region has learned from its own lessons. It depends on nothing else, not even the head.

It is ridge regression from the lessons' vectors to their classes, with so little ridge that every
lesson gets its own label. That learns to ignore what differs within a class, such as the light.
Nearest means, nearest neighbours and radial kernels all did worse on real footage.

Distances are squared, between vectors of length 1. Noise moves a picture by up to 0.05, a change of
light by 0.3 to 0.8, and a picture from elsewhere is about 1.3 away.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fog_service.pictures import Picture, vectors_of
from fogsieve.numerics.arrays import Floats, log_softmax, squared_distances, unit

RIDGE = 0.003
SHARPNESS = 7  # from scores to odds; this makes the confidence fit the accuracy
SAME, LIKE = 0.02, 0.2  # the distances within which a picture is a lesson, and is like one
# Past REACH + FEW_LESSONS / n from every lesson, where n is its class's lessons, it is unknown.
REACH, FEW_LESSONS = 0.8, 0.2
# A thing's crop has little background, and dusk moves it by about 0.3, seldom by more than this. So
# for things that are much alike, the reach is only this much more than their usual distance.
THINGS_MARGIN = 0.55


class Verdict(NamedTuple):
    probabilities: Floats  # of the model's classes
    nearest: Picture  # of the lessons
    is_same: bool  # as that one, but for noise
    is_like: bool  # one of the lessons
    is_in_reach: bool


class RegionModel:
    def __init__(self, lessons: Sequence[Picture], are_things: bool = False) -> None:
        """Each has its label and its vector."""
        names, owners = np.unique([lesson.label or "" for lesson in lessons], return_inverse=True)
        self.classes: list[str] = names.tolist()
        self._lessons, self._owners = unit(vectors_of(lessons)), owners
        self._pictures = [replace(lesson, copy=None) for lesson in lessons]
        self._blank = np.array([lesson.blank for lesson in lessons])
        reach = min(REACH, THINGS_MARGIN + self._usual_distance()) if are_things else REACH
        # With one class it has no measure of how far a class may stretch.
        self._reaches = (
            reach + FEW_LESSONS / np.bincount(owners)[owners] if len(names) > 1 else LIKE
        )

        targets, centre = np.eye(len(names))[owners], self._lessons.mean(axis=0, dtype=float)
        centred, shares = self._lessons - centre, targets.mean(axis=0)
        kernel = centred @ centred.T + RIDGE * np.eye(len(lessons))
        self._weights = centred.T @ np.linalg.solve(kernel, targets - shares)
        self._bias = shares - centre @ self._weights

    def verdicts(self, pictures: Sequence[Picture]) -> list[Verdict]:
        vectors = unit(vectors_of(pictures))
        scores = vectors @ self._weights + self._bias
        distances = squared_distances(vectors, self._lessons)
        return list(map(self._verdict, pictures, scores, distances))

    def _usual_distance(self) -> float:
        """The mean, between two lessons of one class."""
        alike = self._owners[:, None] == self._owners
        return float(squared_distances(self._lessons, self._lessons)[alike].mean())

    def _verdict(self, picture: Picture, scores: Floats, distances: Floats) -> Verdict:
        nearest, distance = int(distances.argmin()), float(distances.min())
        if picture.blank and self._blank.any():
            # The features of a blank frame are mostly noise, so it is the same as any blank lesson.
            nearest, distance = int(np.where(self._blank, distances, np.inf).argmin()), 0
            scores = np.eye(len(self.classes))[self._owners[nearest]]
        (chances,) = np.exp(log_softmax(SHARPNESS * scores[None]))
        if len(self.classes) == 1:  # which has no rival to measure its doubt by
            chances = chances * max(0, 1 - distance)
        is_in_reach = distance < LIKE or (not picture.blank and (distances < self._reaches).any())
        facts = distance < SAME, distance < LIKE, bool(is_in_reach)
        return Verdict(chances, self._pictures[nearest], *facts)

"""What a region has learned from its own lessons. It depends on nothing else, not even the head.

It is ridge regression from the lessons' vectors to their classes, with so little ridge that every
lesson gets its own label. That learns to ignore what differs within a class, such as the light.
Nearest means, nearest neighbours and radial kernels all did worse on real footage.

Distances are squared, between vectors of length 1. Noise moves a picture by up to 0.05, a change of
light by 0.3 to 0.8, and a picture from elsewhere is about 1.3 away.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fog_service.pictures import Picture, vectors_of
from fogsieve.numerics.arrays import Floats, log_softmax, squared_distances, unit

RIDGE = 0.003
SHARPNESS = 7  # from scores to odds; this makes the confidence fit the accuracy
LIKE = 0.2  # the distance within which a picture is like a lesson
# Past REACH + FEW_LESSONS / n from every lesson, where n is its class's lessons, it is unknown.
REACH, FEW_LESSONS = 0.8, 0.2


class Verdict(NamedTuple):
    probabilities: Floats  # of the model's classes
    is_like: bool  # one of the lessons
    is_in_reach: bool


class RegionModel:
    def __init__(self, lessons: Sequence[Picture]) -> None:
        """Each has its label and its vector."""
        names, owners = np.unique([lesson.label or "" for lesson in lessons], return_inverse=True)
        self.classes: list[str] = names.tolist()
        self._lessons, self._owners = unit(vectors_of(lessons)), owners
        self._blank = np.array([lesson.blank for lesson in lessons])
        # With one class it has no measure of how far a class may stretch.
        self._reaches = (
            REACH + FEW_LESSONS / np.bincount(owners)[owners] if len(names) > 1 else LIKE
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

    def _verdict(self, picture: Picture, scores: Floats, distances: Floats) -> Verdict:
        is_like, is_in_reach = distances.min() < LIKE, (distances < self._reaches).any()
        if picture.blank and self._blank.any():
            # The features of a blank frame are mostly noise, so any blank lesson is like it.
            nearest = np.where(self._blank, distances, np.inf).argmin()
            scores, is_like = np.eye(len(self.classes))[self._owners[nearest]], True
        (probabilities,) = np.exp(log_softmax(SHARPNESS * scores[None]))
        return Verdict(
            probabilities, bool(is_like), bool(is_like if picture.blank else is_in_reach)
        )

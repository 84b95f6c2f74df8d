"""The head that the node predicts with, and how labels map onto it."""

import difflib
import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np

from fogsieve.head import Head, HeadClass
from fogsieve.numerics.arrays import Floats

SIMILAR_NAMES = 0.8
SLIPS = 2  # characters; long names that differ in a whole word are alike, but meant


class Classifier:
    def __init__(self, head: Head) -> None:
        self.head = head
        self.by_key = {key: head.classes[index] for key, index in head.by_key.items()}
        self.images = sum(each.images for each in head.classes)

    def best(self, vectors: Floats) -> list[HeadClass]:
        rows = self.head.predict(vectors).probabilities.argmax(axis=1)
        return [self.head.classes[row] for row in rows]

    def answers(
        self, vectors: Floats, top: int, strictness: float = 1.0
    ) -> Iterator[dict[str, Any]]:
        prediction = self.head.predict(vectors, strictness=strictness)
        rows = np.argsort(-prediction.probabilities, axis=1, kind="stable")[:, :top]
        confidences = np.take_along_axis(prediction.confidences, rows, axis=1)
        columns = rows, confidences, prediction.unknown, prediction.novelty
        for best, sure, unknown, novelty in zip(*(each.tolist() for each in columns), strict=True):
            ranking = [
                {"label": self.head.classes[row].name, "confidence": round(confidence, 6)}
                for row, confidence in zip(best, sure, strict=True)
            ]
            yield {**ranking[0], "unknown": unknown, "novelty": round(novelty, 3), "top": ranking}


def plain_form(key: str) -> str:
    """A name in ordinary letters, where it has full-width ones or the like. It is never stored."""
    return unicodedata.normalize("NFKC", key).casefold()


def near_name(key: str, others: list[str]) -> str | None:
    """The name that this one may be a slip for. Names that differ in a number are meant to."""
    key, by_form = plain_form(key), {plain_form(other): other for other in others}

    def numbers(name: str) -> str:
        return "".join(filter(str.isdigit, name))

    def is_slip(name: str) -> bool:
        shared = sum(b.size for b in difflib.SequenceMatcher(None, key, name).get_matching_blocks())
        return max(len(key), len(name)) - shared <= SLIPS and numbers(name) == numbers(key)

    close = difflib.get_close_matches(key, by_form, cutoff=SIMILAR_NAMES)
    return next((by_form[name] for name in close if is_slip(name)), None)

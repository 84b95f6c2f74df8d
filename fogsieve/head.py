"""A head: one immutable, versioned classifier over a feature space."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from fogsieve.arrays import Flags, Floats, conditioned, log_softmax
from fogsieve.errors import InvalidError
from fogsieve.space import FeatureSpace


@dataclass(frozen=True)
class HeadClass:
    id: int
    name: str
    aliases: tuple[str, ...]  # labels.key of every name that it has had, the present one too
    images: int


@dataclass(frozen=True, eq=False)
class Prediction:
    probabilities: Floats  # (n, classes), calibrated
    unknown: Flags  # (n,)
    familiarity: Floats  # (n,); unknown is this below the head's threshold


@dataclass(frozen=True, eq=False)
class Head:
    version: int
    space: FeatureSpace
    classes: tuple[HeadClass, ...]
    # float32: "weight" (classes, width) and "bias" (classes,)
    tensors: dict[str, Floats]
    # Tensors that hold whole multiples of a step, which can travel as small integers.
    steps: dict[str, float]
    power: float  # see `conditioned`
    temperature: float = 1.0
    threshold: float = -1e9

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Head) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256(json.dumps(self.description(), sort_keys=True).encode())
        for name in sorted(self.tensors):
            digest.update(self.tensors[name].astype("<f4").tobytes())
        return digest.digest()[:8]

    def scores(self, vectors: Floats) -> Floats:
        """Logits (n, classes) of conditioned vectors."""
        return vectors @ self.tensors["weight"].T + self.tensors["bias"]

    def predict(self, vectors: Floats) -> Prediction:
        """Answers for raw feature vectors (n, d)."""
        scores = self.scores(conditioned(vectors, self.power))
        familiarity = scores.max(axis=1)
        probabilities = np.exp(log_softmax(scores / self.temperature))
        return Prediction(probabilities, familiarity < self.threshold, familiarity)

    def description(self) -> dict[str, Any]:
        """All but the tensors' values, ready for JSON."""
        return {
            "version": self.version,
            "space": asdict(self.space),
            "classes": [[c.id, c.name, list(c.aliases), c.images] for c in self.classes],
            "shapes": {name: list(tensor.shape) for name, tensor in self.tensors.items()},
            "steps": self.steps,
            "power": self.power,
            "temperature": self.temperature,
            "threshold": self.threshold,
        }

    @classmethod
    def described(cls, description: dict[str, Any], tensors: dict[str, Floats]) -> "Head":
        rest = {k: v for k, v in description.items() if k not in ("space", "classes", "shapes")}
        classes = tuple(HeadClass(i, n, tuple(a), m) for i, n, a, m in description["classes"])
        return cls(
            space=FeatureSpace(**description["space"]), classes=classes, tensors=tensors, **rest
        )

    def to_bytes(self) -> bytes:
        """A safetensors file, with the class names in the metadata's "labels"."""
        metadata = {
            "labels": json.dumps([c.name for c in self.classes]),
            "fogsieve": json.dumps(self.description()),
        }
        tensors = {name: np.ascontiguousarray(t) for name, t in self.tensors.items()}
        return safetensors.numpy.save(tensors, metadata)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Head":
        try:
            tensors = safetensors.numpy.load(data)
            header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
            return cls.described(json.loads(header["__metadata__"]["fogsieve"]), tensors)
        except (safetensors.SafetensorError, LookupError, TypeError, ValueError) as error:
            raise InvalidError("this is not a fogsieve head") from error

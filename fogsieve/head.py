"""A head: one immutable, versioned classifier over a feature space."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from fogsieve.errors import InvalidError
from fogsieve.feature_space import FeatureSpace
from fogsieve.numerics.arrays import Flags, Floats, conditioned, log_softmax, unit
from fogsieve.numerics.pooling import pooled

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


@dataclass(frozen=True)
class HeadClass:
    id: int
    name: str
    aliases: tuple[str, ...]  # labels.key of every name that it has had, the present one too
    images: int


@dataclass(frozen=True)
class Calibration:
    """Novelty is `base + distance × (squared distance to the prototype − reach) − lead × (best
    score − mean score)`, and an image is unknown where that passes 1."""

    temperature: float = 1.0
    base: float = 0.0
    distance: float = 0.0
    lead: float = 0.0


Fields = TypeVar("Fields", Calibration, FeatureSpace)


@dataclass(frozen=True, eq=False)
class Prediction:
    probabilities: Floats  # (n, classes), calibrated
    novelty: Floats  # (n,): about 0 for a typical image of a known class

    @property
    def unknown(self) -> Flags:
        return self.novelty > 1


@dataclass(frozen=True, eq=False)
class Head:
    version: int
    space: FeatureSpace
    classes: tuple[HeadClass, ...]
    # All float32. weight (classes, width), bias (classes,), prototypes (classes, channels), reach
    # (classes,), and in a perceptron hidden_weight (width, channels) and hidden_bias (width,).
    tensors: dict[str, Floats]
    power: float = 0.0  # see `conditioned`
    pooling: str = "mean"  # see `pooled`
    survival: float = 1.0
    calibration: Calibration = Calibration()
    # Tensors that hold whole multiples of a step, and so can travel as small integers.
    steps: dict[str, float] = field(default_factory=dict)
    # The description that this head was read from. Its digest covers that very text, whatever
    # fields this release would add or leave out. `dataclasses.replace` does not carry it over.
    _as_read: str | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        count, channels = len(self.classes), self.space.dimensions // self.space.cells
        width = len(self.tensors.get("hidden_bias", ()))
        shapes = {"hidden_weight": (width, channels), "hidden_bias": (width,)} if width else {}
        shapes |= {"weight": (count, width or channels), "bias": (count,)}
        shapes |= {"prototypes": (count, channels), "reach": (count,)}
        if not count or shapes != {name: tensor.shape for name, tensor in self.tensors.items()}:
            raise InvalidError("the head's tensors do not fit its classes and feature space")
        numbers = [self.power, self.survival, *asdict(self.calibration).values()]
        if not np.isfinite(numbers).all() or not all(
            tensor.dtype == np.float32 and np.isfinite(tensor).all()
            for tensor in self.tensors.values()
        ):
            raise InvalidError("the head holds a value that is not a finite float32")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Head) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256(self.description.encode())
        for name in sorted(self.tensors):
            digest.update(self.tensors[name].astype("<f4").tobytes())
        return digest.digest()[:8]

    def scores(self, vectors: Floats) -> Floats:
        """Uncalibrated logits (n, classes) of vectors that are already conditioned."""
        units = pooled(vectors, self.space.cells, self.pooling, self.survival)
        if "hidden_bias" in self.tensors:
            units = units @ self.tensors["hidden_weight"].T + self.tensors["hidden_bias"]
            units = np.maximum(units, 0)
        return units @ self.tensors["weight"].T + self.tensors["bias"]

    def predict(self, vectors: Floats) -> Prediction:
        """Answers for raw feature vectors (n, d)."""
        vectors = conditioned(vectors, self.power)
        scores = self.scores(vectors)
        best = scores.argmax(axis=1)
        gaps = unit(pooled(vectors, self.space.cells, "mean")) - self.tensors["prototypes"][best]
        excess = np.einsum("nd,nd->n", gaps, gaps) - self.tensors["reach"][best]
        lead = scores.max(axis=1) - scores.mean(axis=1)
        by = self.calibration
        novelty = by.base + by.distance * excess - by.lead * lead
        return Prediction(np.exp(log_softmax(scores / by.temperature)), novelty)

    @cached_property
    def description(self) -> str:
        """All but the tensors' values, as JSON."""
        if self._as_read is not None:
            return self._as_read
        facts = {
            "version": self.version,
            "space": asdict(self.space),
            "classes": [[c.id, c.name, c.aliases, c.images] for c in self.classes],
            "shapes": {name: tensor.shape for name, tensor in self.tensors.items()},
            "power": self.power,
            "pooling": self.pooling,
            "survival": self.survival,
            "calibration": asdict(self.calibration),
            "steps": self.steps,
        }
        return json.dumps(facts, sort_keys=True, separators=(",", ":"))

    @classmethod
    def described(cls, description: str, tensors: dict[str, Floats]) -> "Head":
        """The inverse of `description`; may raise any of MALFORMED.

        Fields that the text lacks take their defaults, and those that this release lacks are left
        out, so a new field needs a default that means "as before".
        """
        facts = json.loads(description)
        head = cls(
            facts["version"],
            _from_known_fields(FeatureSpace, facts["space"]),
            listed_classes(facts),
            tensors,
            facts["power"],
            facts["pooling"],
            facts["survival"],
            _from_known_fields(Calibration, facts["calibration"]),
            facts["steps"],
        )
        object.__setattr__(head, "_as_read", description)
        return head

    def to_bytes(self) -> bytes:
        """A safetensors file, with the class names as JSON in the metadata's "labels"."""
        labels = json.dumps([known.name for known in self.classes])
        metadata = {"labels": labels, "fogsieve": self.description, "digest": self.digest.hex()}
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in self.tensors.items()}
        return safetensors.numpy.save(tensors, metadata)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Head":
        try:
            tensors = safetensors.numpy.load(data)
            metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
            head = cls.described(metadata["fogsieve"], tensors)
            if head.digest.hex() == metadata["digest"]:
                return head
        except (safetensors.SafetensorError, *MALFORMED) as error:
            raise InvalidError("this is not a fogsieve head") from error
        raise InvalidError("the head is damaged: it does not match its digest")

    def rows_for(self, name: str, classes: tuple[HeadClass, ...], fill: Floats) -> Floats:
        """`fill`, a tensor of a head over `classes`, with this head's values where it has any."""
        mine, result = self.tensors.get(name), fill.copy()
        if mine is None or mine.shape[1:] != fill.shape[1:]:
            return result
        if name.startswith("hidden"):
            return mine.copy() if mine.shape == fill.shape else result
        rows = {known.id: row for row, known in enumerate(self.classes)}
        shared = [row for row, known in enumerate(classes) if known.id in rows]
        result[shared] = mine[[rows[classes[row].id] for row in shared]]
        return result


def listed_classes(facts: dict[str, Any]) -> tuple[HeadClass, ...]:
    return tuple(HeadClass(i, name, tuple(old), n) for i, name, old, n in facts["classes"])


def _from_known_fields(kind: type[Fields], facts: dict[str, Any]) -> Fields:
    return kind(**{each.name: facts[each.name] for each in fields(kind) if each.name in facts})

"""A head: one immutable, versioned classifier over a feature space."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from fogsieve.errors import InvalidError
from fogsieve.feature_space import FeatureSpace
from fogsieve.numerics import pins as pin_rows
from fogsieve.numerics.arrays import Flags, Floats, Integers, conditioned, log_softmax, unit
from fogsieve.numerics.pooling import pooled

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
NO_HEAD_PINS = np.zeros((0, 2 + pin_rows.WIDTH), np.int32)
PINNED = 0.99  # the share of the probability that a pin gives to its class
MOST_SURE_OF_UNKNOWN = 0.9


@dataclass(frozen=True)
class HeadClass:
    id: int
    name: str
    aliases: tuple[str, ...]  # labels.key of every name that it has had, the present one too
    images: int


@dataclass(frozen=True)
class Calibration:
    """Novelty is `max(base − lead × (best score − mean score), least) + distance × (squared
    distance to the best row's prototype − its reach)`."""

    temperature: float = 1.0
    base: float = 0.0
    distance: float = 0.0
    lead: float = 0.0
    least: float = -1e9  # far-off images may have huge scores, which must not make up for distance


RowName = tuple[int, int]  # a class's id, and which of its looks: the same from head to head
Fields = TypeVar("Fields", Calibration, FeatureSpace)


@dataclass(frozen=True, eq=False)
class Prediction:
    probabilities: Floats  # (n, classes), calibrated
    novelty: Floats  # (n,): about 0 for a typical image of a known class
    pinned: Flags  # (n,): it was recognised as a picture that was taught as a mistake
    strictness: float = 1.0

    @property
    def unknown(self) -> Flags:
        return self.novelty * self.strictness > 1

    @property
    def answers(self) -> Integers:
        """The index of each image's class, or −1 for unknown."""
        return np.where(self.unknown, -1, self.probabilities.argmax(axis=1))

    @property
    def confidences(self) -> Floats:
        """The probabilities to show. They share out the known classes only, so an unknown image's
        are scaled down, until the best is at most MOST_SURE_OF_UNKNOWN / (novelty × strictness)."""
        most = MOST_SURE_OF_UNKNOWN / np.maximum(self.novelty * self.strictness, 1)
        scales = np.where(self.unknown, np.minimum(most / self.probabilities.max(axis=1), 1), 1)
        return self.probabilities * scales[:, None]


@dataclass(frozen=True, eq=False)
class Head:
    version: int
    space: FeatureSpace
    classes: tuple[HeadClass, ...]
    # All float32. weight (rows, width), bias (rows,), prototypes (rows, channels), reach (rows,),
    # and in a perceptron hidden_weight (width, channels) and hidden_bias (width,). Each class has
    # a row, and one for each of `looks` follows those.
    tensors: dict[str, Floats]
    power: float = 0.0  # see `conditioned`
    pooling: str = "mean"  # see `pooled`
    survival: float = 1.0
    calibration: Calibration = Calibration()
    # Tensors that hold whole multiples of a step, and so can travel as small integers.
    steps: dict[str, float] = field(default_factory=dict)
    looks: tuple[int, ...] = ()  # for each further row, the index of its class
    # int32: a class's id, then a pin (see fogsieve.numerics.pins); as `in_order` sorts them.
    pins: Integers = field(default_factory=lambda: NO_HEAD_PINS)
    # The description that this head was read from. Its digest covers that very text, whatever
    # fields this release would add or leave out. `dataclasses.replace` does not carry it over.
    _as_read: str | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        count = len(self.classes) + len(self.looks)
        channels = self.space.dimensions // self.space.cells
        width = len(self.tensors.get("hidden_bias", ()))
        shapes = {"hidden_weight": (width, channels), "hidden_bias": (width,)} if width else {}
        shapes |= {"weight": (count, width or channels), "bias": (count,)}
        shapes |= {"prototypes": (count, channels), "reach": (count,)}
        if not count or shapes != {name: tensor.shape for name, tensor in self.tensors.items()}:
            raise InvalidError("the head's tensors do not fit its classes and feature space")
        if not set(self.looks) <= set(range(len(self.classes))) or not (
            self.pins.shape[1:] == NO_HEAD_PINS.shape[1:]
            and np.isin(self.pins[:, 0], [known.id for known in self.classes]).all()
        ):
            raise InvalidError("the head has a look or a pin of no class")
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
        digest.update(self.pins.astype("<i4").tobytes())
        return digest.digest()[:8]

    @cached_property
    def by_key(self) -> dict[str, int]:
        """The index of the class that each label's key names."""
        return {key: index for index, known in enumerate(self.classes) for key in known.aliases}

    @cached_property
    def owners(self) -> Integers:
        """The index of each row's class."""
        return np.array([*range(len(self.classes)), *self.looks])

    @cached_property
    def pin_owners(self) -> Integers:
        """The index of each pin's class."""
        indices = {known.id: index for index, known in enumerate(self.classes)}
        return np.array([indices[class_id] for class_id in self.pins[:, 0].tolist()], int)

    @cached_property
    def pin_balls(self) -> tuple[Floats, Floats]:
        return pin_rows.balls(self.pins[:, 1:])

    def scores(self, vectors: Floats) -> Floats:
        """Uncalibrated logits (n, rows) of vectors that are already conditioned."""
        units = pooled(vectors, self.space.cells, self.pooling, self.survival)
        if "hidden_bias" in self.tensors:
            units = units @ self.tensors["hidden_weight"].T + self.tensors["hidden_bias"]
            units = np.maximum(units, 0)
        return units @ self.tensors["weight"].T + self.tensors["bias"]

    def predict(
        self, vectors: Floats, among: Sequence[int] | None = None, strictness: float = 1.0
    ) -> Prediction:
        """Answers for raw feature vectors (n, d).

        `among` limits them to some classes, by index, and makes the others' images unknown. An
        image is unknown where its novelty × `strictness` passes 1.
        """
        allowed = np.ones(len(self.classes), np.bool_)
        if among is not None:
            allowed = np.isin(np.arange(len(self.classes)), among)
        vectors = conditioned(vectors, self.power)
        averages = unit(pooled(vectors, self.space.cells, "mean"))
        every_score = self.scores(vectors)
        scores = np.where(allowed[self.owners], every_score, -np.inf)
        probabilities = self.probabilities(scores, self.calibration.temperature)

        best, by = scores.argmax(axis=1), self.calibration
        gaps = averages - self.tensors["prototypes"][best]
        excess = np.einsum("nd,nd->n", gaps, gaps) - self.tensors["reach"][best]
        lead = scores.max(axis=1) - every_score.mean(axis=1)
        novelty = np.maximum(by.base - by.lead * lead, by.least) + by.distance * excess

        pinned = np.zeros(len(vectors), np.bool_)
        if len(self.pins):
            pins = pin_rows.nearest_holding(*self.pin_balls, pin_rows.signatures(averages))
            pinned = (pins >= 0) & allowed[self.pin_owners[pins]]
            probabilities[pinned] *= 1 - PINNED
            probabilities[pinned, self.pin_owners[pins[pinned]]] += PINNED
            novelty[pinned] = np.minimum(novelty[pinned], 0)
        return Prediction(probabilities, novelty, pinned, strictness)

    def probabilities(self, scores: Floats, temperature: float) -> Floats:
        """(n, classes): the softmax of scores (n, rows), summed over each class's looks."""
        shares = np.exp(log_softmax(scores / temperature))
        sums = shares[:, : len(self.classes)]
        for row, owner in enumerate(self.looks, len(self.classes)):
            sums[:, owner] += shares[:, row]
        return sums

    def signatures(self, vectors: Floats) -> Floats:
        """Where raw feature vectors (n, d) lie among the pins."""
        return pin_rows.signatures(self.averages(vectors))

    def averages(self, vectors: Floats) -> Floats:
        """Raw feature vectors (n, d) in the form of the prototypes: (n, channels), of length 1."""
        return unit(pooled(conditioned(vectors, self.power), self.space.cells, "mean"))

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
            "looks": self.looks,
        }
        return json.dumps(facts, sort_keys=True, separators=(",", ":"))

    @classmethod
    def described(
        cls, description: str, tensors: dict[str, Floats], pins: Integers = NO_HEAD_PINS
    ) -> "Head":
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
            tuple(facts.get("looks", ())),
            pins,
        )
        object.__setattr__(head, "_as_read", description)
        return head

    def to_bytes(self) -> bytes:
        """A safetensors file, with the class names as JSON in the metadata's "labels"."""
        labels = json.dumps([known.name for known in self.classes])
        metadata = {"labels": labels, "fogsieve": self.description, "digest": self.digest.hex()}
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in self.tensors.items()}
        pins = {"pins": self.pins} if len(self.pins) else {}
        return safetensors.numpy.save({**tensors, **pins}, metadata)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Head":
        try:
            tensors = safetensors.numpy.load(data)
            metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
            pins = tensors.pop("pins", NO_HEAD_PINS)
            head = cls.described(metadata["fogsieve"], tensors, pins)
            if head.digest.hex() == metadata["digest"]:
                return head
        except (safetensors.SafetensorError, *MALFORMED) as error:
            raise InvalidError("this is not a fogsieve head") from error
        raise InvalidError("the head is damaged: it does not match its digest")

    def rows_for(self, name: str, rows: Sequence[RowName], fill: Floats) -> Floats:
        """`fill`, a tensor of a head with these rows, with this head's values where it has any."""
        mine, result = self.tensors.get(name), fill.copy()
        if mine is None or mine.shape[1:] != fill.shape[1:]:
            return result
        if name.startswith("hidden"):
            return mine.copy() if mine.shape == fill.shape else result
        places = {row: place for place, row in enumerate(self.rows)}
        shared = [place for place, row in enumerate(rows) if row in places]
        result[shared] = mine[[places[rows[place]] for place in shared]]
        return result

    @cached_property
    def rows(self) -> list[RowName]:
        return row_names(self.classes, self.looks)


def row_names(classes: Sequence[HeadClass], looks: Sequence[int] = ()) -> list[RowName]:
    names, seen = [], Counter[int]()
    for owner in (*range(len(classes)), *looks):
        names.append((classes[owner].id, seen[owner]))
        seen[owner] += 1
    return names


def listed_classes(facts: dict[str, Any]) -> tuple[HeadClass, ...]:
    return tuple(HeadClass(i, name, tuple(old), n) for i, name, old, n in facts["classes"])


def _from_known_fields(kind: type[Fields], facts: dict[str, Any]) -> Fields:
    return kind(**{each.name: facts[each.name] for each in fields(kind) if each.name in facts})

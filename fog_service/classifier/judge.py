"""Answers for pictures from anywhere: a region's are among the classes on its list."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fog_service.classifier.answers import Classifier
from fog_service.pictures import NO_ANSWER, Answer, Origin, Picture, vectors_of
from fogsieve import labels
from fogsieve.numerics.arrays import TINY, Floats

# A scene on the border between two answers would change state with every speck of noise. So a
# state stands until another class is this many times as likely,
STATE_ODDS = 2
# or novelty has crossed its threshold of 1 by this much.
NOVELTY_MARGIN = 0.1

Names = tuple[str, ...] | None  # of the classes that can appear in a picture; None: all


@dataclass(frozen=True)
class Judge:
    """A head, and the regions' lists as they stood with it. It never changes."""

    classifier: Classifier | None = None
    lists: Mapping[Origin | None, Names] = field(default_factory=dict)

    def basis(self, origin: Origin) -> object:
        """Two judges with the same basis give that region the same answers."""
        return self.classifier, self.lists.get(origin)

    def can_read(self, picture: Picture) -> bool:
        space = self.classifier and self.classifier.head.space.fingerprint
        return picture.vector is not None and picture.space == space

    def answer(self, pictures: Sequence[Picture], states: Sequence[Answer] = ()) -> list[Picture]:
        """The pictures with their answers. One that it cannot read gets NO_ANSWER.

        Given the state of each one's region, a doubtful picture keeps that.
        """
        answers, alike = [NO_ANSWER] * len(pictures), defaultdict(list)
        for n, (picture, state) in enumerate(zip(pictures, states or answers, strict=True)):
            if self.can_read(picture):
                alike[self.lists.get(picture.origin), state.label, state.unknown].append(n)
        for (names, label, unknown), places in alike.items():
            vectors = vectors_of([pictures[n] for n in places])
            made = self._among(names, vectors, Answer(label, unknown=unknown))
            for n, answer in zip(places, made, strict=True):
                answers[n] = answer
        return [replace(p, answer=answer) for p, answer in zip(pictures, answers, strict=True)]

    def carry_over(self, state: Answer, origin: Origin | None) -> Answer:
        """The state of a region whose picture it cannot read. That lasts as long as its class."""
        if state.label is None:
            return state
        known = self.classifier and self.classifier.by_key.get(labels.key(state.label))
        if known and ((names := self.lists.get(origin)) is None or known.name in names):
            return state._replace(likeliest=known.name)
        return Answer(unknown=True)

    def _among(self, names: Names, vectors: Floats, state: Answer) -> list[Answer]:
        assert self.classifier
        head, learned = self.classifier.head, self.classifier.images
        listed = set(names or ())
        among = [n for n, each in enumerate(head.classes) if names is None or each.name in listed]
        if not among:
            return [Answer(unknown=True, head=head.version, learned=learned)] * len(vectors)
        margin = -NOVELTY_MARGIN if state.unknown else NOVELTY_MARGIN if state.label else 0
        prediction = head.predict(vectors, among, strictness=1 / (1 + margin))
        leaning = [STATE_ODDS if each.name == state.label else 1 for each in head.classes]
        logs = np.log(np.sort(prediction.probabilities, axis=1)[:, -2:] + TINY)
        leads = logs[:, -1] - logs[:, 0] if len(among) > 1 else np.zeros(len(vectors))
        answers = []
        columns = prediction.confidences, prediction.unknown.tolist(), leads.tolist()
        for chances, unknown, lead in zip(*columns, strict=True):
            best = int(np.argmax(chances * leaning))
            name, confidence = head.classes[best].name, round(float(chances[best]), 6)
            answers.append(Answer(name, confidence, unknown, head.version, learned, lead))
        return answers

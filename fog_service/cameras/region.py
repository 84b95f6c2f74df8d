"""A box in a camera's frame, and its state."""

import time
from dataclasses import dataclass

from fog_service.cameras.answers import NO_ANSWER, Answer, answer
from fog_service.cameras.class_list import ClassList
from fog_service.cameras.frames import CHANGE_LEVELS, Box, Thumbnail, difference
from fog_service.classifier.answers import Classifier
from fogsieve.numerics.arrays import Floats
from fogsieve.replies.cameras import RegionAnswer, RegionRow
from fogsieve.steadiness import Steadiness

# However still a region seems, the CNN sees it this often, for changes too faint for a thumbnail.
REFRESH_SECONDS = 30


@dataclass
class Sighting:
    """A picture of a region that the CNN has seen."""

    vector: Floats
    space: str  # the fingerprint of the vector's feature space
    thumbnail: Thumbnail | None = None  # None once later frames can't be compared with it
    time: float = 0.0  # its frame's
    answer: Answer = NO_ANSWER

    def distance(self, thumbnail: Thumbnail) -> float:
        return float("inf") if self.thumbnail is None else difference(self.thumbnail, thumbnail)


class Region:
    """Frames are compared with the last one that the CNN saw, so that slow drift adds up."""

    def __init__(self, name: str, box: Box, classes: ClassList) -> None:
        self.name, self.box, self.classes = name, box, classes
        self.state = NO_ANSWER
        self.since: float | None = None
        self.settled: Sighting | None = None  # the last that agreed with the state
        self._rival: Sighting | None = None  # the last of another answer, not yet steady
        self._steadiness = Steadiness()

    @property
    def changing(self) -> bool:
        return self._rival is not None

    def row(self) -> RegionRow:
        box, classes = list(self.box), self.classes.names
        return {**self.answer_row(), "since": self.since, "box": box, "classes": classes}

    def answer_row(self) -> RegionAnswer:
        state = self.state
        return {"label": state.label, "confidence": state.confidence, "unknown": state.unknown}

    def recognise(self, thumbnail: Thumbnail, at: float, regular: bool) -> Sighting | None:
        """The sighting whose answer holds for this picture too, or None if the CNN must see it."""
        settled, rival = self.settled, self._rival
        from_settled = settled.distance(thumbnail) if settled else float("inf")
        if rival:
            from_rival = rival.distance(thumbnail)
            # In a moving scene no two frames match, and the CNN would run on each. So until the
            # verdict is due, a frame counts for the rival if it is more like that than the state.
            is_decisive = regular or self._steadiness.is_due(at)
            if from_rival <= from_settled and (from_rival <= CHANGE_LEVELS or not is_decisive):
                return rival
        if settled and from_settled <= CHANGE_LEVELS and at - settled.time < REFRESH_SECONDS:
            return settled
        return None

    def judge(self, sighting: Sighting, classifier: Classifier | None, lean: bool) -> Answer:
        """With `lean`, a doubtful picture keeps the present state."""
        if classifier is None or classifier.head.space.fingerprint != sighting.space:
            # A state must not outlive the last class.
            return NO_ANSWER if self.state == NO_ANSWER else Answer(unknown=True)
        self.classes.follow(classifier)
        state = self.state if lean else NO_ANSWER
        return answer(classifier.head, sighting.vector, self.classes.ids, state)

    def see(self, sighting: Sighting, at: float) -> None:
        """Take in one frame of a stream."""
        if sighting.answer.agrees_with(self.state):
            self._steadiness.same(at)
            self.settle(sighting)
        elif self._steadiness.different(sighting.answer.label, at):
            self.settle(sighting)
        else:
            self._rival = sighting

    def settle(self, sighting: Sighting) -> None:
        """Make this answer the state."""
        self.settled, self._rival = sighting, None
        self._take(sighting.answer)

    def reconsider(self, classifier: Classifier | None) -> None:
        """Apply a new head or list of classes to the pictures in hand, with no wait."""
        self.classes.follow(classifier)
        if self.settled:
            self.settled.answer = self.judge(self.settled, classifier, lean=False)
            self._take(self.settled.answer)
        if self._rival:
            self._rival.answer = self.judge(self._rival, classifier, lean=False)

    def start_afresh(self) -> None:
        """The frames to come are of another stream. The state stands until they differ."""
        self._rival, self._steadiness = None, Steadiness()
        if self.settled:
            self.settled.thumbnail = None

    def move(self, box: Box) -> None:
        self.start_afresh()
        self.box, self.settled = box, None

    def go_offline(self) -> None:
        self.start_afresh()
        self.settled, self.state, self.since = None, NO_ANSWER, None

    def _take(self, new: Answer) -> None:
        if not new.agrees_with(self.state):
            self.since = time.time()
        self.state = new

"""A box in a camera's frame, and its state. Only the event loop reads or changes a region."""

import math
import time
from dataclasses import replace

import numpy as np

from fog_service.cameras.knocks import HEIGHT, STILL, Shift
from fog_service.cameras.wavering import Wavering
from fog_service.features.likeness import CHANGE_LEVELS, difference, is_noise
from fog_service.pictures import NO_ANSWER, WHOLE, Answer, Box, Origin, Picture, Thing
from fogsieve.replies.cameras import FoundThing, FrameAnswer, RegionAnswer
from fogsieve.steadiness import Steadiness

# However still a region seems, the CNN sees it this often, for changes too faint for a thumbnail.
REFRESH_SECONDS = 30
# Of the frame: a tenth, and one pixel for its rounding. A region follows no larger shift.
FOLLOWED_SHARE = 0.1 + 1 / HEIGHT
# Looks are up to 2 s apart. A hold below the first of these needs every frame all the time, and
# one below the second needs them while a change is under way.
SHORT_HOLD_SECONDS, LONG_HOLD_SECONDS = 3, 30
LOOKS_A_HOLD = 4  # by the CNN, in a scene that moves all the time and keeps its state


class Region:
    """Frames are compared with the last one that the CNN saw, so that slow drift adds up."""

    def __init__(self, origin: Origin, box: Box, hold: float | None = None) -> None:
        self.origin, self.box, self.hold = origin, box, hold
        self.counting = False  # its answers are counts of things, not labels
        self.drawn_at = STILL  # the camera's shift when the box was drawn or confirmed
        self.state = NO_ANSWER
        self.since: float | None = None
        self.settled: Picture | None = None  # the last that agreed with the state
        self.rival: Picture | None = None  # the last of another answer, not yet steady
        self.basis: object = None  # of the judge that answered those two
        self._anchor: Picture | None = None  # the one that began the state
        self._steadiness = Steadiness(hold)
        self._wavering = Wavering()

    @property
    def changing(self) -> bool:
        return self.rival is not None

    @property
    def wants_every_frame(self) -> bool:
        if self.hold is None:
            return self._steadiness.waiting
        return self.hold < (LONG_HOLD_SECONDS if self.changing else SHORT_HOLD_SECONDS)

    @property
    def latest(self) -> Answer:
        """That of its last picture, steady or not."""
        return self.rival.answer if self.rival else self.state

    def has_moved(self, shift: Shift) -> bool:
        """Whether the camera, at that shift, is too far off for the box to follow."""
        return (
            self.box != WHOLE
            and max(map(abs, shift.less(self.drawn_at).fractions)) > FOLLOWED_SHARE
        )

    def followed(self, shift: Shift) -> list[float]:
        """How far right and down it is from where it was drawn."""
        stays = self.box == WHOLE or self.has_moved(shift)
        return (STILL if stays else shift.less(self.drawn_at)).fractions

    def place(self, shift: Shift) -> Box:
        """Where it is at that shift. What has left the frame is cut off."""
        return Box(*np.clip(np.add(self.box, 2 * self.followed(shift)), 0, 1).tolist())

    def is_in_view(self, shift: Shift) -> bool:
        return not self.has_moved(shift) and self.place(shift).area > self.box.area / 2

    def leaning(self, picture: Picture) -> Answer:
        """The state, if only noise parts the picture from the one that began it."""
        return self.state if self._anchor and is_noise(self._anchor, picture) else NO_ANSWER

    def recognise(self, thumbnail: bytes, at: float, regular: bool) -> Picture | None:
        """The picture whose answer holds for this one too, or None if the CNN must see it."""
        settled, rival = self.settled, self.rival
        from_settled = difference(settled.thumbnail, thumbnail) if settled else math.inf
        if rival:
            from_rival = difference(rival.thumbnail, thumbnail)
            # In a moving scene no two frames match, and the CNN would run on each. So until the
            # verdict is due, a frame counts for the rival if it is more like that than the state.
            is_decisive = regular or self._steadiness.is_due(at)
            if from_rival <= from_settled and (from_rival <= CHANGE_LEVELS or not is_decisive):
                return rival
        if settled and from_settled <= CHANGE_LEVELS and at - settled.time < REFRESH_SECONDS:
            return settled
        if (
            settled
            and not (rival or regular)
            and at - settled.time < (self.hold or 0) / LOOKS_A_HOLD
        ):
            return settled
        return None

    def see(self, picture: Picture, at: float) -> None:
        """Take in one frame of a stream."""
        if picture.answer.agrees_with(self.state) or not picture.was_seen:  # as out of view
            self._steadiness.same(at)
            self.settle(picture)
        elif self._wavers(picture, at):
            self._steadiness.same(at)
            self.rival = picture
        elif self._steadiness.different(picture.answer.gist, at):
            self.settle(picture)
        else:
            self.rival = picture

    def see_posted(self, picture: Picture, at: float) -> None:
        """Take in a picture that stands by itself. Without a hold it needs no second one."""
        if self.hold:
            self.see(picture, at)
        elif self._wavers(picture, at):
            self.rival = picture
        else:
            self.settle(picture)

    def _wavers(self, picture: Picture, at: float) -> bool:
        return self.hold is None and self._wavering.holds_back(self.state, picture.answer, at)

    def settle(self, picture: Picture) -> None:
        """Make this picture's answer the state."""
        self._wavering.settle(self.state, picture.answer)
        if not picture.answer.agrees_with(self.state):
            self.since, self._anchor = time.time(), None
        self._anchor = self._anchor or picture
        self.settled, self.rival, self.state = picture, None, picture.answer

    def revise(self, settled: Picture | None, rival: Picture | None) -> None:
        """Take the pictures in hand with new answers, and with no wait."""
        self._anchor = None
        if settled:
            self.settle(settled)
        self.rival = rival
        if rival and rival.answer.agrees_with(self.state):
            self.see(rival, rival.time)

    def start_afresh(self) -> None:
        """The frames to come are of another stream. The state stands until they differ."""
        self.rival, self._steadiness = None, Steadiness(self.hold)
        self.settled = self.settled and replace(self.settled, thumbnail=b"")

    def set_hold(self, hold: float | None) -> None:
        if hold != self.hold:
            self.hold, self._steadiness = hold, Steadiness(hold)

    def rename(self, origin: Origin) -> None:
        self.origin = origin
        self.rival = self.rival and replace(self.rival, name=str(origin), origin=origin)
        self.settled = self.settled and replace(self.settled, name=str(origin), origin=origin)

    def move(self, box: Box, drawn_at: Shift) -> None:
        self.start_afresh()
        self.box, self.drawn_at, self.settled = box, drawn_at, None

    def go_offline(self) -> None:
        self.start_afresh()
        self.settled, self.state, self.since = None, NO_ANSWER, None


def row_of(answer: Answer, counting: bool) -> RegionAnswer:
    return {
        "label": answer.label,
        "confidence": answer.confidence,
        "unknown": answer.unknown,
        "counts": dict(answer.counts or ()) if counting else None,
        "unnamed": answer.unnamed if counting else None,
    }


def reply_for(picture: Picture, counting: bool) -> FrameAnswer:
    things = list(map(thing_row, picture.scene.things if picture.scene else ()))
    return {**row_of(picture.answer, counting), "things": things if counting else None}


def thing_row(thing: Thing) -> FoundThing:
    box, label, confidence = thing
    return {"label": label, "confidence": confidence, "unknown": label is None, "box": list(box)}

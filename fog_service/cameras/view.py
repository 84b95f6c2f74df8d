"""What a camera's frames say of the camera itself: whether it has moved, frozen or gone dark."""

import asyncio
import time

import numpy as np

from fog_service.cameras import knocks
from fog_service.cameras.frames import WHOLE, Box, Frame
from fog_service.cameras.knocks import Shift
from fog_service.features.likeness import is_blank
from fog_service.pictures import Pixels

FOLLOWED_SHARE = 0.1  # of the frame; a camera that shifts further has moved
FROZEN_SECONDS = 600


class View:
    """Boxes are drawn on the reference frame: the first that came after they were last drawn."""

    def __init__(self, reference: bytes | None = None, shift: Shift | None = None) -> None:
        self.reference, self.shift = reference, shift or Shift()
        self.blank = False  # the last frame that was inspected
        self._file: bytes | None = None  # the last snapshot
        self._first_seen = self._last_seen = time.monotonic()  # that very file

    @property
    def has_moved(self) -> bool:
        # One pixel more, for the rounding of a shift of just that share.
        return max(map(abs, self.shift.fractions)) > FOLLOWED_SHARE + 1 / knocks.HEIGHT

    @property
    def is_frozen(self) -> bool:
        return self._last_seen - self._first_seen >= FROZEN_SECONDS

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._last_seen

    @property
    def followed(self) -> list[float]:
        """How far right and down the regions are from where they were drawn."""
        return Shift().fractions if self.has_moved else self.shift.fractions

    def place(self, box: Box) -> Box:
        """Where a box is in the present frames. What has left the frame is cut off."""
        if box == WHOLE:
            return box
        moved = np.clip(np.add(box, 2 * self.followed), 0, 1).tolist()
        return Box(*moved) if moved[0] < moved[2] and moved[1] < moved[3] else box

    def shows(self, box: Box) -> bool:
        """Whether the camera is where it can be followed, with most of that box in its frame."""
        before, after = np.array(box), np.clip(np.add(box, 2 * self.followed), 0, 1)
        share = np.prod((after[2:] - after[:2]) / (before[2:] - before[:2]))
        return not self.has_moved and bool(share > 0.5)

    def begin_anew(self) -> None:
        """The boxes are right for the frames to come."""
        self.reference, self.shift = None, Shift()

    def note(self, frame: Frame) -> None:
        self._last_seen = time.monotonic()
        if frame.file is None or frame.file != self._file:
            self._file, self._first_seen = frame.file, self._last_seen

    async def inspect(self, pixels: Pixels, follow: bool) -> None:
        """A camera that looks only at its whole frame has nothing to `follow`."""
        self.blank, self.reference, self.shift = await asyncio.to_thread(
            _inspect, pixels, follow, self.reference, self.shift
        )


def _inspect(
    pixels: Pixels, follow: bool, reference: bytes | None, shift: Shift
) -> tuple[bool, bytes | None, Shift]:
    if (blank := is_blank(pixels)) or not follow:
        return blank, reference, shift
    grey = knocks.grey(pixels)
    if reference is None:  # with a shift, after the restart of a node that stores no pictures
        back = Shift(-shift.right, -shift.down)
        return blank, knocks.shifted(grey, back).astype(np.uint8).tobytes(), shift
    stored = np.frombuffer(reference, np.uint8).reshape(grey.shape)
    return blank, reference, knocks.find(stored, grey, shift)

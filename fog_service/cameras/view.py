"""What a camera's frames say of the camera itself: whether it has moved, frozen or gone dark."""

import asyncio
import time

import numpy as np

from fog_service.cameras import knocks
from fog_service.cameras.frames import Frame
from fog_service.cameras.knocks import STILL, Shift
from fog_service.features.likeness import is_blank
from fog_service.pictures import Pixels

FROZEN_SECONDS = 600


class View:
    """`shift` adds up all the knocks that the camera has had.

    Frames are compared with a reference frame. `base` is the shift that it was taken at.
    """

    def __init__(
        self, reference: bytes | None = None, base: Shift = STILL, shift: Shift = STILL
    ) -> None:
        self.reference, self.base, self.shift = reference, base, shift
        self._seen = shift  # in the last frame that was inspected
        self.blank = False  # the last frame that was inspected
        self._file: bytes | None = None  # the last snapshot
        self._first_seen = self._last_seen = time.monotonic()  # that very file

    @property
    def is_frozen(self) -> bool:
        return self._last_seen - self._first_seen >= FROZEN_SECONDS

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._last_seen

    def note(self, frame: Frame) -> None:
        self._last_seen, frame.shift = time.monotonic(), self.shift
        if frame.file is None or frame.file != self._file:
            self._file, self._first_seen = frame.file, self._last_seen

    async def inspect(self, pixels: Pixels, follow: bool, in_stream: bool = False) -> None:
        """A camera that looks only at its whole frame has nothing to `follow`.

        In a stream, a small shift counts once two frames have shown it, since poles sway.
        """
        base = self.base if self.reference else self.shift
        self.blank, self.reference, found = await asyncio.to_thread(
            _inspect, pixels, follow, self.reference, self.shift.less(base)
        )
        seen = base.plus(found)
        is_small = max(map(abs, seen.less(self.shift))) <= 2 * knocks.SWAY
        if seen == self._seen or not (in_stream and is_small):
            self.shift = seen
        self.base, self._seen = base, seen


def _inspect(
    pixels: Pixels, follow: bool, reference: bytes | None, last: Shift
) -> tuple[bool, bytes | None, Shift]:
    if (blank := is_blank(pixels)) or not follow:
        return blank, reference, last
    grey = knocks.grey(pixels)
    if reference is None:
        return blank, grey.tobytes(), last
    return (
        blank,
        reference,
        knocks.find(np.frombuffer(reference, np.uint8).reshape(grey.shape), grey, last),
    )

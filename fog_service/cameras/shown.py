"""The frames that users were shown lately, so that a lesson is about the one that they saw."""

import time

from fog_service.cameras.frames import Frame
from fogsieve.errors import ConflictError

KEPT_SECONDS = 600  # after it was last shown
MOST_BYTES = 192 * 2**20  # of all cameras together: about 60 frames of 1080p video


class ShownFrames:
    def __init__(self) -> None:
        self._frames: dict[tuple[str, str], tuple[Frame, float]] = {}  # the oldest first

    def add(self, camera: str, frame: Frame) -> None:
        self._frames.pop((camera, frame.id), None)
        self._frames[camera, frame.id] = frame, time.monotonic()
        self.forget_old()

    def get(self, camera: str, id: str) -> Frame:
        if (camera, id) not in self._frames:
            raise ConflictError("the node no longer has that frame: look again, and then teach")
        return self._frames[camera, id][0]

    def forget_old(self) -> None:
        size = sum(frame.size for frame, _ in self._frames.values())
        for key, (frame, shown) in list(self._frames.items()):
            if size > MOST_BYTES or time.monotonic() - shown > KEPT_SECONDS:
                size -= frame.size
                del self._frames[key]

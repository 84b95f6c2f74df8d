"""A camera's picture: crops for the CNN, and thumbnails that show whether it is needed."""

import io
import secrets
from collections.abc import Sequence

from PIL import Image

from fog_service.cameras.knocks import STILL
from fog_service.features import likeness
from fog_service.features.decoding import decode_whole
from fog_service.pictures import Box, Pixels

SHOWN_QUALITY = 80


class Frame:
    """Its methods take milliseconds, so call them in a thread."""

    file: bytes | None = None  # of a snapshot
    shift = STILL  # of its camera, once it has been looked at
    size = 0  # the bytes that it holds once it is released

    def __init__(self, time: float, regular: bool) -> None:
        self.id = secrets.token_hex(8)
        self.time = time  # seconds, on a clock of the feed's own
        self.regular = regular  # for every region, not only for those that seem to be changing

    def pixels(self) -> Pixels:
        """RGB, at full resolution."""
        raise NotImplementedError

    def planes(self) -> Sequence[Pixels]:
        """Brightness and colour, in whichever form costs least."""
        return [self.pixels()]

    def release(self) -> None:
        """Free what can be made again."""

    def thumbnails(self, boxes: Sequence[Box]) -> list[bytes]:
        planes = self.planes()
        return [likeness.thumbnail([box.cut(plane) for plane in planes]) for box in boxes]

    def jpeg(self, box: Box, longest_side: int | None) -> bytes:
        image, file = Image.fromarray(box.cut(self.pixels())), io.BytesIO()
        self.release()
        image.thumbnail((longest_side or max(image.size),) * 2)
        image.save(file, "JPEG", quality=SHOWN_QUALITY, subsampling="4:4:4")
        return file.getvalue()


class Still(Frame):
    """An image file. Its methods raise InvalidError if it cannot be read."""

    def __init__(self, data: bytes, time: float, regular: bool = True) -> None:
        super().__init__(time, regular)
        self._data = self.file = data
        self.size = len(data)
        self._decoded: Pixels | None = None

    def pixels(self) -> Pixels:
        if (pixels := self._decoded) is None:
            pixels = self._decoded = decode_whole(self._data)
        return pixels

    def release(self) -> None:
        self._decoded = None

"""Decoding video without the frames that damage has reached.

Most frames are stored as changes to earlier ones. So after one damaged frame all are wrong until
the next key frame, although the decoder reports only the first.
"""

from contextlib import suppress
from typing import Any, cast

import av
import numpy as np

from fogsieve import limits

# These decoders hide damage unless they are told to be strict. The others mark the frame.
HIDING_DAMAGE = ("hevc", "mjpeg")
STRICT = {"err_detect": "explode"}


class DamagedError(Exception):
    """This packet, or one that it depends on, is damaged."""


class Codec:
    """What it takes to decode one stream. It outlives the container that the stream came from."""

    def __init__(self, model: av.VideoCodecContext) -> None:
        self._name, self._extradata = model.name, model.extradata
        self._shape = model.width, model.height, model.pix_fmt
        self._is_strict: bool | None = None if self._name in HIDING_DAMAGE else False

    def new_decoder(self) -> "Decoder":
        return Decoder(self, self._new_context())

    def options(self, packet: "av.Packet[av.VideoStream]") -> dict[str, Any]:
        """For a decoder that starts with this packet.

        Some cameras put a harmless flaw into every key frame, and a strict decoder would give none
        of their frames. So the stream's first packet decides whether to be strict.
        """
        options: dict[str, Any] = {"max_pixels": str(limits.IMAGE_PIXELS)}
        if self._is_strict is None:
            trial = self._new_context()
            trial.options, trial.thread_count = options | STRICT, 1
            try:
                trial.decode(packet)
                self._is_strict = True
            except av.FFmpegError:
                self._is_strict = False
        return options | STRICT if self._is_strict else options

    def _new_context(self) -> av.VideoCodecContext:
        context = av.CodecContext.create(self._name, "r")
        assert isinstance(context, av.VideoCodecContext)
        context.extradata = self._extradata
        width, height, pixel_format = self._shape
        if self._name == "rawvideo" and pixel_format:
            context.width, context.height, context.pix_fmt = width, height, pixel_format
        return context


class Decoder:
    def __init__(self, codec: Codec, context: av.VideoCodecContext) -> None:
        self._codec, self._context = codec, context
        context.thread_count = 1  # threads cost memory and delay, and report damage late
        self._awaits_key = context.name in HIDING_DAMAGE
        self._key_pts: int | None = None

    def decode(self, packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        """The frames that are ready; with None, the last ones.

        Raises DamagedError for every packet from a damaged one to the next sound key frame.
        """
        if packet is not None and packet.is_keyframe:
            self._awaits_key, self._key_pts = False, packet.pts
            if not self._context.is_open:
                self._context.options = self._codec.options(packet)
        if self._awaits_key:
            raise DamagedError
        try:
            if packet is None or not packet.is_corrupt:
                frames = self._context.decode(packet)
                damaged = [frame for frame in frames if self._is_damaged(frame)]
                if all(map(self._precedes_key, damaged)):
                    return [frame for frame in frames if frame not in damaged]
        except av.FFmpegError:
            pass
        self._awaits_key = True
        with suppress(av.FFmpegError):
            self._context.decode(None)  # or the damaged frame may come out with the next key frame
        self._context.flush_buffers()
        raise DamagedError

    def _precedes_key(self, frame: av.VideoFrame) -> bool:
        """A decoder that reorders frames gives some after it has taken the next key frame."""
        return frame.pts is not None and self._key_pts is not None and frame.pts < self._key_pts

    def _is_damaged(self, frame: av.VideoFrame) -> bool:
        return frame.is_corrupt or (self._context.name == "hevc" and _has_holes(frame))


def _has_holes(frame: av.VideoFrame) -> bool:
    """Whether blocks were never written. They are all zeros, a green that no real colour has."""
    sample = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    colours = [
        np.frombuffer(cast(bytes, plane), sample).reshape(plane.height, -1)[
            4::8, 4 : plane.width : 8
        ]
        for plane in frame.planes[1:3]
    ]
    return len(colours) == 2 and not np.logical_or(*colours).all()

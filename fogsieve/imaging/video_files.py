"""The sound frames of a video file, with their times."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO

import av

from fogsieve.errors import InvalidError, NotFoundError
from fogsieve.imaging import video_endings
from fogsieve.imaging.video import open_video
from fogsieve.imaging.video_damage import HIDING_DAMAGE, Codec, DamagedError, Decoder
from fogsieve.imaging.video_times import Shown, Timeline

USUAL_RATE = 25  # frames a second, where a file does not say
# With no protocol but the open file, a playlist in disguise leads nowhere.
OPTIONS = {"protocol_whitelist": "none"}


def frames(path: str) -> Iterator[Shown]:
    """Damaged stretches are passed over. A file that is cut short ends with an InvalidError."""
    if not Path(path).exists():
        raise NotFoundError(f"there is no file {path}")
    try:
        with Path(path).open("rb") as file, open_video(file, container_options=OPTIONS) as video:
            if not video.streams.video or video.streams.video[0].codec_context is None:
                raise InvalidError(f"{path} holds no video")
            reading, end = _Reading(video), 0.0
            for shown in reading.frames():
                yield shown
                end = shown.until
            if reading.is_cut_short(file, end):
                minutes, seconds = divmod(round(end, 1), 60)
                raise InvalidError(
                    f"{path} is cut short, and ends at {minutes:.0f}:{seconds:04.1f}:"
                    " copy it again, or wait until it is written"
                )
    except av.FFmpegError as error:
        raise InvalidError(f"{path} is not a video, or is cut short ({error.strerror})") from None


class _Reading:
    def __init__(self, video: av.container.InputContainer) -> None:
        self._video, self._stream = video, video.streams.video[0]
        self._flags = av.format.Flags(video.format.flags)
        self._tick = float(self._stream.time_base or 1)
        self._usual_step = 1 / float(self._stream.guessed_rate or USUAL_RATE)
        self._ends_in_a_packet = False

    def frames(self) -> Iterator[Shown]:
        packets = self._packets()
        if (first := next(packets, None)) is None:
            return
        # An MP4 file that was trimmed begins with packets that are not to be shown.
        start = self._stream.start_time if first.is_discard else first.pts
        has_joints = av.format.Flags.ts_discont in self._flags
        timeline = Timeline(self._tick, self._usual_step, start or 0, has_joints)
        yield from timeline.place(self._decoded(chain([first], packets)))

    def is_cut_short(self, file: IO[bytes], end: float) -> bool:
        """Ask once the frames have been read, as far as `end` seconds."""
        stated_end = (self._video.duration or 0) / av.time_base
        return (
            self._ends_in_a_packet
            or video_endings.lacks_bytes(file, self._video.format.name)
            or (end < stated_end - 1 and video_endings.ends_blank(file))
        )

    def _packets(self) -> Iterator["av.Packet[av.VideoStream]"]:
        is_raw = av.format.Flags.no_timestamps in self._flags
        for number, packet in enumerate(self._video.demux(self._stream)):
            if is_raw:  # so that the frames after a damaged stretch keep their times
                packet.pts = packet.dts = round(number * self._usual_step / self._tick)
            if packet.size:
                self._ends_in_a_packet = packet.is_corrupt
                # The mark is also at each joint of MPEG-TS, so it counts only where it is needed.
                packet.is_corrupt &= self._stream.codec_context.name in HIDING_DAMAGE
                yield packet

    def _decoded(
        self, packets: Iterable["av.Packet[av.VideoStream]"]
    ) -> Iterator[av.VideoFrame | None]:
        """With None where there is damage."""
        context = self._stream.codec_context
        decoder, stamps = Decoder(Codec(context), context), deque[int](maxlen=2)
        for packet in packets:
            if packet.dts is not None:
                stamps.append(packet.dts)
            try:
                yield from decoder.decode(packet)
            except DamagedError:
                yield None
        with suppress(DamagedError):
            for number, frame in enumerate(decoder.decode(None), start=1):
                if stamps:  # no packet pushed it out, so it has the stamp that one would have had
                    frame.dts = stamps[-1] + number * (stamps[-1] - stamps[0])
                yield frame

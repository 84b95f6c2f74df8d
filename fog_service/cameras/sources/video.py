"""Video that FFmpeg reads, from RTSP cameras and capture devices, by a thread each."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import closing, suppress
from typing import cast

import av

from fog_service.cameras.frames import Frame
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.held_packets import HeldPackets, Packet
from fog_service.cameras.sources.pace import LONGEST_WAIT_SECONDS, SHORTEST_WAIT_SECONDS, Pace
from fogsieve.errors import FogsieveError, UnavailableError
from fogsieve.imaging.video_damage import Codec

# Video is given up when no frame of it could be decoded for this many of the camera's usual waits:
# 70 s for an ordinary one, which is longer than any leaves between key frames.
UNDECODED_WAITS = 10
# Or for this many, if several key frames have come in that time.
DAMAGED_WAITS, DAMAGED_KEYS = 2, 4
# A larger step in a stream's timestamps is a jump of its clock. Reordered frames step back.
STEP_SECONDS = (-1, 5)
STUCK_SECONDS = LONGEST_WAIT_SECONDS + 1  # by when FFmpeg has given up a connection that is silent

Open = Callable[[float | None], av.container.InputContainer]  # given the longest wait for a packet
Explain = Callable[[av.FFmpegError], FogsieveError]


async def frames(
    address: str, open_: Open, explain: Explain, viewer: Viewer, pace: Pace
) -> AsyncGenerator[Frame, None]:
    reader = _Reader(address, open_, explain, viewer, pace)
    reader.start()
    try:
        while not reader.failure:
            reader.news.clear()
            held = reader.held
            if held and held.is_due(viewer.wants_every_frame()):
                async with viewer.turns.take():
                    frame = await asyncio.to_thread(held.take, viewer.wants_every_frame())
                if frame:
                    yield frame
                    reader.note_decoded()
            elif held and pace.is_overdue:
                raise pace.silent()
            else:
                with suppress(TimeoutError):
                    wait = pace.seconds_left if held else math.inf
                    async with asyncio.timeout(min(wait, SHORTEST_WAIT_SECONDS)):
                        await reader.news.wait()
            if held and reader.is_undecodable:
                raise UnavailableError("the camera sends video, but no frame of it can be decoded")
        raise reader.failure
    finally:
        reader.unwanted = True


class _Reader(threading.Thread):
    """Only takes packets off the connection, so that it never falls behind the camera."""

    def __init__(
        self, address: str, open_: Open, explain: Explain, viewer: Viewer, pace: Pace
    ) -> None:
        super().__init__(name="camera", daemon=True)
        self._open, self._explain, self._viewer, self._pace = open_, explain, viewer, pace
        self._loop = asyncio.get_running_loop()
        self.news = asyncio.Event()
        self.held: HeldPackets | None = None
        self.failure: FogsieveError | None = None
        self.unwanted = False
        self._address = address
        self._last_packet = self._last_decoded = time.monotonic()
        self._keys = 0  # since a frame was last decoded
        # PyAV's timeout takes the interpreter's lock for every few bytes, which on a busy node
        # makes the reader fall behind. Without it, a camera that sends reports but no video holds
        # a reader for as long as it likes. So it is used while there is such a reader already.
        readers = (each for each in threading.enumerate() if isinstance(each, _Reader))
        is_stuck = any(each._is_stuck and each._address == address for each in readers)
        self._patience = LONGEST_WAIT_SECONDS if is_stuck else None

    def note_decoded(self) -> None:
        self._last_decoded, self._keys = time.monotonic(), 0

    @property
    def is_undecodable(self) -> bool:
        waits = DAMAGED_WAITS if self._keys >= DAMAGED_KEYS else UNDECODED_WAITS
        return self._last_packet - self._last_decoded > waits * self._pace.usual_wait

    @property
    def _is_stuck(self) -> bool:
        return self.unwanted and time.monotonic() - self._last_packet > STUCK_SECONDS

    def run(self) -> None:
        # PyAV's errors quote the URL, password and all, so only their `strerror` is passed on.
        try:
            with self._open(self._patience) as container:
                self._read(container)
            is_silent = self._pace.seconds_left < 1
            ended = UnavailableError("the camera ended its stream")
            self.failure = self._pace.silent() if is_silent else ended
        except FogsieveError as error:
            self.failure = error.with_traceback(None)
        except av.FFmpegError as error:
            if not self.held:
                self.failure = self._explain(error)
            elif isinstance(error, av.ExitError | TimeoutError):
                self.failure = self._pace.silent()
            else:
                self.failure = UnavailableError(f"the stream broke off ({error.strerror})")
        except Exception as error:
            self.failure = UnavailableError(f"reading the camera failed ({type(error).__name__})")
        self._wake()

    def _read(self, container: av.container.InputContainer) -> None:
        stream = next(iter(container.streams.video), None)
        if stream is None or stream.codec_context is None:
            raise UnavailableError("the camera sends no video that can be read: choose H.264 there")
        if self.unwanted:
            return
        self._pace.connect()  # opening may have taken long, and has had a limit of its own
        self.note_decoded()
        self.held = held = HeldPackets(Codec(stream.codec_context).new_decoder)
        only_keys = stream.codec_context.codec.intra_only
        is_device = "v4l2" in container.format.name
        with closing(self._timed_packets(container, stream)) as packets:
            for packet in packets:
                # Where every frame is a key frame, those between looks are of no use.
                wants_every_frame = self._viewer.wants_every_frame()
                if wants_every_frame or not only_keys or held.wants_key_at(packet.time):
                    self._keys += packet.key
                    held.add(_copy(packet) if is_device else packet)
                del packet  # which a traceback would keep until after its device is closed
                if not self.news.is_set() and held.is_due(wants_every_frame):
                    self._wake()

    def _timed_packets(
        self, container: av.container.InputContainer, stream: av.VideoStream
    ) -> Generator[Packet, None, None]:
        clock, tick, follows_loss = _Clock(), float(stream.time_base or 0), False
        data = None
        try:
            for data in container.demux(stream):
                if self.unwanted:
                    return
                if not data.size:  # a device's damaged frame, or else the last packet of all
                    follows_loss = True
                    continue
                self._last_packet = time.monotonic()
                self._pace.note_frame()
                seconds = clock.read(None if data.pts is None else data.pts * tick)
                data.pts, data.dts = round(seconds * 1000), None
                data.is_corrupt |= follows_loss and not data.is_keyframe
                follows_loss = False
                yield Packet(data, seconds, data.is_keyframe)
                self._viewer.count_bytes(data.size)
        finally:
            del data  # likewise

    def _wake(self) -> None:
        with suppress(RuntimeError):  # the node has stopped
            self._loop.call_soon_threadsafe(self.news.set)


def _copy(packet: Packet) -> Packet:
    """A device's packets, and raw frames made from them, are in memory that closing it unmaps."""
    data, copy = packet.data, cast("av.Packet[av.VideoStream]", av.Packet(packet.data.size))
    copy.update(data)
    copy.pts, copy.is_keyframe, copy.is_corrupt = data.pts, data.is_keyframe, data.is_corrupt
    return packet._replace(data=copy)


class _Clock:
    """A stream's own time, which network delays do not disturb, with its jumps taken out."""

    def __init__(self) -> None:
        self._offset = math.nan
        self._last = 0.0
        self._arrived = time.monotonic()

    def read(self, stamp: float | None) -> float:
        now = time.monotonic()
        seconds = math.nan if stamp is None else stamp + self._offset
        if not STEP_SECONDS[0] < seconds - self._last < STEP_SECONDS[1] or seconds == self._last:
            seconds = self._last + max(now - self._arrived, 0.001)
            self._offset = math.nan if stamp is None else seconds - stamp
        self._last, self._arrived = seconds, now
        return seconds

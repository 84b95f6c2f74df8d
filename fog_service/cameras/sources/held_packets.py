"""Compressed video, decoded only as far as somebody looks.

A key frame decodes by itself, so while nothing seems to change only key frames are decoded, for a
fifth of the cost. The packets after one are held, in case what it shows has to be followed up.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import av
import numpy as np

from fog_service.cameras.frames import Frame
from fog_service.cameras.sources.feed import LOOK_SECONDS
from fog_service.pictures import Pixels
from fogsieve.imaging.video_damage import DamagedError, Decoder

# The longest wait for a key frame that still reports a change within 3 s. It covers the usual
# "2 s" of 60 frames at 29.97 a second, and of 50 at 24.
LONGEST_GAP_SECONDS = 2.1
MOST_BEHIND_SECONDS = 2 * LONGEST_GAP_SECONDS  # a viewer further behind skips to the present
MOST_HELD_BYTES = 32 * 2**20  # 16 s of a 4K stream, reached only where nobody gets a turn
PLANAR_FORMATS = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "gray")


class Packet(NamedTuple):
    data: "av.Packet[av.VideoStream]"  # its pts is `time` in milliseconds
    time: float
    key: bool


class VideoFrame(Frame):
    def __init__(self, frame: av.VideoFrame, time: float, regular: bool) -> None:
        super().__init__(time, regular)
        self._frame = frame
        self.size = sum(plane.buffer_size for plane in frame.planes)
        self._converting = threading.Lock()  # PyAV converts through state kept in the frame

    def pixels(self) -> Pixels:
        with self._converting:
            return np.asarray(self._frame.to_ndarray(format="rgb24", threads=1), np.uint8)

    def planes(self) -> Sequence[Pixels]:
        if self._frame.format.name not in PLANAR_FORMATS:
            return super().planes()
        return [
            np.frombuffer(cast(bytes, plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]
            for plane in self._frame.planes
        ]


class HeldPackets:
    """One thread may add packets while another takes frames, in one of three ways:

    - Keys only, as a rule: the newest key frame is decoded by itself, and all before it dropped.
    - Following up, while the taker wants every frame: the packets after that one, one by one.
    - Everything, where key frames are rare or not whole: all that is held, for its last frame.
    """

    def __init__(self, new_decoder: Callable[[], Decoder]) -> None:
        self._new_decoder = new_decoder
        self._lock = threading.Lock()  # for all but the decoder, which is the taker's
        self._held: deque[Packet] = deque()
        self._held_bytes = 0
        self._newest_key: Packet | None = None
        self._keys_are_rare = False
        self._keys_are_whole = True  # not so with intra refresh, which spreads one over frames
        self._interrupted = False  # packets were dropped, so the decoder must start afresh
        self._decoder: Decoder | None = None
        self._looked = self._shown = -math.inf  # the last regular frame's time, and any frame's

    def add(self, packet: Packet) -> None:
        with self._lock:
            if self._held_bytes > MOST_HELD_BYTES:
                self._drop_until(None)
                self._newest_key = None
            if previous := self._newest_key:
                is_overdue = packet.time - previous.time > LONGEST_GAP_SECONDS
                self._keys_are_rare = is_overdue or (self._keys_are_rare and not packet.key)
                if packet.key and self._keys_are_whole and self._holds(previous):
                    self._drop_until(previous)  # whose followers the taker may still want
            if packet.key:
                self._newest_key = packet
            if self._newest_key:
                self._held.append(packet)
                self._held_bytes += packet.data.size

    def wants_key_at(self, time: float) -> bool:
        return time - self._looked >= LOOK_SECONDS

    def is_due(self, every_frame: bool) -> bool:
        """Whether `take` has anything to do."""
        with self._lock:
            return bool(self._held) and (every_frame or self._is_look_due(self._held[-1]))

    def take(self, every_frame: bool) -> Frame | None:
        """The next frame, or else the newest that is worth a look. None if nothing decodes."""
        with self._lock:
            if not self._held:
                return None
            if every_frame and self._held[-1].time - self._held[0].time < MOST_BEHIND_SECONDS:
                count, key_alone = 1, False
            else:
                key = self._newest_key
                if key and self._keys_are_whole and self._holds(key):
                    self._drop_until(key)
                key_alone = self._held[0] is key and self._is_key_due(key)
                count = 1 if key_alone else len(self._held)
            packets = [self._pop() for _ in range(count)]
            if self._interrupted:
                self._decoder, self._interrupted = None, False
            regular = count > 1 or not every_frame or self._is_look_due(packets[-1])
        frame = self._decode_alone(packets[0]) if key_alone else self._decode(packets)
        if regular:
            self._looked = packets[-1].time
        time = packets[-1].time if frame is None or frame.pts is None else frame.pts / 1000
        if frame is None or time <= self._shown:
            return None
        self._shown = time
        return VideoFrame(frame, time, regular)

    def _is_key_due(self, key: Packet) -> bool:
        return self._keys_are_whole and self.wants_key_at(key.time)

    def _is_look_due(self, newest: Packet) -> bool:
        key = self._newest_key
        if key and key.time <= newest.time and self._is_key_due(key):
            return True
        decodes_all = self._keys_are_rare or not self._keys_are_whole
        return newest.time - self._looked >= (LOOK_SECONDS if decodes_all else LONGEST_GAP_SECONDS)

    def _decode(self, packets: list[Packet]) -> av.VideoFrame | None:
        """The last sound frame that they give."""
        self._decoder = self._decoder or self._new_decoder()
        last = None
        for packet in packets:
            try:
                frames = self._decoder.decode(packet.data)
            except DamagedError:
                continue
            last = frames[-1] if frames else last
        return last

    def _decode_alone(self, key: Packet) -> av.VideoFrame | None:
        # A new decoder frees the frames that the old one has gathered.
        self._decoder = decoder = self._new_decoder()
        try:
            if not (frames := decoder.decode(key.data)):
                # A decoder that reorders frames gives this one up only at its end, so the next
                # decoder must have the packet too.
                frames, self._decoder = decoder.decode(None), None
                with self._lock:
                    self._keys_are_whole = bool(frames)
                    if not self._interrupted:
                        self._held.appendleft(key)
                        self._held_bytes += key.data.size
        except DamagedError:
            return None
        return frames[0] if frames else None

    def _holds(self, packet: Packet) -> bool:
        return any(each is packet for each in self._held)

    def _pop(self) -> Packet:
        packet = self._held.popleft()
        self._held_bytes -= packet.data.size
        return packet

    def _drop_until(self, packet: Packet | None) -> None:
        while self._held and self._held[0] is not packet:
            self._pop()
            self._interrupted = True

"""RTSP cameras and capture devices, read through FFmpeg by a thread each."""

import asyncio
import math
import ssl
import threading
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from functools import partial
from urllib.parse import quote

import av

from fog_service.cameras.frames import Frame
from fog_service.cameras.sources import feed
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.held_packets import HeldPackets, Packet
from fogsieve import limits
from fogsieve.errors import FogsieveError, UnavailableError
from fogsieve.imaging.video import open_video
from fogsieve.secret_urls import SecretUrl

FIRST_FRAME_SECONDS = 65  # longer than any camera leaves between key frames
NEXT_FRAME_SECONDS = 2 * feed.SILENCE_SECONDS
# A larger step in a stream's timestamps is a jump of its clock. Reordered frames step back.
STEP_SECONDS = (-1, 5)
RTSP_OPTIONS = {
    "rtsp_transport": "tcp",  # lost UDP packets smear the picture
    "allowed_media_types": "video",
    "protocol_whitelist": "tcp,tls,rtp",
    "timeout": str(feed.SILENCE_SECONDS * 10**6),  # of each read, in microseconds
    # FFmpeg would decode seconds of video to learn what the first key frame tells.
    "probesize": "32",
    "analyzeduration": "1",
}

Open = Callable[[float | None], av.container.InputContainer]  # given the longest wait for a packet
Explain = Callable[[av.FFmpegError], FogsieveError]


def rtsp_frames(
    url: SecretUrl, login: tuple[str, str], viewer: Viewer
) -> AsyncGenerator[Frame, None]:
    user, password = (quote(part, safe="") for part in login)
    address = url.with_login(f"{user}:{password}@" if any(login) else "")
    checked = url.scheme == "rtsps" and feed.checks_certificate(url)
    # Said either way, since FFmpeg's default differs between its versions.
    options = RTSP_OPTIONS | {"tls_verify": "1" if checked else "0"}
    if checked:
        paths = ssl.get_default_verify_paths()
        options["ca_file"] = paths.cafile or paths.openssl_cafile

    def explain(error: av.FFmpegError) -> FogsieveError:
        if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
            return feed.login_refused(url)
        if isinstance(error, av.HTTPNotFoundError):
            return feed.no_such_path()
        if isinstance(error, av.ExitError | TimeoutError):
            return feed.unreachable(url, "no answer")
        if isinstance(error, ConnectionError):
            return feed.unreachable(url, str(error.strerror))
        if isinstance(error, OSError):
            doubt = f"; or else {feed.UNTRUSTED}" if checked else ""
            return UnavailableError(f"{feed.unreachable(url, str(error.strerror))}{doubt}")
        return UnavailableError(
            f"{url} gives no RTSP stream ({error.strerror}): check the port and the path"
        )

    return frames(address, partial(_open, address, "rtsp", options), explain, viewer)


def device_frames(path: str, viewer: Viewer) -> AsyncGenerator[Frame, None]:
    def explain(error: av.FFmpegError) -> FogsieveError:
        return UnavailableError(
            f"cannot open {path} ({error.strerror}): check that it is plugged in, that no other"
            " program uses it, and that the node's user is in the group `video`"
        )

    def open_device(patience: float | None) -> av.container.InputContainer:
        if "video4linux2,v4l2" not in av.formats_available:
            raise UnavailableError("capture devices work on Linux only")
        return _open(path, "v4l2", {}, patience)

    return frames(path, open_device, explain, viewer)


def _open(
    address: str, format: str, options: dict[str, str], patience: float | None
) -> av.container.InputContainer:
    timeout = (feed.SILENCE_SECONDS, patience)
    return open_video(address, format=format, container_options=options, timeout=timeout)


async def frames(
    address: str, open_: Open, explain: Explain, viewer: Viewer
) -> AsyncGenerator[Frame, None]:
    reader = _Reader(address, open_, explain, viewer)
    reader.start()
    deadline = time.monotonic() + FIRST_FRAME_SECONDS
    try:
        while not reader.failure:
            reader.news.clear()
            held = reader.held
            if not (held and held.is_due(viewer.wants_every_frame())):
                with suppress(TimeoutError):
                    async with asyncio.timeout(feed.SILENCE_SECONDS / 2):
                        await reader.news.wait()
                if time.monotonic() - reader.last_packet > feed.SILENCE_SECONDS:
                    raise UnavailableError(feed.SILENT)
            else:
                async with viewer.turns.take():
                    frame = await asyncio.to_thread(held.take, viewer.wants_every_frame())
                if frame:
                    yield frame
                    deadline = time.monotonic() + NEXT_FRAME_SECONDS
                    continue
            if time.monotonic() >= deadline:
                raise UnavailableError("the camera sends video, but no frame of it can be decoded")
        raise reader.failure
    finally:
        reader.unwanted = True


class _Reader(threading.Thread):
    """Only takes packets off the connection, so that it never falls behind the camera."""

    def __init__(self, address: str, open_: Open, explain: Explain, viewer: Viewer) -> None:
        super().__init__(name="camera", daemon=True)
        self._open, self._explain, self._viewer = open_, explain, viewer
        self._loop = asyncio.get_running_loop()
        self.news = asyncio.Event()
        self.held: HeldPackets | None = None
        self.failure: FogsieveError | None = None
        self.unwanted = False
        self.last_packet = math.inf  # by the monotonic clock
        self._address = address
        # PyAV's timeout takes the interpreter's lock for every few bytes, which on a busy node
        # makes the reader fall behind. Without it, a camera that sends reports but no video holds
        # a reader for as long as it likes. So it is used while there is such a reader already.
        readers = (each for each in threading.enumerate() if isinstance(each, _Reader))
        is_stuck = any(each.unwanted and each._address == address for each in readers)
        self._patience = feed.SILENCE_SECONDS if is_stuck else None

    def run(self) -> None:
        # PyAV's errors quote the URL, password and all, so only their `strerror` is passed on.
        try:
            with self._open(self._patience) as container:
                self._read(container)
            is_silent = time.monotonic() - self.last_packet > feed.SILENCE_SECONDS - 1
            self.failure = UnavailableError(
                feed.SILENT if is_silent else "the camera ended its stream"
            )
        except FogsieveError as error:
            self.failure = error.with_traceback(None)
        except av.FFmpegError as error:
            if not self.held:
                self.failure = self._explain(error)
            elif isinstance(error, av.ExitError | TimeoutError):
                self.failure = UnavailableError(feed.SILENT)
            else:
                self.failure = UnavailableError(f"the stream broke off ({error.strerror})")
        except Exception as error:
            self.failure = UnavailableError(f"reading the camera failed ({type(error).__name__})")
        self._wake()

    def _read(self, container: av.container.InputContainer) -> None:
        stream = next(iter(container.streams.video), None)
        if stream is None or stream.codec_context is None:
            raise UnavailableError("the camera sends no video that can be read: choose H.264 there")
        self.held = held = HeldPackets(_decoder_maker(stream.codec_context))
        self.last_packet, clock = time.monotonic(), _Clock()
        tick = float(stream.time_base or 0)
        for packet in container.demux(stream):
            if self.unwanted or not packet.size:
                return
            self.last_packet = time.monotonic()
            seconds = clock.read(None if packet.pts is None else packet.pts * tick)
            packet.pts, packet.dts = round(seconds * 1000), None
            held.add(Packet(packet, seconds, packet.is_keyframe))
            self._viewer.count_bytes(packet.size)
            if not self.news.is_set() and held.is_due(self._viewer.wants_every_frame()):
                self._wake()

    def _wake(self) -> None:
        with suppress(RuntimeError):  # the node has stopped
            self._loop.call_soon_threadsafe(self.news.set)


def _decoder_maker(model: av.VideoCodecContext) -> Callable[[], av.VideoCodecContext]:
    name, extradata = model.name, model.extradata
    width, height, pixel_format = model.width, model.height, model.pix_fmt

    def new_decoder() -> av.VideoCodecContext:
        decoder = av.CodecContext.create(name, "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.extradata = extradata
        decoder.thread_count = 1  # threads cost memory and delay, and cameras share the cores
        decoder.options = {"max_pixels": str(limits.IMAGE_PIXELS)}
        if name == "rawvideo" and pixel_format:
            decoder.width, decoder.height, decoder.pix_fmt = width, height, pixel_format
        return decoder

    return new_decoder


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

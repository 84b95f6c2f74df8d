"""Opening a capture device, such as a USB camera, in the format that it is set to."""

import os
import struct
from collections.abc import AsyncGenerator

import av

from fog_service.cameras.frames import Frame
from fog_service.cameras.sources import video
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.pace import LONGEST_WAIT_SECONDS, Pace
from fogsieve.errors import FogsieveError, UnavailableError
from fogsieve.imaging.video import open_video

# Linux's `struct v4l2_format`: the type of buffer, then the width, height and format among others.
V4L2_FORMAT = struct.Struct("I0P8x4s188x")
VIDIOC_G_FMT = 0xC0005604 | V4L2_FORMAT.size << 16
VIDEO_CAPTURE = 1
# The driver's names for formats, and FFmpeg's.
FORMATS = {
    b"MJPG": "mjpeg",
    b"JPEG": "mjpeg",
    b"H264": "h264",
    b"YUYV": "yuyv422",
    b"UYVY": "uyvy422",
    b"YU12": "yuv420p",
    b"NV12": "nv12",
    b"RGB3": "rgb24",
    b"BGR3": "bgr24",
    b"GREY": "gray",
}


def frames(path: str, viewer: Viewer, pace: Pace) -> AsyncGenerator[Frame, None]:
    def explain(error: av.FFmpegError | OSError) -> FogsieveError:
        return UnavailableError(
            f"cannot open {path} ({error.strerror}): check that it is plugged in, that no other"
            " program uses it, and that the node's user is in the group `video`"
        )

    def open_device(patience: float | None) -> av.container.InputContainer:
        if "video4linux2,v4l2" not in av.formats_available:
            raise UnavailableError("capture devices work on Linux only")
        try:
            # FFmpeg keeps the size but would choose a raw format, for which USB may be too slow.
            format = FORMATS.get(_present_format(path))
        except OSError as error:
            raise explain(error) from None
        options = {"input_format": format} if format else {}
        timeout = LONGEST_WAIT_SECONDS, patience
        return open_video(path, format="v4l2", container_options=options, timeout=timeout)

    return video.frames(path, open_device, explain, viewer, pace)


def _present_format(path: str) -> bytes:
    import fcntl  # which Windows lacks

    device = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    try:
        reply = fcntl.ioctl(device, VIDIOC_G_FMT, V4L2_FORMAT.pack(VIDEO_CAPTURE, b""))
    finally:
        os.close(device)
    return bytes(V4L2_FORMAT.unpack(reply)[1])

"""Opening an RTSP camera, and saying why that failed."""

import errno
import socket
import ssl
from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import quote

import av

from fog_service.cameras.frames import Frame
from fog_service.cameras.sources import feed, video
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.pace import LONGEST_WAIT_SECONDS, Pace
from fogsieve.errors import FogsieveError, UnavailableError
from fogsieve.imaging.video import open_video
from fogsieve.secret_urls import SecretUrl

PORTS = {"rtsp": 554, "rtsps": 322}
OPTIONS = {
    "allowed_media_types": "video",
    "protocol_whitelist": "tcp,tls,rtp,udp",
    "timeout": str(LONGEST_WAIT_SECONDS * 10**6),  # of each read, in microseconds
    # FFmpeg would decode seconds of video to learn what the first key frame tells.
    "probesize": "32",
    "analyzeduration": "1",
}
OPEN_SECONDS = 2 * LONGEST_WAIT_SECONDS  # FFmpeg has a frame only once the next one begins
UDP_BUFFER_BYTES = 4 * 2**20  # a key frame comes all at once
NO_UDP = (
    "the camera offers only UDP, and none of it arrives: let UDP through the firewall (under"
    " Docker, use the host's network), or switch on RTSP over TCP in the camera"
)


async def frames(
    url: SecretUrl, login: tuple[str, str], viewer: Viewer, pace: Pace
) -> AsyncGenerator[Frame, None]:
    user, password = (quote(part, safe="") for part in login)
    address = url.with_login(f"{user}:{password}@" if any(login) else "")
    checked = url.scheme == "rtsps" and feed.checks_certificate(url)
    # Said either way, since FFmpeg's default differs between its versions.
    options = OPTIONS | {"tls_verify": "1" if checked else "0"}
    if checked:
        paths = ssl.get_default_verify_paths()
        options["ca_file"] = paths.cafile or paths.openssl_cafile

    uses_udp = False

    def open_stream(patience: float | None) -> av.container.InputContainer:
        nonlocal uses_udp

        def open_with(**more: str) -> av.container.InputContainer:
            timeout = OPEN_SECONDS, patience
            return open_video(
                address, format="rtsp", container_options=options | more, timeout=timeout
            )

        _knock(url)
        try:
            return open_with(rtsp_transport="tcp")  # first, since UDP loses packets
        except av.FFmpegError as error:
            # A camera refuses TCP, or answers as if UDP had been asked for.
            if error.errno != errno.EPROTONOSUPPORT and not isinstance(error, av.InvalidDataError):
                raise
        container = open_with(rtsp_transport="udp", buffer_size=str(UDP_BUFFER_BYTES))
        uses_udp = True
        return container

    def explain(error: av.FFmpegError) -> FogsieveError:
        if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
            return feed.login_refused(url)
        if isinstance(error, av.HTTPNotFoundError):
            return feed.no_such_path()
        if isinstance(error, av.ExitError | TimeoutError):
            return feed.unreachable(url, "no answer")
        if error.errno == errno.EPROTONOSUPPORT:
            return UnavailableError("the camera sends neither TCP nor UDP: switch multicast off")
        if isinstance(error, OSError):
            is_doubtful = checked and not isinstance(error, ConnectionError)
            doubt = f"; or else {feed.UNTRUSTED}" if is_doubtful else ""
            return UnavailableError(f"{feed.unreachable(url, str(error.strerror))}{doubt}")
        return UnavailableError(
            f"{url} gives no RTSP stream ({error.strerror}): check the port and the path"
        )

    try:
        async with aclosing(video.frames(address, open_stream, explain, viewer, pace)) as stream:
            async for frame in stream:
                yield frame
    except UnavailableError:
        if uses_udp and not pace.has_begun:
            raise UnavailableError(NO_UDP) from None
        raise


def _knock(url: SecretUrl) -> None:
    """FFmpeg would wait as long for a camera that is off as for one that is slow to start."""
    address = url.hostname, url.port or PORTS[url.scheme]
    try:
        socket.create_connection(address, feed.CONNECT_SECONDS).close()
    except OSError as error:
        raise feed.unreachable(url, error.strerror or "no answer") from None

"""The kinds of source that a camera may have. Nothing else is ever opened."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from fog_service.cameras.frames import Frame
from fog_service.cameras.sources.feed import Viewer
from fog_service.cameras.sources.hosts import Host, Login, host_at
from fog_service.cameras.sources.pace import Pace
from fogsieve.errors import UnauthorizedError
from fogsieve.secret_urls import SecretUrl

DEVICE = re.compile(r"/dev/(video\d+|v4l/by-(id|path)/\w[\w.:+=@#-]*)")
USAGE = (
    "a source is an rtsp(s):// URL, an http(s):// snapshot or MJPEG URL, a capture device such as"
    " /dev/video0, or null for a camera that posts; `fogsieve predict` reads video files"
)


class Source:
    def __init__(self, text: str) -> None:
        self.text = text  # with its password
        self._url = None
        if not DEVICE.fullmatch(text):
            self._url = SecretUrl.parse(text, ("rtsp", "rtsps", "http", "https"), USAGE)
        self.logins = self._url.logins() if self._url else [("", "")]
        self.login_text = self._url.login_text if self._url else ""
        self.host = host_at(str(self)) if self.login_text else Host()
        self.pace = Pace()

    def __str__(self) -> str:
        return str(self._url or self.text)

    async def frames(self, viewer: Viewer) -> AsyncGenerator[Frame, None]:
        """One connection's frames. It ends with a FogsieveError that holds no password."""
        for login in self.logins:
            self.pace.connect()
            try:
                async with aclosing(self._open(login, viewer)) as frames:
                    async for frame in frames:
                        self.logins = [login]  # a wrong one counts towards a camera's lock-out
                        yield frame
            except UnauthorizedError:
                if login == self.logins[-1]:
                    raise

    def _open(self, login: tuple[str, str], viewer: Viewer) -> AsyncGenerator[Frame, None]:
        # Imported late, since a node without such cameras has no use for their memory.
        if not self._url:
            from fog_service.cameras.sources import usb

            return usb.frames(self.text, viewer, self.pace)
        if self._url.scheme.startswith("http"):
            from fog_service.cameras.sources import http

            before_snapshot = partial(self.host.before_snapshot, Login(self.login_text, True))
            return http.frames(self._url, login, viewer, self.pace, before_snapshot)
        from fog_service.cameras.sources import rtsp

        return rtsp.frames(self._url, login, viewer, self.pace)

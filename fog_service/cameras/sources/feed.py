"""What every kind of source has in common."""

from collections.abc import Callable
from dataclasses import dataclass

from fog_service.cameras.turns import Turns
from fogsieve.addresses import is_private
from fogsieve.errors import UnauthorizedError, UnavailableError
from fogsieve.secret_urls import SecretUrl

LOOK_SECONDS = 0.95  # the least between regular looks: once a second, less a camera's jitter
CONNECT_SECONDS = 7  # a camera that is on takes a connection at once, however slow its frames
UNTRUSTED = (
    "the camera's certificate is not trusted: name its authority in SSL_CERT_FILE"
    " (under Compose, FOGSIEVE_AUTHORITY), or give the camera by its private IP address"
)


@dataclass(frozen=True)
class Viewer:
    """What a feed knows of whoever takes its frames."""

    turns: Turns
    wants_every_frame: Callable[[], bool]  # while a region seems to be changing
    count_bytes: Callable[[int], None]  # any thread may call it


def checks_certificate(url: SecretUrl) -> bool:
    """Cameras sign their own certificates, and no authority vouches for a private address."""
    return not is_private(url.hostname)


def login_refused(url: SecretUrl) -> UnauthorizedError:
    if url.user or url.password or url.has_login_in_path:
        return UnauthorizedError("the camera refused the user name or password")
    return UnauthorizedError(
        f"the camera wants a user name and password: write {url.scheme}://USER:PASSWORD@HOST/..."
    )


def no_such_path() -> UnavailableError:
    return UnavailableError(
        "the camera has no stream at that path (404): look up the path in its manual"
    )


def unreachable(url: SecretUrl, cause: str) -> UnavailableError:
    return UnavailableError(
        f"cannot reach {url} ({cause}): check the address, the port and that the camera is on"
    )

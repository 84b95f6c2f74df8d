"""What every kind of source has in common."""

import ipaddress
from collections.abc import Callable
from dataclasses import dataclass

from fog_service.cameras.turns import Turns
from fogsieve.errors import UnauthorizedError, UnavailableError
from fogsieve.secret_urls import SecretUrl

LOOK_SECONDS = 0.95  # the least between regular looks: once a second, less a camera's jitter
# A stall may take twice this to be noticed, and its camera must be offline within 20 s.
SILENCE_SECONDS = 7
SILENT = f"the camera has sent nothing for {SILENCE_SECONDS} s"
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
    try:
        return not ipaddress.ip_address(url.hostname).is_private
    except ValueError:
        return True


def login_refused(url: SecretUrl) -> UnauthorizedError:
    if url.user or url.password:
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

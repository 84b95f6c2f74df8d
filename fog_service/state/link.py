"""How the link to the server stands."""

import time
from collections.abc import Callable

from fogsieve.errors import ConflictError, UnauthorizedError
from fogsieve.link.tokens import JoinToken
from fogsieve.replies import CameraRow
from fogsieve.service.tasks import Bell
from fogsieve.v1 import link_pb2 as pb

HEADS_REMEMBERED = 256  # on a thin link, many may be announced while one arrives


class LinkState:
    def __init__(self, bell: Bell) -> None:
        self._bell = bell
        self.address: str | None = None
        self.name: str | None = None  # the node's, as its token or the server gave it
        self.connected = False
        self.error: str | None = None
        self.refused = False  # the error is one that dialling again will not mend
        self._trained: dict[bytes, int] = {}  # by a head's digest: the last change that it took in
        self.standing: pb.Standing | None = None
        self.wanted = 0.0  # when somebody last waited for the link, by the monotonic clock
        self.progress = 0  # counts parcels delivered and heads received
        self.urgent_reports = 0  # counts the times that one was asked for
        self.cameras: Callable[[], list[CameraRow]] = list  # for reports; given by their owner

    def trained_into(self, digest: bytes | None) -> int:
        """The server's last change that this head has learned; -1 if it has not said."""
        return -1 if digest is None else self._trained.get(digest, -1)

    def is_current(self, digest: bytes) -> bool:
        """Whether this is the server's head, and has nothing to unlearn."""
        return bool(self.standing and self.standing.head == digest and self.standing.trained)

    @property
    def held(self) -> bool:
        return self.standing is not None and self.standing.held

    def want(self) -> None:
        self.wanted = time.monotonic()

    def report_soon(self) -> None:
        self.urgent_reports += 1
        self._bell.ring()

    def dialling(self, token: JoinToken) -> None:
        self.address, self.name = token.address, token.name or self.name

    def welcomed(self, name: str) -> None:
        self.name = name
        self.connected, self.refused, self.error = True, False, None
        self.standing, self._trained = None, {}
        self._bell.ring()

    def delivered(self) -> None:
        self.progress += 1
        self.want()

    def received_head(self) -> None:
        self.progress += 1

    def heard(self, standing: pb.Standing) -> None:
        self.standing = standing
        self._trained[standing.head] = max(standing.trained, self._trained.pop(standing.head, 0))
        if len(self._trained) > HEADS_REMEMBERED:
            del self._trained[next(iter(self._trained))]
        self._bell.ring()

    def broke(self, error: Exception) -> None:
        self.connected, self.error = False, str(error)
        self._trained = {}  # the next server may be a restored one, which counts anew
        self.refused = isinstance(error, UnauthorizedError | ConflictError)
        self._bell.ring()

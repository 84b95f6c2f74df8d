"""How the link to the server stands."""

import time

from fogsieve.errors import ConflictError, UnauthorizedError
from fogsieve.service.tasks import Bell
from fogsieve.v1 import link_pb2 as pb


class LinkState:
    def __init__(self, bell: Bell) -> None:
        self._bell = bell
        self.address: str | None = None
        self.connected = False
        self.error: str | None = None
        self.refused = False  # the error is one that dialling again will not mend
        self.change = 0  # the server's number for the last parcel delivered
        self.standing: pb.Standing | None = None
        self.wanted = 0.0  # when somebody last waited for the link, by the monotonic clock
        self.progress = 0  # counts parcels delivered and heads received

    def want(self) -> None:
        self.wanted = time.monotonic()

    def dialling(self, address: str) -> None:
        self.address = address

    def welcomed(self, last: pb.Receipt) -> None:
        self.connected, self.refused, self.error = True, False, None
        self.change, self.standing = last.change, None
        self._bell.ring()

    def delivered(self, receipt: pb.Receipt) -> None:
        self.change = receipt.change
        self.progress += 1
        self.want()

    def received_head(self) -> None:
        self.progress += 1

    def heard(self, standing: pb.Standing) -> None:
        self.standing = standing
        self._bell.ring()

    def broke(self, error: Exception) -> None:
        self.connected, self.error = False, str(error)
        self.refused = isinstance(error, UnauthorizedError | ConflictError)
        self._bell.ring()

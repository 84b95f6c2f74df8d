"""Keeps the node connected: dials, agrees on terms, and spends little on dialling in vain."""

import asyncio
import logging
import ssl
import time
from contextlib import suppress

import grpc

from fog_service.node import Node
from fog_service.sieve import require_selector
from fog_service.stream import Download, Stream
from fogsieve import wire
from fogsieve.errors import (
    BusyError,
    ConflictError,
    FogsieveError,
    InvalidError,
    UnauthorizedError,
    UnavailableError,
)
from fogsieve.v1 import link_pb2 as pb
from fogsieve.v1.link_pb2_grpc import LinkStub

log = logging.getLogger(__name__)

# Waits between dials grow with the outage, up to these seconds: with something to send, idle, and
# after an answer that costs a whole handshake to hear again.
BUSY_WAIT, IDLE_WAIT, REBUFFED_WAIT = 4, 120, 3600
SHORTEST_WAIT = 0.25
STABLE_SECONDS = 5


class Uplink:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._download = Download()

    async def run(self) -> None:
        node, link = self._node, self._node.link
        down_since, rebuffed = time.monotonic(), False
        while True:
            dialled = time.monotonic()
            try:
                await self._dial()
            except Exception as error:
                if link.connected and time.monotonic() - dialled > STABLE_SECONDS:
                    down_since = time.monotonic()
                rebuffed = not isinstance(error, UnavailableError)
                self._note(error)
            while not node.meter.allowance():
                self._note(UnavailableError("the daily budget is spent until midnight UTC"))
                await asyncio.sleep(1)
            while time.monotonic() - dialled < self._wait(dialled, dialled - down_since, rebuffed):
                await asyncio.sleep(SHORTEST_WAIT)

    def _wait(self, dialled: float, outage: float, rebuffed: bool) -> float:
        link = self._node.link
        asked = link.wanted > dialled
        if rebuffed:
            return 2 + min(outage / 2, BUSY_WAIT if asked else REBUFFED_WAIT)
        return SHORTEST_WAIT + min(
            outage / 10, BUSY_WAIT if asked or not link.delivered else IDLE_WAIT
        )

    def _note(self, error: Exception) -> None:
        link = self._node.link
        if str(error) != link.error:
            log.warning("link: %s", error, exc_info=not isinstance(error, FogsieveError))
        link.connected, link.error = False, str(error)
        link.refused = isinstance(error, UnauthorizedError | ConflictError)
        self._node.bell.ring()

    async def _dial(self) -> None:
        node = self._node
        if not node.meter.allowance():
            return
        if file := node.settings.join_file:  # the server rewrites it when its store is new
            with suppress(OSError):
                await asyncio.to_thread(node.membership.join, file.read_text())
        invitation, disk = await asyncio.to_thread(node.membership.load)
        node.link.address = invitation.address
        hello = pb.Hello(
            secret=invitation.secret,
            disk=disk,
            head=b"" if self._download.start_over else node.head_digest,
            update=self._download.update.partial,
            report_every=node.settings.report_every,
        )
        trusted = ssl.DER_cert_to_PEM_cert(invitation.certificate).encode()
        options = [
            *wire.GRPC_OPTIONS,
            ("grpc.ssl_target_name_override", wire.SERVER_NAME),
            ("grpc.enable_http_proxy", 0),
            ("grpc.enable_retries", 0),
        ]
        async with (
            node.meter.relay(invitation.address) as relay,
            grpc.aio.secure_channel(
                f"ipv4:{relay}", grpc.ssl_channel_credentials(trusted), options
            ) as channel,
        ):
            try:
                await Stream(node, LinkStub(channel).Sync(), self._download).run(hello, self._agree)
            except grpc.aio.AioRpcError as error:
                raise _translated(error, invitation.address) from None

    def _agree(self, welcome: pb.Welcome) -> None:
        node = self._node
        try:
            terms = wire.terms_from_proto(welcome.terms)
            require_selector(terms.profile)
        except InvalidError as error:
            raise ConflictError(str(error)) from None
        if terms != node.terms or not node.ready:
            node.membership.adopt(terms)
            if terms.backbone != node.terms.backbone or not node.ready:
                node.load_backbone(terms)
            node.terms = terms
        if welcome.HasField("space"):
            wire.space_from_proto(welcome.space).require(node.space)
        log.info("link: connected to %s", node.link.address)


def _translated(error: grpc.aio.AioRpcError, address: str) -> FogsieveError:
    details = error.details() or ""
    if error.code() == grpc.StatusCode.UNAUTHENTICATED:
        return UnauthorizedError(details)
    if "CERTIFICATE_VERIFY_FAILED" in details:
        return UnauthorizedError(
            f"the server at {address} is not the one that invited this node:"
            " check --address, or join with a new token"
        )
    if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
        return UnavailableError(f"the link to {address} is down")
    return BusyError(f"the server failed: {details}")

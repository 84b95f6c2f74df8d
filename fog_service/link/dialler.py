"""Keeps the node connected: dials, agrees on terms, and spends little on dialling in vain."""

import asyncio
import logging
import secrets
import ssl
import time
from contextlib import suppress

import grpc

from fog_service.link.byte_meter import ByteMeter
from fog_service.link.head_receiver import HeadReceiver
from fog_service.link.session import NodeSession
from fog_service.node import Node
from fog_service.selection.summarise import require_selector
from fogsieve.errors import (
    BusyError,
    ConflictError,
    FogsieveError,
    InvalidError,
    UnauthorizedError,
    UnavailableError,
)
from fogsieve.link import messages
from fogsieve.service.tasks import race
from fogsieve.v1 import link_pb2 as pb
from fogsieve.v1.link_pb2_grpc import LinkStub

log = logging.getLogger(__name__)

# Seconds between dials. While the server is out of reach the wait is a tenth of the outage so far.
SHORTEST_WAIT, BUSY_WAIT, IDLE_WAIT = 0.25, 4, 120
# A fault or a refusal costs a whole handshake to hear, so each one in a row makes the wait longer.
FAULT_WAIT, REFUSAL_WAIT, GROWTH = 60, 3600, 1.5
STABLE_SECONDS = 5
SERVER_FAULTS = (
    grpc.StatusCode.ABORTED,
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.UNIMPLEMENTED,
)


class Dialler:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._heads = HeadReceiver(node)
        self._run = secrets.randbits(63)
        self._meter = ByteMeter(node.totals, node.daily_budget)
        self._rebuffs = 0  # dials in a row that reached the server and got nowhere

    async def run(self) -> None:
        await race(self._keep_dialling(), self._heads.run())

    async def _keep_dialling(self) -> None:
        link = self._node.link
        down_since = time.monotonic()
        while True:
            while not self._meter.allowance():
                self._note(UnavailableError("the daily budget is spent until midnight UTC"))
                await asyncio.sleep(1)
            dialled, rebuffed, progress = time.monotonic(), False, link.progress
            try:
                await self._dial()
            except Exception as error:
                rebuffed = not isinstance(error, UnavailableError)
                if link.progress != progress:
                    self._rebuffs = 0
                if link.connected and time.monotonic() - dialled > STABLE_SECONDS:
                    down_since, self._rebuffs = time.monotonic(), self._rebuffs * rebuffed
                self._rebuffs += rebuffed
                self._note(error)
            # A dial that timed out has waited already.
            since = time.monotonic() if rebuffed else dialled
            while time.monotonic() - since < self._wait(since, since - down_since, rebuffed):
                await asyncio.sleep(SHORTEST_WAIT)

    def _wait(self, since: float, outage: float, rebuffed: bool) -> float:
        link = self._node.link
        asked = link.wanted > since
        if rebuffed:
            longest = REFUSAL_WAIT if link.refused or self._node.outbox.delivered else FAULT_WAIT
            return float(min(GROWTH ** min(self._rebuffs, 30), BUSY_WAIT if asked else longest))
        longest = BUSY_WAIT if asked or not self._node.outbox.delivered else IDLE_WAIT
        return SHORTEST_WAIT + min(outage / 10, longest)

    def _note(self, error: Exception) -> None:
        link = self._node.link
        if str(error) != link.error:
            log.warning("link: %s", error, exc_info=not isinstance(error, FogsieveError))
        link.broke(error)

    async def _dial(self) -> None:
        node = self._node
        if file := node.settings.join_file:  # the server rewrites it when its store is new
            with suppress(OSError):
                await asyncio.to_thread(node.membership.join, file.read_text())
        invitation, disk = await asyncio.to_thread(node.membership.load)
        node.link.dialling(invitation)
        hello = pb.Hello(
            secret=invitation.secret,
            disk=disk,
            head=self._heads.digest,
            update=self._heads.partial,
            report_every=node.settings.report_every,
            protocol=messages.PROTOCOL,
            run=self._run,
        )
        trusted = ssl.DER_cert_to_PEM_cert(invitation.certificate).encode()
        options = [
            *messages.GRPC_OPTIONS,
            ("grpc.ssl_target_name_override", messages.SERVER_NAME),
            ("grpc.enable_http_proxy", 0),
            ("grpc.enable_retries", 0),
        ]
        async with (
            self._meter.relay(invitation.address) as relay,
            grpc.aio.secure_channel(
                f"ipv4:{relay}", grpc.ssl_channel_credentials(trusted), options
            ) as channel,
        ):
            try:
                session = NodeSession(node, LinkStub(channel).Sync(), self._heads, self._meter)
                await session.run(hello, self._agree)
            except grpc.aio.AioRpcError as error:
                raise _translated(error, invitation.address) from None

    async def _agree(self, welcome: pb.Welcome) -> None:
        node = self._node
        if welcome.protocol != messages.PROTOCOL:
            raise BusyError(
                "the server is older than this node and needs upgrading; until then the node"
                " predicts, and keeps what it is taught"
            )
        try:
            terms = messages.terms_from_proto(welcome.terms)
            require_selector(terms.profile)
        except InvalidError as error:
            raise ConflictError(str(error)) from None
        await node.backbone.follow(terms, messages.spaces_from_proto(welcome.spaces))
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
    if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
        return ConflictError(details)
    if error.code() in SERVER_FAULTS:
        return BusyError(f"the server cannot go on: {details}")
    return UnavailableError(f"the link to {address} is down")

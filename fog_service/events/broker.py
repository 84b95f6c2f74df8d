"""One connection to an MQTT broker, for asyncio."""

import asyncio
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from fogsieve.errors import FogsieveError, UnauthorizedError, UnavailableError
from fogsieve.secret_urls import SecretUrl
from fogsieve.service.tasks import Bell
from fogsieve.trust import trusting

PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_SECONDS = 10  # a broker gives the last will after one and a half times this
ANSWER_SECONDS = 15
MOST_IN_FLIGHT = 20
HEADER_BYTES = 10  # the most that a packet has beside its topic and payload


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = True


class HandshakeError(UnavailableError):
    """The broker was reached, and may only dislike this version of the protocol."""


class Broker:
    """It does not reconnect by itself, since the outlet knows best what to send again.

    It speaks MQTT 5 or 3.1.1. In 3.1.1 a broker acknowledges even the messages that it refuses.
    """

    def __init__(
        self, client_id: str, version_5: bool, hear: Callable[[Message], None], bell: Bell
    ) -> None:
        self.version_5 = version_5
        self.failure: FogsieveError | None = None
        self._bell = bell  # rung on any news
        self._loop = asyncio.get_running_loop()
        self._connected = False
        self._in_flight: dict[int, Message] = {}
        self._refused: dict[Message, str] = {}
        self._most_in_flight, self._most_bytes = MOST_IN_FLIGHT, 2**28
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            protocol=MQTTProtocolVersion.MQTTv5 if version_5 else MQTTProtocolVersion.MQTTv311,
            reconnect_on_failure=False,
        )
        client.on_connect = self._on_loop(self._answered)
        client.on_disconnect = self._on_loop(self._lost)
        client.on_publish = self._on_loop(self._acknowledged)
        client.on_message = self._on_loop(lambda m: hear(Message(m.topic, m.payload, m.retain)))
        self._client = client

    async def connect(self, url: SecretUrl, login: tuple[str, str], will: Message) -> None:
        def dial() -> None:
            if url.scheme == "mqtts":
                self._client.tls_set_context(trusting())
            self._client.connect(url.hostname, url.port or PORTS[url.scheme], KEEPALIVE_SECONDS)

        if any(login):
            self._client.username_pw_set(*login)
        self._client.will_set(will.topic, will.payload, qos=1, retain=True)
        try:
            await asyncio.to_thread(dial)
        except ssl.SSLCertVerificationError as error:
            raise UnavailableError(
                f"its certificate is not trusted ({error.verify_message}): name the broker's"
                " authority in SSL_CERT_FILE (under Compose, FOGSIEVE_AUTHORITY)"
            ) from None
        except OSError as error:
            raise UnavailableError(f"cannot connect ({error.strerror or error})") from None
        self._client.loop_start()
        try:
            await self._until(lambda: self._connected)
        except UnavailableError as error:
            raise HandshakeError(str(error)) from None

    def subscribe(self, topic: str) -> None:
        """Only in 3.1.1 does the client hear its own messages."""
        if self.version_5:
            self._client.subscribe(topic, options=SubscribeOptions(qos=1, noLocal=True))
        else:
            self._client.subscribe(topic, qos=1)

    async def publish(self, messages: Sequence[Message]) -> dict[Message, str]:
        """Returns once the broker has answered them all: those that it refused, and why."""
        self._refused = {}
        for message in messages:
            topic, payload, retain = message
            if len(topic.encode()) + len(payload) + HEADER_BYTES > self._most_bytes:
                self._refused[message] = "Packet too large"  # for which it would hang up
            else:
                await self._until(lambda: len(self._in_flight) < self._most_in_flight)
                self._in_flight[self._client.publish(topic, payload, 1, retain).mid] = message
        while left := len(self._in_flight):
            await self._until(lambda: len(self._in_flight) < left)
        return self._refused

    def close(self, will: Message) -> None:
        """A broker gives no last will for a client that takes its leave, so that is sent first.

        That blocks for up to a second, but only as the node stops: otherwise it has failed.
        """
        if self._connected and not self.failure:
            with suppress(RuntimeError):  # the connection has just gone
                self._client.publish(will.topic, will.payload, 1, True).wait_for_publish(1)
        self._client.disconnect()
        del self._client  # its callbacks refer to this object, and the cycle would keep its sockets

    async def _until(self, condition: Callable[[], bool]) -> None:
        await self._bell.until(lambda: condition() or self.failure, ANSWER_SECONDS)
        if not condition():
            self.failure = self.failure or UnavailableError("the broker does not answer")
            raise self.failure

    def _answered(self, _flags: object, reason: ReasonCode, terms: Properties | None) -> None:
        self._connected = not reason.is_failure
        self._most_in_flight = min(MOST_IN_FLIGHT, getattr(terms, "ReceiveMaximum", MOST_IN_FLIGHT))
        self._most_bytes = getattr(terms, "MaximumPacketSize", self._most_bytes)
        if reason in ("Not authorized", "Bad user name or password"):
            self.failure = UnauthorizedError("the broker refused the user name or password")
        elif reason.is_failure:
            self.failure = UnavailableError(f"the broker refused the connection ({reason})")

    def _acknowledged(self, mid: int, reason: ReasonCode, _more: object) -> None:
        if (message := self._in_flight.pop(mid, None)) and reason.is_failure:
            self._refused[message] = str(reason)

    def _lost(self, flags: paho.DisconnectFlags, reason: ReasonCode, _more: object) -> None:
        if flags.is_disconnect_packet_from_server:
            hint = f" ({reason})"
        else:
            hint = "" if self._connected else ": check whether that port is for mqtt:// or mqtts://"
        self.failure = self.failure or UnavailableError(f"the broker closed the connection{hint}")

    def _on_loop(self, handle: Callable[..., None]) -> Callable[..., None]:
        """A callback for paho's thread."""

        def run(*arguments: Any) -> None:
            handle(*arguments)
            self._bell.ring()

        def callback(_client: paho.Client, _userdata: None, *arguments: Any) -> None:
            with suppress(RuntimeError):  # the node has stopped
                self._loop.call_soon_threadsafe(run, *arguments)

        return callback

"""One connection to an MQTT broker, for asyncio."""

import asyncio
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from fogsieve.errors import FogsieveError, UnauthorizedError, UnavailableError
from fogsieve.secret_urls import SecretUrl
from fogsieve.service.tasks import Bell
from fogsieve.trust import trusting

PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_SECONDS = 10  # a broker gives the last will after one and a half times this
ANSWER_SECONDS = 15

Message = tuple[str, str, bool]  # topic, payload, whether it is retained


class Broker:
    """It does not reconnect by itself, since the outlet knows best what to send again."""

    def __init__(self, client_id: str, bell: Bell) -> None:
        self.failure: FogsieveError | None = None
        self.heard: list[bytes] = []  # on the topic subscribed to
        self._bell = bell  # rung on any news
        self._loop = asyncio.get_running_loop()
        self._connected = False
        self._unacknowledged: set[int] = set()
        client = paho.Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        client.on_connect = self._on_loop(lambda _flags, reason, _more: self._answered(reason))
        client.on_disconnect = self._on_loop(lambda *_: self._lost())
        client.on_publish = self._on_loop(lambda mid, *_: self._unacknowledged.discard(mid))
        client.on_message = self._on_loop(lambda message: self.heard.append(message.payload))
        self._client = client

    async def connect(
        self, url: SecretUrl, login: tuple[str, str], will: tuple[str, str], subscribe: str
    ) -> None:
        def dial() -> None:
            if url.scheme == "mqtts":
                self._client.tls_set_context(trusting())
            self._client.connect(url.hostname, url.port or PORTS[url.scheme], KEEPALIVE_SECONDS)

        if any(login):
            self._client.username_pw_set(*login)
        self._client.will_set(*will, qos=1, retain=True)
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
        await self._until(lambda: self._connected)
        self._client.subscribe(subscribe)

    async def publish(self, messages: Sequence[Message]) -> None:
        """Returns once the broker has taken them all."""
        for topic, payload, retain in messages:
            self._unacknowledged.add(self._client.publish(topic, payload, 1, retain).mid)
        while left := len(self._unacknowledged):
            await self._until(lambda: len(self._unacknowledged) < left)

    def close(self, farewell: tuple[str, str]) -> None:
        """A broker gives no last will for a client that takes its leave, so that is sent first.

        That blocks for up to a second, but only as the node stops: otherwise it has failed.
        """
        if self._connected and not self.failure:
            with suppress(RuntimeError):  # the connection has just gone
                self._client.publish(*farewell, qos=1, retain=True).wait_for_publish(1)
        self._client.disconnect()
        del self._client  # its callbacks refer to this object, and the cycle would keep its sockets

    async def _until(self, condition: Callable[[], bool]) -> None:
        await self._bell.until(lambda: condition() or self.failure, ANSWER_SECONDS)
        if not condition():
            self.failure = self.failure or UnavailableError("the broker does not answer")
            raise self.failure

    def _answered(self, reason: ReasonCode) -> None:
        self._connected = not reason.is_failure
        if reason in ("Not authorized", "Bad user name or password"):
            self.failure = UnauthorizedError("the broker refused the user name or password")
        elif reason.is_failure:
            self.failure = UnavailableError(f"the broker refused the connection ({reason})")

    def _lost(self) -> None:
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

"""Events and retained states on an MQTT broker."""

import hashlib
import json
import secrets
from collections.abc import Callable
from urllib.parse import unquote

from fog_service.events import topics
from fog_service.events.broker import PORTS, Broker, Message
from fog_service.events.log import EventLog
from fog_service.events.outlet import Outlet
from fog_service.events.topics import Retained, Topics
from fogsieve.errors import InvalidError, UnauthorizedError
from fogsieve.replies.cameras import CameraRow
from fogsieve.secret_urls import SecretUrl

USAGE = "--mqtt takes mqtt://[USER:PASSWORD@]HOST[:PORT][/PREFIX], or mqtts:// for TLS"


class Mqtt(Outlet):
    name = "mqtt"

    def __init__(self, url: str, events: EventLog, cameras: Callable[[], list[CameraRow]]) -> None:
        super().__init__(SecretUrl.parse(url, tuple(PORTS), USAGE), events)
        self._cameras = cameras
        # Random, so that several nodes can share a broker with no set-up.
        own_prefix = self.notes.setdefault("prefix", f"fogsieve/{secrets.token_hex(4)}")
        prefix = unquote(self.url.path).strip("/") or own_prefix
        if set(prefix) & set("+#?") or not prefix.isprintable():
            raise InvalidError(f"{USAGE}; the prefix cannot hold +, # or ?")
        self._topics = Topics(prefix)
        self._client_id = "fogsieve" + hashlib.sha256(own_prefix.encode()).hexdigest()[:12]
        self._logins = self.url.logins()
        # What this node has left on the broker, so that it can be cleared after a restart.
        self._standing: Retained = self.notes.setdefault("retained", {})

    async def deliver(self) -> None:
        broker = Broker(self._client_id, self.events.bell)
        will = (self._topics.status, "offline")
        try:
            await broker.connect(self.url, self._logins[0], will, topics.HOME_ASSISTANT_STATUS)
            await broker.publish([(self._topics.status, "online", True)])
            self.works()
            await self._serve(broker)
        except UnauthorizedError:
            self._logins.reverse()  # a % in the password may have been meant as it stands
            raise
        finally:
            broker.close(will)

    async def _serve(self, broker: Broker) -> None:
        events = self.events
        shown = None  # `events.changes` at the last update; None while everything is to be sent

        def is_behind() -> bool:
            return events.newest > self.delivered

        def is_outdated() -> bool:
            # While an event is on its way, the states that stand now would overtake it.
            return shown != events.changes and not events.storing

        while True:
            await events.bell.until(
                lambda: broker.failure or broker.heard or is_behind() or is_outdated()
            )
            if broker.failure:
                raise broker.failure
            if broker.heard:
                shown = None if broker.heard.pop() == b"online" else shown
            elif is_behind():
                await self._send_events(broker)
            else:
                everything, shown = shown is None, events.changes
                await self._send_retained(broker, everything)

    async def _send_events(self, broker: Broker) -> None:
        batch = await self.next_events()
        cameras = {camera["name"]: camera["regions"] for camera in self._cameras()}
        messages: list[Message] = []
        for event in batch:
            messages.append((self._topics.events, json.dumps(event), False))
            if event["region"] in cameras.get(event["camera"], ()):
                topic = self._topics.state(event["camera"], event["region"])
                self._standing[topic] = event["label"] or topics.UNKNOWN
                messages.append((topic, self._standing[topic], True))
        await broker.publish(messages)
        self.delivered = batch[-1]["id"]
        await self.save()

    async def _send_retained(self, broker: Broker, everything: bool) -> None:
        wanted = self._topics.retained(self._cameras())
        messages = topics.changes(self._standing, wanted)
        if everything:
            messages += [each for each in wanted.items() if self._standing.get(each[0]) == each[1]]
        if messages:
            await broker.publish([(topic, payload, True) for topic, payload in messages])
            self._standing = self.notes["retained"] = wanted
            await self.save(self.notes)

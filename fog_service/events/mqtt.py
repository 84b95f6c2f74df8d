"""Events and retained states on an MQTT broker."""

import hashlib
import json
import math
import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from urllib.parse import unquote

from fog_service.events import topics
from fog_service.events.broker import PORTS, Broker, HandshakeError, Message
from fog_service.events.log import EventLog
from fog_service.events.outlet import BATCH_EVENTS, PAUSE_SECONDS, Outlet
from fog_service.events.retained import RetainedTopics
from fog_service.events.topics import Retained, Topics
from fog_service.store.event_search import Filter
from fog_service.store.membership import Names
from fogsieve.errors import InvalidError, UnauthorizedError, UnavailableError
from fogsieve.replies import CameraRow, Event
from fogsieve.secret_urls import SecretUrl

USAGE = "--mqtt takes mqtt://[USER:PASSWORD@]HOST[:PORT][/PREFIX], or mqtts:// for TLS"
LIVE_SECONDS = 3  # an older event is history, and sets no state
ECHO_SECONDS = 2
SHARED_SECONDS = 3600  # for which another node's event is remembered
UNCONFIRMED = (
    "the broker speaks MQTT 3.1.1 and did not pass it back, so it may have refused it: let the"
    " node's user publish and subscribe to {}"
)
SHARED = "another node publishes under {}: give each its own prefix in --mqtt"


class Mqtt(Outlet):
    name = "mqtt"

    def __init__(
        self,
        url: str,
        events: EventLog,
        sends_pictures: bool,
        names: Names,
        cameras: Callable[[], list[CameraRow]],
    ) -> None:
        super().__init__(SecretUrl.parse(url, tuple(PORTS), USAGE), events, sends_pictures)
        self._cameras = cameras
        # Random, so that several nodes can share a broker with no set-up. A clone has the same
        # notes as its original, and differs only in the name that it has joined under.
        first_prefix = self.notes.setdefault("prefix", f"fogsieve/{secrets.token_hex(4)}")
        own = hashlib.sha256(f"{first_prefix}/{names.present}".encode()).hexdigest()
        own_prefix = first_prefix if names.present == names.first else f"fogsieve/{own[:8]}"
        self._client_id = f"fogsieve{own[:12]}"
        self._prefix = unquote(self.url.path).strip("/") or own_prefix
        if set(self._prefix) & set("+#?") or not self._prefix.isprintable():
            raise InvalidError(f"{USAGE}; the prefix cannot hold +, # or ?")
        self._logins = self.url.logins()
        # What this node has left on the broker, so that it can be cleared after a restart.
        if (self.notes.get("node") or names.first) != names.present:
            self.notes["retained"] = {}  # those are the original's
        self.notes["node"] = names.present
        self._standing: Retained = self.notes.setdefault("retained", {})
        self._topics = Topics(self._prefix, sends_pictures, self._standing)
        self._kept: object = None  # what mattered of those at the last save
        self._last_events: dict[tuple[str, str], int] = {}  # by camera and region
        self._shown_to = 0  # the last event that the retained states take in
        self._home_assistant_started = False
        self._sent: deque[bytes] = deque(maxlen=10 * BATCH_EVENTS)  # the last events' payloads
        self._unheard: set[bytes] = set()  # those of them that the broker has yet to pass back
        self._heard_other = -math.inf  # when, by the monotonic clock
        self._refused_extra: str | None = None
        self._knows_version_5 = False  # whether the broker has spoken it in this run

    def warnings(self) -> list[str]:
        is_shared = time.monotonic() - self._heard_other < SHARED_SECONDS
        shared = SHARED.format(self._prefix) if is_shared else None
        return [warning for warning in (shared, self._refused_extra) if warning]

    async def deliver(self) -> None:
        try:
            await self._deliver(version_5=True)
        except HandshakeError:
            if self._knows_version_5:  # so it is only unwell, and 3.1.1 would hide its refusals
                raise
            await self._deliver(version_5=False)

    async def _deliver(self, version_5: bool) -> None:
        broker = Broker(self._client_id, version_5, self._hear, self.events.bell)
        will = Message(self._topics.status, b"offline")
        try:
            await broker.connect(self.url, self._logins[0], will)
            self._knows_version_5 = version_5
            broker.subscribe(topics.HOME_ASSISTANT_STATUS)
            broker.subscribe(self._topics.events)
            self._shown_to = self.events.newest
            retained = RetainedTopics(broker, self._standing)
            while not broker.failure:
                await self._take_turn(broker, retained)
            raise broker.failure
        except UnauthorizedError:
            self._logins.reverse()  # a % in the password may have been meant as it stands
            raise
        finally:
            broker.close(will)

    async def _take_turn(self, broker: Broker, retained: RetainedTopics) -> None:
        """States go first, so that they never wait for history. Events go before all the rest."""
        events = self.events
        seen: int | None = events.changes  # None if the states must wait for the next turn
        if self._home_assistant_started:
            self._home_assistant_started = False
            retained.forget()
        batch = await self.next_events()
        for event in batch:  # so that its region's picture is looked up again
            self._last_events.pop((event["camera"], event["region"]), None)
        is_announced = not retained.lacks(self._topics.status, "online")
        if batch and is_announced and self._is_live(batch[0]):
            await self._show_each(retained, batch)
        elif not events.storing:  # else the states that stand now would overtake their event
            self._shown_to = events.newest
            await retained.set(self._topics.states(self._cameras()))
        else:
            seen = None
        refusal = await self._send_events(broker, batch) if batch else None
        if refusal and self._topics.status in retained.refused:
            raise UnavailableError(refusal)  # some brokers read their rules only at a login
        is_done = not batch or refusal is not None
        if is_done and seen is not None:
            await self._show_extras(retained)
        self._report(refusal, retained)

        def has_news() -> bool:
            is_outdated = events.changes != seen and not events.storing
            is_due = self.is_behind and not refusal
            return bool(broker.failure) or self._home_assistant_started or is_outdated or is_due

        if is_done:
            await events.bell.until(has_news, PAUSE_SECONDS[1] if self.error else None)

    def _is_live(self, event: Event) -> bool:
        return event["id"] > self._shown_to and abs(time.time() - event["time"]) < LIVE_SECONDS

    async def _show_each(self, retained: RetainedTopics, batch: Sequence[Event]) -> None:
        """So that even a brief state is seen."""
        self._shown_to = batch[-1]["id"]
        regions = {camera["name"]: camera["regions"] for camera in self._cameras()}
        states: Retained = {}
        for event in batch:
            if event["region"] in regions.get(event["camera"], ()):
                state = self._topics.state(event["camera"], event["region"], event)
                if state.keys() & states.keys():
                    await retained.set(states)
                states |= state
        await retained.set(states)

    async def _send_events(self, broker: Broker, batch: Sequence[Event]) -> str | None:
        """Gives the reason if the broker refuses one. That one waits, with all after it."""
        topic, refusal = self._topics.events, None
        messages = [Message(topic, json.dumps(event).encode(), retain=False) for event in batch]
        self._sent.extend(each.payload for each in messages)
        self._unheard = set() if broker.version_5 else {each.payload for each in messages}
        refused = await broker.publish(messages)
        await self.events.bell.until(lambda: not self._unheard or broker.failure, ECHO_SECONDS)
        if self._unheard and broker.failure:
            raise broker.failure
        for event, message in zip(batch, messages, strict=True):
            if message in refused:
                refusal = _refusal(topic, refused[message])
                break
            self.pass_on(
                event, UNCONFIRMED.format(topic) if message.payload in self._unheard else None
            )
        await self.save()
        return refusal

    async def _show_extras(self, retained: RetainedTopics) -> None:
        """Home Assistant's discovery and the pictures. Then the topics of what is gone."""
        cameras = self._cameras()
        await retained.set(devices := self._topics.discovery(cameras))
        wanted = devices | self._topics.states(cameras)
        for topic, place in self._topics.pictures(cameras).items():
            if place not in self._last_events:
                self._last_events[place] = await self.events.before_last(0, Filter(*place))
            wanted[topic] = str(self._last_events[place])
            if retained.lacks(topic, wanted[topic]):
                jpeg = await self.events.jpeg(self._last_events[place])
                await retained.set({topic: wanted[topic]}, {topic: jpeg or b""})
        await retained.clear_all_but(wanted)
        # Clearing after a restart needs only the topics and the devices, and not every state.
        if (to_keep := (set(self._standing), devices)) != self._kept:
            self._kept = to_keep
            await self.save(self.notes)

    def _report(self, refusal: str | None, retained: RetainedTopics) -> None:
        """A broker may well keep Home Assistant's topics from a node, and that stops nothing."""
        self._refused_extra = None
        for topic, reason in retained.refused.items():
            if topic.startswith(topics.DISCOVERY):
                self._refused_extra = _refusal(f"{topics.DISCOVERY}/#", reason)
            else:
                refusal = refusal or _refusal(topic, reason)
        if refusal:
            self.fails(refusal)
        else:
            self.works()

    def _hear(self, message: Message) -> None:
        if message.topic == topics.HOME_ASSISTANT_STATUS:
            self._home_assistant_started |= message.payload == b"online" and not message.retain
        elif message.payload in self._sent:
            self._unheard.discard(message.payload)
        elif not message.retain:
            self._heard_other = time.monotonic()


def _refusal(topic: str, reason: str) -> str:
    return f"the broker refuses messages to {topic} ({reason})"

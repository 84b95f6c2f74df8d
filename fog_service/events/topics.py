"""What stands on an MQTT broker: each region's state, and its discovery by Home Assistant."""

import hashlib
import json
import re
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from urllib.parse import quote, unquote

from fogsieve.replies import CameraRow, Event, RegionRow

DISCOVERY = "homeassistant/device"
HOME_ASSISTANT_STATUS = "homeassistant/status"
UNKNOWN = "unknown"
# A sensor of a number, for which Home Assistant takes only "None" as no state.
NUMBER = {
    "state_class": "measurement",
    "value_template": "{{ 'None' if value == 'unknown' else value }}",
}
CLASS_MARK = " (class)"
# The payloads that Home Assistant takes for no state, and all that marking those could give.
_NO_STATE = re.compile(f"(unknown|unavailable|None)({re.escape(CLASS_MARK)})*")
# MQTT's own signs, and Unicode's noncharacters, for which a broker hangs up.
_ENDS_OF_PLANES = "".join(chr(plane << 16 | end) for plane in range(17) for end in (0xFFFE, 0xFFFF))
_NOT_IN_TOPICS = re.compile(f"[/+#%\ufdd0-\ufdef{_ENDS_OF_PLANES}]")

Retained = dict[str, str]  # payloads by topic


class Topics:
    def __init__(self, prefix: str, has_pictures: bool, standing: Retained) -> None:
        """`standing` is what the node has left on the broker."""
        self._prefix, self._has_pictures, self._standing = prefix, has_pictures, standing
        self.status = f"{prefix}/status"
        self.events = f"{prefix}/events"
        self._origin = {"name": "fogsieve", "sw_version": version("fogsieve")}

    def states(self, cameras: Sequence[CameraRow]) -> Retained:
        """What says that states can be used comes after them, so that no old one is used."""
        messages: Retained = {}
        for camera in cameras:
            name = camera["name"]
            for region, row in camera["regions"].items():
                messages |= self.state(name, region, row)
            messages[self._topic(name, "problem")] = camera["problem"] or "ok"
            messages[self._topic(name, "status")] = "online" if camera["online"] else "offline"
        return messages | {self.status: "online"}

    def state(self, camera: str, region: str, state: RegionRow | Event) -> Retained:
        """A counting region's state is the number of all its things."""
        topic, counts = partial(self._topic, camera, region), state["counts"]
        if counts is None:
            return {topic("state"): _payload(state["label"])}
        unnamed = state["unnamed"] or 0
        numbers = {
            **{
                topic("counts", name): counts.get(name)
                for name in self._classes(camera, region, counts)
            },
            topic("unnamed"): unnamed,
            topic("state"): sum(counts.values()) + unnamed,
        }
        return {each: str(number) if counts else UNKNOWN for each, number in numbers.items()}

    def pictures(self, cameras: Sequence[CameraRow]) -> dict[str, tuple[str, str]]:
        """The camera and region of each picture's topic."""
        return {
            self._topic(camera["name"], region, "picture"): (camera["name"], region)
            for camera in cameras
            for region in camera["regions"]
            if self._has_pictures
        }

    def discovery(self, cameras: Sequence[CameraRow]) -> Retained:
        return {
            f"{DISCOVERY}/{self._id(camera['name'])}/config": self._device(camera)
            for camera in cameras
        }

    def _device(self, camera: CameraRow) -> str:
        """The camera, with sensors for each region and one for its problem."""
        name, entities = camera["name"], {}

        def add(platform: str, title: str, *key: str, **more: str) -> None:
            id = self._id(name, *key)
            entities[id] = {"platform": platform, "name": title, "unique_id": id, **more}

        for region, row in camera["regions"].items():
            topic, counts = partial(self._topic, name, region), row["counts"]
            add(
                "sensor",
                region,
                region,
                state_topic=topic("state"),
                **({} if counts is None else NUMBER),
            )
            if counts is not None:
                for label in self._classes(name, region, counts):
                    key = region, "counts", label
                    add(
                        "sensor",
                        f"{region} {label}",
                        *key,
                        state_topic=topic("counts", label),
                        **NUMBER,
                    )
                add(
                    "sensor",
                    f"{region} unnamed",
                    region,
                    "unnamed",
                    state_topic=topic("unnamed"),
                    **NUMBER,
                )
            if self._has_pictures:
                add("image", region, region, "picture", image_topic=topic("picture"))
        problem = self._topic(name, "problem")
        # No region has a / in its name.
        add("sensor", "problem", "/problem", state_topic=problem, entity_category="diagnostic")
        return json.dumps(
            {
                "device": {"identifiers": [self._id(name)], "name": name, "model": "fogsieve"},
                "origin": self._origin,
                "availability": [{"topic": self.status}, {"topic": self._topic(name, "status")}],
                "availability_mode": "all",
                "components": entities,
            }
        )

    def _classes(self, camera: str, region: str, counts: dict[str, int]) -> list[str]:
        """While a region has no counts, its classes stay as they were, and so do their sensors."""
        start = self._topic(camera, region, "counts", "")
        own = (topic for topic in self._standing if topic.startswith(start))
        return sorted(counts or (unquote(topic.removeprefix(start)) for topic in own))

    def _topic(self, camera: str, *more: str) -> str:
        return "/".join([self._prefix, "cameras", *map(_level, (camera, *more))])

    def _id(self, *names: str) -> str:
        """In the few characters that Home Assistant allows, whatever the names' script."""
        digest = hashlib.sha256(json.dumps([self._prefix, *names]).encode()).hexdigest()
        return f"fogsieve_{digest[:16]}"


def removal(old: str, new: str) -> str | None:
    """What must come between two forms of a device, if the new one lacks some of its entities.

    Home Assistant forgets an entity only on seeing it with nothing but its platform.
    """
    device, before = json.loads(new), json.loads(old)["components"]
    gone = sorted(before.keys() - device["components"].keys())
    device["components"] |= {each: {"platform": before[each]["platform"]} for each in gone}
    return json.dumps(device) if gone else None


def _payload(label: str | None) -> str:
    if label is None:
        return UNKNOWN
    return label + CLASS_MARK if _NO_STATE.fullmatch(label) else label


def _level(name: str) -> str:
    """A name as one level of a topic."""
    return _NOT_IN_TOPICS.sub(lambda match: quote(match[0], safe=""), name)

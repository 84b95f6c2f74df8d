"""What stands on an MQTT broker: each region's state, and its discovery by Home Assistant."""

import hashlib
import json
import re
from collections.abc import Sequence
from importlib.metadata import version
from urllib.parse import quote

from fogsieve.replies.cameras import CameraRow

DISCOVERY = "homeassistant/device"
HOME_ASSISTANT_STATUS = "homeassistant/status"
UNKNOWN = "unknown"

Retained = dict[str, str]  # payloads by topic


class Topics:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.status = f"{prefix}/status"
        self.events = f"{prefix}/events"
        self._origin = {"name": "fogsieve", "sw_version": version("fogsieve")}

    def camera_status(self, camera: str) -> str:
        return f"{self._prefix}/cameras/{_level(camera)}/status"

    def problem(self, camera: str) -> str:
        return f"{self._prefix}/cameras/{_level(camera)}/problem"

    def state(self, camera: str, region: str) -> str:
        return f"{self._prefix}/cameras/{_level(camera)}/{_level(region)}/state"

    def retained(self, cameras: Sequence[CameraRow]) -> Retained:
        """All that should stand on the broker, but for the node's own status."""
        messages = {}
        for camera in cameras:
            name = camera["name"]
            for region, row in camera["regions"].items():
                messages[self.state(name, region)] = row["label"] or UNKNOWN
            messages[self.camera_status(name)] = "online" if camera["online"] else "offline"
            messages[self.problem(name)] = camera["problem"] or "ok"
            messages[f"{DISCOVERY}/{self._id(name)}/config"] = self._discovery(camera)
        return messages

    def _discovery(self, camera: CameraRow) -> str:
        """The camera as a device, with a sensor for each region and one for its problem."""
        name = camera["name"]
        sensors = {
            self._id(name, region): {
                "platform": "sensor",
                "name": region,
                "unique_id": self._id(name, region),
                "state_topic": self.state(name, region),
            }
            for region in camera["regions"]
        }
        own = self._id(name, "/problem")  # no region has a / in its name
        sensors[own] = {
            "platform": "sensor",
            "name": "problem",
            "unique_id": own,
            "state_topic": self.problem(name),
            "entity_category": "diagnostic",
        }
        return json.dumps(
            {
                "device": {"identifiers": [self._id(name)], "name": name, "model": "fogsieve"},
                "origin": self._origin,
                "availability": [{"topic": self.status}, {"topic": self.camera_status(name)}],
                "availability_mode": "all",
                "components": sensors,
            }
        )

    def _id(self, *names: str) -> str:
        """In the few characters that Home Assistant allows, whatever the names' script."""
        digest = hashlib.sha256(json.dumps([self._prefix, *names]).encode()).hexdigest()
        return f"fogsieve_{digest[:16]}"


def changes(standing: Retained, wanted: Retained) -> list[tuple[str, str]]:
    """The messages that turn the one into the other. An empty payload clears a topic."""
    messages = []
    for topic, payload in wanted.items():
        if standing.get(topic) != payload:
            if topic in standing and topic.startswith(DISCOVERY):
                messages += [(topic, removal) for removal in _removals(standing[topic], payload)]
            messages.append((topic, payload))
    return messages + [(topic, "") for topic in reversed(standing) if topic not in wanted]


def _removals(old: str, new: str) -> list[str]:
    """Home Assistant forgets a device's sensor only on seeing it with nothing but its platform."""
    device = json.loads(new)
    gone = json.loads(old)["components"].keys() - device["components"].keys()
    device["components"] |= {sensor: {"platform": "sensor"} for sensor in sorted(gone)}
    return [json.dumps(device)] if gone else []


def _level(name: str) -> str:
    """A name as one level of a topic, without MQTT's own signs."""
    return re.sub(r"[/+#%]", lambda match: quote(match[0], safe=""), name)

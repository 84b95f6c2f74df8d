"""Keeping a broker's retained topics as they should be."""

from collections.abc import Mapping

from fog_service.events import topics
from fog_service.events.broker import Broker, Message
from fog_service.events.topics import Retained


class RetainedTopics:
    """For one connection, which begins by sending everything: the broker may have lost it."""

    def __init__(self, broker: Broker, standing: Retained) -> None:
        """`standing` is what the node has left on the broker, and is kept up to date."""
        self._broker, self._standing = broker, standing
        self._sent: Retained = {}
        self.refused: dict[str, str] = {}  # why, by topic

    def forget(self) -> None:
        self._sent = {}

    def lacks(self, topic: str, payload: str) -> bool:
        return self._sent.get(topic) != payload

    async def set(self, wanted: Retained, pictures: Mapping[str, bytes] | None = None) -> None:
        """Send what has changed. For a topic in `pictures`, the text only names what is sent."""
        changed = {topic: text for topic, text in wanted.items() if self.lacks(topic, text)}
        messages = []
        for topic, text in changed.items():
            is_device = topic.startswith(topics.DISCOVERY) and text and topic in self._standing
            if is_device and (removal := topics.removal(self._standing[topic], text)):
                messages.append(Message(topic, removal.encode()))
            messages.append(Message(topic, (pictures or {}).get(topic, text.encode())))
        refused = {each.topic: why for each, why in (await self._broker.publish(messages)).items()}
        for topic, text in changed.items():
            self.refused.pop(topic, None)
            if topic not in refused:
                self._standing[topic] = self._sent[topic] = text
        self.refused |= refused

    async def clear_all_but(self, wanted: Retained) -> None:
        """An empty payload clears a topic. One that the broker refuses to clear is given up."""
        await self.set({topic: "" for topic in reversed(self._standing) if topic not in wanted})
        for each in self._standing, self._sent, self.refused:
            for topic in each.keys() - wanted.keys():
                del each[topic]

"""The outlets that a node was given."""

import asyncio
from collections.abc import Callable

from fog_service.events.log import EventLog
from fog_service.events.outlet import Outlet
from fog_service.node import Node
from fogsieve.errors import InvalidError, NotFoundError
from fogsieve.replies import CameraRow, OutletRow


class Outlets:
    def __init__(
        self, node: Node, events: EventLog, cameras: Callable[[], list[CameraRow]]
    ) -> None:
        settings = node.settings
        pictures = set(settings.send_pictures.replace(",", " ").split())
        if not pictures <= {"mqtt", "webhook"}:
            raise InvalidError("--send-pictures takes mqtt, webhook or mqtt,webhook")
        self._outlets: list[Outlet] = []
        # Imported late, since most nodes have no use for one or both.
        if settings.mqtt:
            from fog_service.events.mqtt import Mqtt

            names = node.membership.names()
            self._outlets.append(Mqtt(settings.mqtt, events, "mqtt" in pictures, names, cameras))
        if settings.webhook:
            from fog_service.events.webhook import Webhook

            self._outlets.append(Webhook(settings.webhook, events, "webhook" in pictures))

    def named(self, name: str) -> Outlet:
        for outlet in self._outlets:
            if outlet.name == name:
                return outlet
        raise NotFoundError("the node has no such outlet; `fogsieve outlets list` shows them all")

    async def rows(self) -> list[OutletRow]:
        return [await outlet.row() for outlet in self._outlets]

    async def run(self) -> None:
        await asyncio.gather(asyncio.Event().wait(), *(each.run() for each in self._outlets))

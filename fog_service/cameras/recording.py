"""What is written down when a camera has changed: its events, its regions' states, its view."""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from fog_service.cameras.region import Region, row_of
from fog_service.cameras.view import View
from fog_service.events.log import EventLog
from fog_service.node import Node
from fog_service.pictures import NO_ANSWER
from fog_service.store import cameras as stored


class Recording:
    """Made before a change, and told afterwards what there is now."""

    def __init__(self, node: Node, events: EventLog, view: View, regions: Iterable[Region]) -> None:
        self._node, self._events = node, events
        self._view = view.reference, view.shift
        self._regions = {
            region: (region.state, region.rival or region.settled) for region in regions
        }

    def view(self, camera: str, view: View) -> None:
        if (view.reference, view.shift) != self._view:
            reference = view.reference if self._node.keeps_pictures else None
            facts = {"reference": reference, "shifts": [view.base, view.shift]}
            self._events.note_state(camera, partial(stored.save_view, name=camera, facts=facts))

    def region(self, region: Region, posts: bool, online: bool, is_news: bool) -> None:
        """With `is_news` there is an event even if the state is the same."""
        old, last = self._regions.get(region, (NO_ANSWER, None))
        state, since, origin = region.state, region.since, region.origin
        told = {**row_of(state, region.counting), "head": state.head}
        is_event = is_news or not state.agrees_with(old)
        # A posted picture may be the last for days, and new models are applied to it.
        picture = (region.rival or region.settled) if posts else None
        if is_event or (posts and picture is not last):
            if picture and not self._node.keeps_pictures:
                picture = replace(picture, copy=None)
            facts = {**told, "since": since, "waits": region.changing}
            self._events.note_state(
                origin, lambda db: stored.save_state(db, origin, facts, picture)
            )
        if is_event:
            self._node.totals.add({"cameras.events": 1})
            self._events.record(
                {
                    **origin._asdict(),
                    **told,
                    "time": since or time.time(),
                    "previous": old.label,
                    "online": online or state != NO_ANSWER,
                },
                region.settled if self._node.keeps_pictures else None,
            )

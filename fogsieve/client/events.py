"""The client's calls for events."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from typing import Any, TypedDict, Unpack

import httpx

from fogsieve import limits
from fogsieve.client.connection import Connection
from fogsieve.errors import BusyError, UnavailableError
from fogsieve.replies import Event, History, RegionLesson

log = logging.getLogger(__name__)

STREAM_SILENCE_SECONDS = 40  # the node sends a sign of life every 15
RECONNECT_SECONDS = 0.5


class EventFilters(TypedDict, total=False):
    """An event must fit all that are given. A time is in Unix seconds, or a datetime."""

    camera: str | None
    region: str | None
    label: str | None
    since: float | datetime | None
    until: float | datetime | None


class EventMethods(Connection):
    def events(
        self, after: int = 0, *, last: int | None = None, **filters: Unpack[EventFilters]
    ) -> list[Event]:
        """The stored events after that id, oldest first; or only the `last` few of them."""
        found: list[Event] = []
        params = _params(filters, after=after, last=last)
        while page := self._call("GET", "/v1/events", params=params):
            found += page
            params = _params(filters, after=page[-1]["id"])
        return found[-last:] if last else found  # more may have come meanwhile

    def follow_events(
        self, after: int | None = None, **filters: Unpack[EventFilters]
    ) -> Iterator[Event]:
        """Each event after that id, by default from this call on. Restarts lose none."""
        if after is None:
            after = max((event["id"] for event in self.events(last=1)), default=0)
        return self._stream(after, _params(filters))

    def history(
        self,
        *,
        camera: str | None = None,
        region: str | None = None,
        since: float | datetime | None = None,
        until: float | datetime | None = None,
        slots: int = 1,
    ) -> History:
        """How long each region was in each state, in all and in equal `slots` of the period."""
        only = EventFilters(camera=camera, region=region, since=since, until=until)
        params = _params(only, slots=slots, limit=limits.TIMELINE_SLOTS // max(slots, 1))
        history: History = self._call("GET", "/v1/events/timelines", params=params)
        return history

    def event_picture(self, id: int) -> bytes:
        """A small JPEG of the region at that event. NotFoundError if none is kept."""
        return self._jpeg(f"/v1/events/{id:d}/picture")

    def label_event(self, id: int, label: str, *, round: str | None = None) -> RegionLesson:
        """Teach an event's picture to its region, as `teach_region` teaches the present one."""
        lesson: RegionLesson = self._call(
            "POST",
            f"/v1/events/{id:d}/label",
            json={"label": label},
            params=_params({}, round=round),
        )
        return lesson

    def _stream(self, after: int, params: dict[str, Any]) -> Iterator[Event]:
        while True:
            headers = {"Accept": "text/event-stream", "Last-Event-ID": str(after)}
            request = self._request(
                "GET", "/v1/events", STREAM_SILENCE_SECONDS, headers=headers, params=params
            )
            try:
                response = self._send(request, stream=True)
            except (BusyError, UnavailableError) as error:
                if not self._has_answered:
                    raise
                log.warning("still following: %s", error)
                time.sleep(RECONNECT_SECONDS)
                continue
            with closing(response):
                if not response.is_success:
                    raise self._refusal(response)
                with suppress(httpx.TransportError):
                    for line in response.iter_lines():
                        if line.startswith("data:"):
                            event: Event = json.loads(line.removeprefix("data:"))
                            after = event["id"]
                            yield event
            time.sleep(RECONNECT_SECONDS)


def _params(filters: EventFilters, **more: object) -> dict[str, Any]:
    if (
        mistyped := filters.keys() - EventFilters.__optional_keys__
    ):  # which the node would pass over
        raise TypeError(f"events have no filter {min(mistyped)!r}")
    return {
        name: value.timestamp() if isinstance(value, datetime) else value
        for name, value in {**filters, **more}.items()
        if value is not None
    }

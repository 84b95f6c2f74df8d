"""The routes of events."""

import re
from collections.abc import AsyncIterator
from dataclasses import replace
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Header, Path, Query, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import AwareDatetime, Field, TypeAdapter, ValidationError
from starlette.datastructures import Headers
from starlette.routing import Match
from starlette.types import Scope

from fog_service.api.teaching import Round
from fog_service.cameras.site import Site
from fog_service.node import Node
from fog_service.pipeline.learn import learn_region
from fog_service.store import event_pictures, event_search, timelines
from fog_service.store.event_search import Filter
from fogsieve import labels, limits
from fogsieve.errors import ConflictError, InvalidError, NotFoundError, TooLargeError
from fogsieve.replies import Event, History, RegionLesson

STREAM = EventSourceResponse.media_type
PAGE_EVENTS, MOST_PAGE_EVENTS = 1000, 10_000
TIMELINES, SLOTS, MOST_SLOTS = 256, 144, 1000
LARGEST_ID = 2**62
LATEST_TIME = 2**40

Id = Annotated[int, Path(ge=0, le=LARGEST_ID)]
Place = Annotated[int | None, Query(ge=0, le=LARGEST_ID, description="An event's id.")]
Last = Annotated[int | None, Query(ge=0, le=MOST_PAGE_EVENTS)]
Time = Annotated[str, Query(description="Unix seconds, or ISO 8601 with a time zone.")]
# The + of a zone arrives as a space if it was typed into a URL as it stands.
_ZONE_SPACE = re.compile(r"(?<!-\d\d) (?=\d\d:\d\d$)")
_TIMES: TypeAdapter[float | datetime] = TypeAdapter(
    Annotated[float, Field(ge=-LATEST_TIME, le=LATEST_TIME)] | AwareDatetime
)


def _name(text: str) -> str | None:
    return labels.clean(text) if text else None


def _seconds(text: str) -> float | None:
    try:
        time = _TIMES.validate_python(_ZONE_SPACE.sub("+", text)) if text else None
    except ValidationError:
        raise InvalidError(
            "`since` and `until` are in Unix seconds, or have a zone, as in 2027-01-08T06:30:00Z"
        ) from None
    return time.timestamp() if isinstance(time, datetime) else time


class StreamRoute(APIRoute):
    """It takes only the requests that ask for a stream, and so can share its path."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        is_asked_for = STREAM in Headers(scope=scope).get("accept", "")
        return super().matches(scope) if is_asked_for else (Match.NONE, {})


def routes(node: Node, site: Site) -> APIRouter:
    router, events = APIRouter(prefix="/v1/events", tags=["cameras"]), site.events

    async def place_and_time(
        camera: str = "", region: str = "", since: Time = "", until: Time = ""
    ) -> Filter:
        place, name_of = (_name(camera), _name(region)), node.head.name_of
        return Filter(*place, since=_seconds(since), until=_seconds(until), name_of=name_of)

    async def filters(only: Annotated[Filter, Depends(place_and_time)], label: str = "") -> Filter:
        return replace(only, label=_name(label))

    async def stream_start(
        only: Annotated[Filter, Depends(filters)],
        after: Place = None,
        last: Last = None,
        last_event_id: Annotated[int | None, Header(ge=0, le=LARGEST_ID)] = None,
    ) -> int:
        """Settled before the reply begins, so that no event after that is missed."""
        if last is not None:
            after = max(after or 0, await events.before_last(last, only))
        start = next(each for each in (last_event_id, after, events.newest) if each is not None)
        # An id past the newest is of an event that was lost when the node was restored.
        return min(start, events.newest)

    async def stream_events(
        only: Annotated[Filter, Depends(filters)], sent: Annotated[int, Depends(stream_start)]
    ) -> AsyncIterator[ServerSentEvent]:
        yield ServerSentEvent(comment="connected")
        while True:
            await events.bell.until(lambda: events.newest > sent)  # noqa: B023
            newest = events.newest
            while batch := await events.after(sent, PAGE_EVENTS, only):
                for event in batch:
                    yield ServerSentEvent(data=event, id=str(event["id"]))
                sent = batch[-1]["id"]
            sent = max(sent, newest)

    router.add_api_route(
        "",
        stream_events,
        response_class=EventSourceResponse,
        route_class_override=StreamRoute,
        include_in_schema=False,
    )

    @router.get("", response_model=list[Event], responses={200: {"content": {STREAM: {}}}})
    async def list_events(
        only: Annotated[Filter, Depends(filters)],
        after: Place = None,
        last: Last = None,
        limit: Annotated[int, Query(ge=1, le=MOST_PAGE_EVENTS)] = PAGE_EVENTS,
    ) -> Response:
        """The events that fit the filters, oldest first: those `after` an id, or the `last` few.

        With `Accept: text/event-stream` they come as a live stream, by default from now on.
        """
        if last is None:
            return JSONResponse(await events.after(after or 0, limit, only))
        found = await node.db.reading(event_search.last, after or 0, last, only)
        return JSONResponse(found[:limit])

    @router.get("/timelines", response_model=History)
    async def list_timelines(
        only: Annotated[Filter, Depends(place_and_time)],
        slots: Annotated[int, Query(ge=1, le=MOST_SLOTS)] = SLOTS,
        limit: Annotated[int, Query(ge=1, description="Of regions.")] = TIMELINES,
    ) -> Response:
        """How long each region was in each state, in all and in equal slots of the period."""
        if slots * limit > limits.TIMELINE_SLOTS:
            raise TooLargeError(f"slots times limit may be at most {limits.TIMELINE_SLOTS:,}")
        present = node.uptime.present()
        return JSONResponse(await node.db.reading(timelines.history, only, present, slots, limit))

    def no_picture(id: int) -> NotFoundError:
        reason = "" if node.keeps_pictures else ", since it runs with --keep-pictures off"
        return NotFoundError(f"the node has no picture of the event {id}{reason}")

    @router.get("/{id}/picture", response_class=Response)
    async def event_picture(id: Id) -> Response:
        """A small JPEG of the region at that event."""
        if not (jpeg := await events.jpeg(id)):
            raise no_picture(id)
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "no-store"})

    @router.post("/{id}/label")
    async def label_event(
        id: Id, label: Annotated[str, Body(embed=True)], round: Round = None
    ) -> RegionLesson:
        """Teach the event's picture to its region. The event itself stays as it was."""
        node.backbone.require_ready()
        label, picture = labels.clean(label), await node.db.reading(event_pictures.find, id)
        if not (picture and picture.origin and picture.copy):
            raise no_picture(id)
        # This also refuses if the region is gone.
        if site.region(*picture.origin).counting or picture.scene:
            raise ConflictError(
                f'a counting region has no label: teach it `things`, with "frame": "event-{id}"'
            )
        reply = await learn_region(node, replace(picture, data=picture.copy, label=label), round)
        await site.camera(picture.origin.camera).reconsider()
        await events.store()
        return reply

    return router

"""The routes of events."""

import json
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from fog_service.cameras.site import Site
from fog_service.events.log import EventLog
from fogsieve.replies import Event, OutletRow

STREAM = "text/event-stream"
PAGE_EVENTS, MOST_PAGE_EVENTS = 1000, 10_000
HEARTBEAT_SECONDS = 15  # so that proxies keep a quiet stream open, and clients notice a dead one
LARGEST_ID = 2**62


def routes(site: Site) -> APIRouter:
    router = APIRouter(prefix="/v1/events", tags=["cameras"])

    @router.get("", response_model=list[Event], responses={200: {"content": {STREAM: {}}}})
    async def list_events(
        request: Request,
        after: Annotated[int | None, Query(ge=0, le=LARGEST_ID)] = None,
        last: Annotated[int | None, Query(ge=0, le=MOST_PAGE_EVENTS)] = None,
        limit: Annotated[int, Query(ge=1, le=MOST_PAGE_EVENTS)] = PAGE_EVENTS,
        last_event_id: Annotated[int | None, Header(ge=0, le=LARGEST_ID)] = None,
    ) -> Response:
        """Events, oldest first: those `after` an id, or the `last` few.

        With `Accept: text/event-stream` they come as a live stream, by default from now on.
        """
        newest = site.events.newest
        if last is not None:
            after = max(after or 0, await site.events.before_last(last))
        if STREAM not in request.headers.get("accept", ""):
            return JSONResponse(await site.events.after(after or 0, limit))
        start = next(each for each in (last_event_id, after, newest) if each is not None)
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        # An id past the newest is of an event that was lost when the node was restored.
        return StreamingResponse(_stream(site.events, min(start, newest)), 200, headers, STREAM)

    @router.get("/outlets")
    async def list_outlets() -> list[OutletRow]:
        """The broker and the webhook, and how many events wait for each."""
        return [await outlet.row() for outlet in site.outlets]

    return router


async def _stream(events: EventLog, sent: int) -> AsyncIterator[str]:
    yield ": connected\n\n"
    while True:
        await events.bell.until(lambda: events.newest > sent, HEARTBEAT_SECONDS)  # noqa: B023
        if events.newest > sent:
            batch = await events.after(sent, PAGE_EVENTS)
            yield "".join(f"id: {event['id']}\ndata: {json.dumps(event)}\n\n" for event in batch)
            sent = batch[-1]["id"]
        else:
            yield ": alive\n\n"

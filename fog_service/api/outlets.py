"""The routes of outlets, and of the events that they have set aside."""

from typing import Annotated

from fastapi import APIRouter, Query

from fog_service.api.events import LARGEST_ID, MOST_PAGE_EVENTS
from fog_service.events.outlets import Outlets
from fog_service.node import Node
from fog_service.store import outlets as stored
from fogsieve.replies import Affected, OutletRow, SetAside

Which = Annotated[int | None, Query(ge=0, le=LARGEST_ID, description="Only the event of this id.")]


def routes(node: Node, outlets: Outlets) -> APIRouter:
    router = APIRouter(prefix="/v1/events/outlets", tags=["outlets"])

    @router.get("")
    async def list_outlets() -> list[OutletRow]:
        """The broker and the webhook, and how many events wait for each."""
        return await outlets.rows()

    @router.get("/{name}/set-aside")
    async def list_set_aside(
        name: str, last: Annotated[int, Query(ge=0, le=MOST_PAGE_EVENTS)] = 100
    ) -> list[SetAside]:
        """The last events that were refused for good, oldest first, and why."""
        return await node.db.reading(stored.last_set_aside, outlets.named(name).name, last)

    @router.post("/{name}/resend")
    async def resend_set_aside(name: str, event: Which = None) -> Affected:
        """Send the events that were set aside again. They set no state."""
        return {"events": await outlets.named(name).resend(event)}

    @router.delete("/{name}/set-aside")
    async def dismiss_set_aside(name: str, event: Which = None) -> Affected:
        """Give up sending them. They stay in the node's history."""
        return {"events": await node.db.writing(stored.dismiss, outlets.named(name).name, event)}

    return router

"""The routes of messages, their recipients and their rules."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import with_config

from fog_service.api.events import Id
from fog_service.messages.messenger import Messenger
from fog_service.node import Node
from fog_service.store import messages as stored
from fogsieve import labels, limits
from fogsieve.replies import (
    AffectedMessages,
    MessageRow,
    RecipientRow,
    RecipientSpec,
    RuleRow,
    RuleSpec,
)

# A mistyped field would else be taken for one left out.
with_config(extra="forbid")(RecipientSpec)
with_config(extra="forbid")(RuleSpec)


def routes(node: Node, messenger: Messenger) -> APIRouter:
    router = APIRouter(prefix="/v1/messages", tags=["messages"])

    @router.get("")
    async def list_messages(
        last: Annotated[int, Query(ge=0, le=limits.MESSAGES)] = 100,
    ) -> list[MessageRow]:
        """The last few, sent or not, and all that are set aside. Oldest first."""
        return await node.db.reading(stored.last_messages, last)

    @router.get("/recipients")
    async def list_recipients() -> list[RecipientRow]:
        """Who is sent messages, and how many wait for each."""
        return await messenger.recipients()

    @router.put("/recipients/{name}")
    async def put_recipient(name: str, spec: RecipientSpec) -> RecipientRow:
        """Add or change a recipient; fields left out keep their values."""
        return await messenger.put_recipient(name, spec)

    @router.delete("/recipients/{name}", status_code=204)
    async def delete_recipient(name: str) -> None:
        """Forget a recipient, its messages, and the rules that are for it alone."""
        await messenger.delete_recipient(name)

    @router.post("/recipients/{name}/test", status_code=204)
    async def send_test(name: str) -> None:
        """Send a test message now. A failure is a 409, with the reason."""
        await messenger.test(name)

    @router.post("/recipients/{name}/resend")
    async def resend_messages(name: str) -> AffectedMessages:
        """Send the messages that were set aside again."""
        count = await node.db.writing(stored.resend, labels.clean(name))
        messenger.sender.wake(retry=True)
        return {"messages": count}

    @router.delete("/recipients/{name}/unsent")
    async def dismiss_messages(name: str) -> AffectedMessages:
        """Give up the messages that wait or are set aside."""
        count = await node.db.writing(stored.dismiss, labels.clean(name))
        messenger.sender.wake(retry=True)
        return {"messages": count}

    @router.get("/rules")
    async def list_rules() -> list[RuleRow]:
        """Each rule, with its region's and its class's present names."""
        return await messenger.rules()

    @router.post("/rules")
    async def add_rule(spec: RuleSpec) -> RuleRow:
        """Send a message when a region has shown a class, or a count, for some seconds."""
        return await messenger.add_rule(spec)

    @router.delete("/rules/{id}", status_code=204)
    async def delete_rule(id: Id) -> None:
        """Remove a rule. Its messages that wait are still sent."""
        await node.db.writing(stored.delete_rule, id)

    return router

"""What whoever closed a round is told."""

import shlex
import time
from typing import Literal

from fog_service.classifier.answers import near_name
from fog_service.node import Node
from fog_service.store import outbox
from fogsieve.replies import Closing

PACKING_SECONDS = 2
REDIAL_SECONDS = 2
HELD = "the fleet is rolled back; the images are stored, and `fogsieve release` learns them"
FAILING = "the server's training failed and will be retried; `fogsieve status` there says why"


async def close_and_wait(node: Node, seconds: float) -> Closing:
    node.backbone.require_ready()
    link, rounds, began = node.link, node.rounds, time.monotonic()
    link.want()
    await rounds.close()
    asked = rounds.closes_asked

    def is_held() -> bool:
        return link.standing is not None and link.standing.held and rounds.delivered

    def reply(
        state: Literal["learned", "queued", "refused", "held"], reason: str | None
    ) -> Closing:
        return Closing(state=state, reason=reason, head=node.head.version, created=[], warnings=[])

    # Packing is the node's own short work; the reply and the status then agree on the outbox.
    await node.bell.until(lambda: rounds.closes_done >= asked, max(seconds, PACKING_SECONDS))
    if link.refused:  # this request has the node dial again, and the cause may be gone
        await node.bell.until(lambda: not link.refused, min(seconds, REDIAL_SECONDS))
    left = max(0, began + seconds - time.monotonic())
    await node.bell.until(lambda: node.learned or is_held() or link.refused, left)

    learned = node.learned
    if link.refused:
        return reply("refused", link.error)
    if refusal := rounds.notes.refusal or await node.db.reading(outbox.latest_refusal):
        return reply("refused", refusal)
    if learned:
        return _with_notes(node, reply("learned", None))
    if is_held():
        return reply("held", HELD)
    if link.connected and link.standing and link.standing.failing:
        return reply("queued", FAILING)
    return reply("queued", rounds.packing_error or link.error)


def _with_notes(node: Node, reply: Closing) -> Closing:
    notes = node.rounds.notes
    known = node.head.classifier.by_key if node.head.classifier else {}
    older = [key for key in known if key not in notes.new_keys]
    for key in sorted(notes.new_keys & known.keys()):
        name = known[key].name
        reply["created"].append(name)
        if (near := near_name(key, older)) and known[near].name != name:
            reply["warnings"].append(
                f"The new class {name!r} is nearly {known[near].name!r}. If they are the same:"
                f" {_merge_command(name, known[near].name)}"
            )
    if notes.regression:
        reply["warnings"].append(notes.regression)
    return reply


def _merge_command(*names: str) -> str:
    end_of_options = ["--"] if any(name.startswith("-") for name in names) else []
    return shlex.join(["fogsieve", "merge", *end_of_options, *names])

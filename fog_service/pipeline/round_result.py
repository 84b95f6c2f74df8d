"""Waiting on a round, and what its teacher is then told."""

import shlex
import time
from collections.abc import Iterator

from fog_service.classifier.answers import near_name, plain_form
from fog_service.node import Node
from fog_service.pipeline import lesson_check
from fog_service.store import rounds
from fog_service.store.rounds import Outcome
from fogsieve import labels
from fogsieve.errors import NotFoundError
from fogsieve.replies import Closing

PACKING_SECONDS = 2
REDIAL_SECONDS = 2
CLASSES_NAMED = 5  # in one sentence
HELD = "the fleet is rolled back; the images are stored, and `fogsieve release` learns them"
FAILING = "the server's training failed and will be retried; `fogsieve status` there says why"


async def close_and_wait(node: Node, ticket: str | None, seconds: float) -> Closing:
    """Close the ticket's round, or every open one, and wait until that is learned."""
    node.backbone.require_ready()
    began = time.monotonic()
    closed = await node.rounds.close(ticket)
    # Packing is the node's own short work; the reply and the status then agree on the outbox.
    rank = await node.db.reading(rounds.last_rank)
    await node.bell.until(lambda: node.outbox.packed_rank >= rank, max(seconds, PACKING_SECONDS))
    left = max(0, began + seconds - time.monotonic())
    if ticket is not None:
        return await wait(node, ticket, left)
    newest = await node.db.reading(rounds.newest_ticket)
    return await _wait(node, closed or ([newest] if newest else []), left, whole_node=not closed)


async def wait(node: Node, ticket: str, seconds: float) -> Closing:
    """Wait until the ticket's round is learned, and close nothing."""
    node.backbone.require_ready()
    if not (await node.db.reading(rounds.outcome, [ticket])).rounds:
        raise NotFoundError(f"there is no round {ticket!r}: give the `round` of an upload's reply")
    return await _wait(node, [ticket], seconds, whole_node=False)


async def _wait(node: Node, tickets: list[str], seconds: float, whole_node: bool) -> Closing:
    """With `whole_node`, `learned` also needs the node to be in step with the server right now."""
    link, deadline = node.link, time.monotonic() + seconds
    link.want()
    if link.refused:  # this request has the node dial again, and the cause may be gone
        await node.bell.until(lambda: not link.refused, min(seconds, REDIAL_SECONDS))

    def progress() -> object:
        stages = node.outbox.delivered_rank, node.rounds.learned_rank, node.finders.owe(tickets)
        return stages, link.refused, link.held, whole_node and (node.in_step, node.outbox.delivered)

    while True:
        seen = progress()
        in_step = node.in_step
        outcome = await node.db.reading(rounds.outcome, tickets)
        learned = outcome.learned and not node.finders.owe(tickets)
        reply = _reply(node, tickets, outcome, learned and (in_step or not whole_node))
        if whole_node and learned and reply["state"] != "learned":
            reply["round"] = ""  # it is not that round which is waited for
        if reply["state"] == "learned" and (classifier := node.head.classifier):
            can_pin = node.backbone.terms.profile.pins
            findings = await node.db.reading(lesson_check.check, tickets, classifier.head, can_pin)
            reply["unanswered"], reply["unanswered_count"] = findings.unanswered, findings.count
            reply["warnings"] += findings.warnings
        left = deadline - time.monotonic()
        if reply["state"] not in ("open", "queued") or left <= 0:
            return reply
        await node.bell.until_changed(progress, seen, left)


def _reply(node: Node, tickets: list[str], outcome: Outcome, learned: bool) -> Closing:
    link = node.link
    reply = Closing(
        state="queued",
        reason=None,
        head=node.head.version,
        created=[],
        unanswered=[],
        unanswered_count=0,
        warnings=list(_moves(outcome)),
        round=tickets[-1] if tickets else "",
        moved=dict(outcome.moved),
        stored_as=outcome.stored_as,
    )
    if outcome.refusal:
        reply["state"], reply["reason"], reply["warnings"] = "refused", outcome.refusal, []
    elif learned:
        reply["state"] = "learned"
        _add_news(node, outcome, reply)
    elif outcome.open:
        reply["state"] = "open"
    elif link.refused:
        reply["state"], reply["reason"] = "refused", link.error
    elif link.held and node.outbox.delivered_rank >= outcome.rank:
        reply["state"], reply["reason"] = "held", HELD
    elif link.connected and link.standing and link.standing.failing:
        reply["reason"] = FAILING
    else:
        reply["reason"] = node.outbox.error or link.error
    return reply


def _moves(outcome: Outcome) -> Iterator[str]:
    if not (total := outcome.moved.total()):
        return
    sources = [f"{name!r} ({count:,})" for name, count in outcome.moved.most_common(CLASSES_NAMED)]
    if more := len(outcome.moved) - len(sources):
        sources.append(f"{more:,} more")
    undo = " && ".join(f"fogsieve drop-round {number}" for number in outcome.moved_in)
    undo = undo or "fogsieve drop-round ROUND, once `fogsieve rounds` lists it"
    pictures = "1 picture" if total == 1 else f"{total:,} pictures"
    yield (
        f"This round moved {pictures} out of {', '.join(sources)}."
        f" If that was a slip, take the round back: {undo}"
    )


def _add_news(node: Node, outcome: Outcome, reply: Closing) -> None:
    known = node.head.classes
    created = dict.fromkeys(key for key in map(labels.key, outcome.created) if key in known)
    older = [key for key in known if key not in created]
    # Names taught together are meant to differ, unless only the form of their letters does.
    plainest = {plain_form(key): key for key in sorted(created, key=lambda k: k == plain_form(k))}
    for key in created:
        name = known[key].name
        reply["created"].append(name)
        near = near_name(key, older) or plainest[plain_form(key)]
        if known[near].name != name:
            reply["warnings"].append(
                f"The new class {name!r} is nearly {known[near].name!r}. If they are the same:"
                f" {_command('merge', name, known[near].name)}"
            )
    reply["warnings"] += [
        f"The class {name!r} had been deleted, which this node had not heard, and this round"
        f" brought it back. To delete it again: {_command('delete', name)}"
        for name in outcome.revived
    ]
    reply["warnings"] += outcome.regressions


def _command(verb: str, *names: str) -> str:
    end_of_options = ["--"] if any(name.startswith("-") for name in names) else []
    return shlex.join(["fogsieve", verb, *end_of_options, *names])

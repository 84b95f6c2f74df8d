"""When a round closes, and what whoever closed it is told."""

import asyncio
import logging
import shlex
import time
from dataclasses import dataclass, field
from typing import Literal

from fog_service.classifier.answers import near_name
from fog_service.node import Node
from fog_service.store import outbox, packing, rounds
from fogsieve import limits
from fogsieve.errors import FogsieveError

log = logging.getLogger(__name__)

ROUND_SECONDS = 600  # the age at which a round closes although uploads go on
TICK_SECONDS = 1
REDIAL_SECONDS = 2


@dataclass
class RoundReply:
    state: Literal["learned", "queued", "refused", "held"]
    reason: str | None = None
    head: int | None = None
    created: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def keep_closing(node: Node) -> None:
    """Close rounds that have waited or grown enough, and pack every closed one."""
    while True:
        try:
            if node.round_open and await asyncio.to_thread(_is_ripe, node):
                await close(node)
            asked = node.closes_asked
            if node.closes_done != asked:
                await _pack(node)
                node.closes_done, node.packing_error = asked, None
                node.bell.ring()
            await node.bell.until(lambda: node.closes_done != node.closes_asked, TICK_SECONDS)
        except Exception as error:
            expected = isinstance(error, FogsieveError)
            node.packing_error = f"packing failed and will be retried: {error}"
            log.error("%s", node.packing_error, exc_info=not expected)
            await asyncio.sleep(5 * TICK_SECONDS)


def _is_ripe(node: Node) -> bool:
    with node.db.read() as connection:
        current = rounds.open_round(connection)
    return (
        time.monotonic() - node.last_upload > node.settings.round_idle
        or time.time() - (current.opened or time.time()) > ROUND_SECONDS
        or current.images >= limits.ROUND_IMAGES
    )


async def _pack(node: Node) -> None:
    while await asyncio.to_thread(
        packing.pack_next, node.db, node.terms, node.space, node.tally.observe
    ):
        node.parcels_made += 1
        node.link.delivered = False
        node.bell.ring()


async def close(node: Node) -> None:
    def shut() -> None:
        with node.db.write() as connection:
            rounds.close(connection)

    node.round_open = False
    try:
        await asyncio.to_thread(shut)
    except FogsieveError:
        node.round_open = True
        raise
    node.closes_asked += 1
    node.bell.ring()


async def close_and_wait(node: Node, seconds: float) -> RoundReply:
    node.extractor()
    link = node.link
    link.wanted = began = time.monotonic()
    await close(node)
    asked = node.closes_asked

    def is_held() -> bool:
        return link.standing is not None and link.standing.held and link.delivered

    # Packing is the node's own short work; the reply and the status then agree on the outbox.
    await node.bell.until(lambda: node.closes_done >= asked, max(seconds, 2 * TICK_SECONDS))
    if link.refused:  # this request has the node dial again, and the cause may be gone
        await node.bell.until(lambda: not link.refused, min(seconds, REDIAL_SECONDS))
    left = max(0, began + seconds - time.monotonic())
    await node.bell.until(lambda: node.learned or is_held() or link.refused, left)

    def latest_refusal() -> str | None:
        with node.db.read() as connection:
            return outbox.latest_refusal(connection)

    learned = node.learned
    version = node.classifier.head.version if node.classifier else None
    if reason := (
        link.error
        if link.refused
        else node.lesson.refusal or await asyncio.to_thread(latest_refusal)
    ):
        return RoundReply("refused", reason, version)
    if learned:
        return _learned(node, version)
    if is_held():
        reason = (
            "the fleet is rolled back; the images are stored, and `fogsieve release` learns them"
        )
        return RoundReply("held", reason, version)
    if link.connected and link.standing and link.standing.failing:
        reason = (
            "the server's training failed and will be retried; `fogsieve status` there says why"
        )
        return RoundReply("queued", reason, version)
    return RoundReply("queued", node.packing_error or link.error, version)


def _learned(node: Node, version: int | None) -> RoundReply:
    reply = RoundReply("learned", head=version)
    known = node.classifier.by_key if node.classifier else {}
    older = [key for key in known if key not in node.lesson.new_keys]
    for key in sorted(node.lesson.new_keys & known.keys()):
        name = known[key].name
        reply.created.append(name)
        if (near := near_name(key, older)) and known[near].name != name:
            reply.warnings.append(
                f"The new class {name!r} is nearly {known[near].name!r}. If they are the same:"
                f" {_merge_command(name, known[near].name)}"
            )
    if node.lesson.regression:
        reply.warnings.append(node.lesson.regression)
    return reply


def _merge_command(*names: str) -> str:
    end_of_options = ["--"] if any(name.startswith("-") for name in names) else []
    return shlex.join(["fogsieve", "merge", *end_of_options, *names])

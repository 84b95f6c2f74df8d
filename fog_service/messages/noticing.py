"""From events and the cameras' present states to queued messages.

One transaction moves a rule on and queues its message, so a crash neither loses nor repeats one.
"""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from fog_service.cameras.view import FROZEN_SECONDS
from fog_service.classifier.class_list import Classes
from fog_service.messages.conditions import Condition
from fog_service.messages.episode import Episode, Timing
from fog_service.store import event_search
from fog_service.store import messages as stored
from fog_service.store.catalogue import Row
from fogsieve.replies import CameraRow, Event, RegionRow

QUIET_SECONDS = 300  # a rule's default
TROUBLE = Timing(seconds=30, quiet=QUIET_SECONDS)
TROUBLES = {
    "offline": "is offline",
    "moved": "has moved",
    "frozen": "is frozen",
    "covered": "is covered",
    "silent": "has stopped posting",
}
STALE_SECONDS = 15  # after a start, for which a stream may still have its state from before
BATCH_EVENTS = 1000


@dataclass(frozen=True)
class Moment:
    """The node as it was when its newest event was `newest`."""

    time: float
    newest: int
    cameras: Mapping[str, CameraRow]
    classes: Classes
    node: str
    uptime: float
    is_first: bool  # since the node started, so nobody was looking just before


@dataclass
class Watch:
    """One condition through one transaction."""

    connection: sa.Connection
    episode: Episode
    timing: Timing
    subject: str
    to: sa.ColumnElement[bool]

    def see(self, holds: bool | None, at: float) -> None:
        self._tell_if_due(at)  # what held at the last look has held until now
        self.episode = self.episode.seeing(holds, at, self.timing)
        self._tell_if_due(at)

    def _tell_if_due(self, at: float) -> None:
        if at >= self.episode.due(self.timing):
            since = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(self.episode.since))
            text = f"{self.subject}, since {since}."
            stored.queue(self.connection, self.to, at, text, self.episode.event)
            self.episode = self.episode._replace(told=True)


def notice(connection: sa.Connection, now: Moment) -> float:
    """Gives the time at which to look again if nothing happens."""
    return min(_follow_rules(connection, now), _follow_cameras(connection, now))


def _follow_rules(connection: sa.Connection, now: Moment) -> float:
    rules, due = stored.all_rules(connection), math.inf
    seen = min((rule.seen for rule in rules), default=now.newest)
    batch = event_search.after(connection, seen, BATCH_EVENTS, event_search.EVERY)
    batch = [event for event in batch if event["id"] <= now.newest]
    reached = batch[-1]["id"] if len(batch) == BATCH_EVENTS else now.newest
    by_region = defaultdict(list)
    for event in batch:
        by_region[event["camera"], event["region"]].append(event)
    for rule in rules:
        watch = _follow(connection, rule, by_region[rule.camera, rule.region], reached, now)
        if list(watch.episode) != rule.episode:
            stored.save_episode(connection, rule.id, watch.episode)
        due = min(due, watch.episode.due(watch.timing))
    stored.mark_seen(connection, reached)
    return due if reached == now.newest else now.time


def _follow(
    connection: sa.Connection, rule: Row, events: Sequence[Event], reached: int, now: Moment
) -> Watch:
    condition = Condition(*rule.condition).following(now.classes)
    subject = f"{rule.camera}/{rule.region} at {now.node} shows {condition}"
    timing, to = Timing(rule.seconds, rule.quiet), stored.named(rule.recipient)
    watch = Watch(connection, _episode(rule.episode, now), timing, subject, to)
    for event in events:
        if event["id"] > rule.seen:
            if holds := condition.holds(event, now.classes):
                watch.episode = watch.episode._replace(event=event["id"])
            watch.see(holds, event["time"])
    if reached == now.newest:
        state = _fresh_state(now, rule.camera, rule.region)
        watch.see(condition.holds(state, now.classes) if state else None, now.time)
    return watch


def _fresh_state(now: Moment, name: str, region: str) -> RegionRow | None:
    camera = now.cameras.get(name)
    if camera and camera["online"] and (not camera["address"] or now.uptime > STALE_SECONDS):
        return camera["regions"].get(region)
    return None


def _follow_cameras(connection: sa.Connection, now: Moment) -> float:
    known, due = stored.troubles(connection), math.inf
    for name, before in known.items():
        if camera := now.cameras.get(name):
            after = {}
            for kind, words in TROUBLES.items():
                episode = _episode(before.get(kind, ()), now)
                subject = f"The camera {name} at {now.node} {words}"
                watch = Watch(connection, episode, TROUBLE, subject, stored.WANTS_PROBLEMS)
                watch.see(_has_trouble(camera, kind, now.uptime), now.time)
                after[kind], due = list(watch.episode), min(due, watch.episode.due(TROUBLE))
            if after != before:
                stored.save_troubles(connection, name, after)
    return due


def _has_trouble(camera: CameraRow, kind: str, uptime: float) -> bool | None:
    if kind == ("offline" if camera["error"] else camera["problem"]):
        return True
    # A node that has just started needs as long to find these two again as it did at first.
    unsure = {
        "frozen": 2 * FROZEN_SECONDS,
        "silent": (camera["longest_silence"] or 0) + STALE_SECONDS,
    }
    return False if camera["online"] and uptime > unsure.get(kind, 0) else None


def _episode(values: Sequence[Any], now: Moment) -> Episode:
    episode = Episode(*values)
    return episode._replace(holds=None) if now.is_first else episode

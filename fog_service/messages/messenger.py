"""A node's recipients and rules, and the two loops that serve them."""

import asyncio
import time

from fog_service.cameras import outlines
from fog_service.cameras.site import Site
from fog_service.classifier.class_list import Classes
from fog_service.messages import sending
from fog_service.messages.conditions import Condition
from fog_service.messages.episode import Episode
from fog_service.messages.noticing import QUIET_SECONDS, Moment, notice
from fog_service.node import Node
from fog_service.store import messages as stored
from fog_service.store.catalogue import Row
from fog_service.store.event_search import Filter
from fogsieve import limits
from fogsieve.errors import ConflictError, FogsieveError, InvalidError
from fogsieve.replies import CameraRow, RecipientRow, RecipientSpec, RuleRow, RuleSpec
from fogsieve.service.tasks import persist, race

LOOK_SECONDS = 5  # at most between two looks, since the clock may be set


class Messenger:
    def __init__(self, node: Node, site: Site) -> None:
        self._node, self._site, self._db = node, site, node.db
        self.sender = sending.Sender(site.events)
        self._started = time.monotonic()
        self._edits = 0

    async def run(self) -> None:
        self._started = time.monotonic()
        await race(persist(self._keep_noticing), persist(self.sender.run))

    async def recipients(self) -> list[RecipientRow]:
        return [
            {
                "name": row.name,
                "address": row.service,
                "waiting": row.waiting,
                "set_aside": row.set_aside,
                "error": self.sender.errors.get(row.name) or self._site.events.error,
                "warnings": [],
                "pictures": row.pictures,
                "problems": row.problems,
            }
            for row in await self._db.reading(stored.all_recipients)
        ]

    async def put_recipient(self, name: str, spec: RecipientSpec) -> RecipientRow:
        """What the spec leaves out stays. Messages that wait go to the new URL."""
        name = _checked(name)
        old = await self._db.reading(stored.find_recipient, name)
        url = spec.get("url", old.url if old else "").strip()
        if not url or len(url) > limits.URL_CHARACTERS or not url.isprintable():
            raise InvalidError(
                f"a recipient needs an Apprise URL, of at most {limits.URL_CHARACTERS:,} characters"
            )
        pictures = spec.get("pictures", bool(old and old.pictures))
        problems = spec.get("problems", not old or old.problems)
        service = await asyncio.to_thread(sending.check, url, pictures)
        facts = {"url": url, "service": service, "pictures": pictures, "problems": problems}
        await self._db.writing(stored.save_recipient, name, facts)
        self._note_edit()
        if old and old.url != url:
            await self._site.wipe_password()
        return next(row for row in await self.recipients() if row["name"] == name)

    async def delete_recipient(self, name: str) -> None:
        await self._db.writing(stored.delete_recipient, _checked(name))
        self._note_edit()
        await self._site.wipe_password()

    async def test(self, name: str) -> None:
        """With the newest event's picture, if the recipient takes pictures."""
        recipient, events = (
            await self._db.reading(stored.recipient, _checked(name)),
            self._site.events,
        )
        jpeg = await events.jpeg(events.newest) if recipient.pictures else None
        text = f"This is a test from {self._name}. Its messages reach you."
        try:
            failure = await asyncio.to_thread(sending.send, recipient.url, text, jpeg)
        except FogsieveError as error:
            failure = str(error)
        if failure:
            raise ConflictError(f"the test did not reach {recipient.name}: {failure}")
        self.sender.wake(retry=True)

    async def rules(self) -> list[RuleRow]:
        cameras, classes = await self._cameras()
        return [_row(rule, cameras, classes) for rule in await self._db.reading(stored.all_rules)]

    async def add_rule(self, spec: RuleSpec) -> RuleRow:
        """The time for which its condition has held already counts."""
        bounds = spec.get("fewer_than"), spec.get("more_than")
        condition = Condition(spec.get("label"), spec.get("unknown", False), *bounds).checked()
        seconds = outlines.checked_seconds(spec.get("seconds", 0), "seconds")
        quiet = outlines.checked_seconds(spec.get("quiet", QUIET_SECONDS), "quiet")
        to, events = spec.get("to"), self._site.events
        cameras, classes = await self._cameras()
        camera, region = self._site.region(spec["camera"], spec["region"]).origin
        state, seen = cameras[camera]["regions"][region], events.newest
        episode = Episode()
        if condition.holds(state, classes):
            event = await events.before_last(0, Filter(camera, region))
            episode = Episode(since=state["since"], event=event)
        facts = {
            "camera": camera,
            "region": region,
            "condition": list(condition.following(classes)),
            "seconds": seconds,
            "quiet": quiet,
            "recipient": None if to is None else _checked(to),
        }
        rule = await self._db.writing(stored.add_rule, facts, seen, episode)
        self._note_edit()
        return _row(rule, cameras, classes)

    @property
    def _name(self) -> str:
        return self._node.link.name or "the node"

    async def _cameras(self) -> tuple[dict[str, CameraRow], Classes]:
        judge = await self._node.judge.get()
        classes = judge.classifier.by_key if judge.classifier else {}
        return {row["name"]: row for row in self._site.rows(judge)}, classes

    def _note_edit(self) -> None:
        self._edits += 1
        self._site.events.bell.ring()
        self.sender.wake(retry=True)

    async def _keep_noticing(self) -> None:
        events, is_first = self._site.events, True

        def news() -> object:
            return self._edits, events.changes

        while True:
            seen, edits = news(), self._edits
            if not await self._db.reading(stored.is_in_use):
                await events.bell.until_changed(lambda: self._edits, edits)
                is_first = True
                continue
            cameras, classes = await self._cameras()
            due = time.time() + LOOK_SECONDS
            if not events.storing and not events.error:  # else the states are ahead of the log
                uptime = time.monotonic() - self._started
                now = Moment(
                    time.time(), events.newest, cameras, classes, self._name, uptime, is_first
                )
                due, is_first = min(due, await self._db.writing(notice, now)), False
                self.sender.wake()
            await events.bell.until_changed(news, seen, due - time.time())


def _checked(name: str) -> str:
    return outlines.checked_name(name, "a recipient")


def _row(rule: Row, cameras: dict[str, CameraRow], classes: Classes) -> RuleRow:
    condition = Condition(*rule.condition).following(classes)
    region = cameras[rule.camera]["regions"].get(rule.region) if rule.camera in cameras else None
    return {
        "id": rule.id,
        "camera": rule.camera,
        "region": rule.region,
        "label": condition.label,
        "unknown": condition.unknown,
        "fewer_than": condition.fewer_than,
        "more_than": condition.more_than,
        "seconds": rule.seconds,
        "quiet": rule.quiet,
        "to": rule.recipient,
        "condition": str(condition),
        "since": Episode(*rule.episode).since,
        "warning": condition.obstacle(region, classes) if region else None,
    }

import json
import threading

import pytest

from fog_service.events import outlet, webhook
from fog_service.events.webhook import Webhook
from fog_service.store import outlets as stored
from tests.fleet import eventually
from tests.outlets import Rig
from tests.sites import Site, in_turn


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(outlet, "PAUSE_SECONDS", (0.01, 0.05))
    with Site() as site:
        yield site


@pytest.fixture
def rig(site, tmp_path):
    return Rig(tmp_path, lambda events, _: Webhook(f"{site.url}/hook", events, False))


def posted(site):
    return [json.loads(visit.body)["label"] for visit in site.visits]


def set_aside(rig):
    with rig.events.db.read() as connection:
        rows = stored.last_set_aside(connection, "webhook", 100)
    return {row["event"]["label"]: row["reason"] for row in rows}


def test_a_final_answer_sets_one_event_aside_until_it_is_sent_again(site, rig):
    final = {str(status): (status, {}, b"") for status in (400, 410, 413, 422)}
    final |= {str(n): (n, {"Location": "/elsewhere"}, b"") for n in (301, 302, 303, 307, 308)}
    final["a bad Location"] = (302, {"Location": "http://127.0.0.1:port/"}, b"")
    site.routes["/hook"] = lambda visit: final.get(json.loads(visit.body)["label"], b"")
    with rig:
        rig.show(*final, "good")
        eventually(rig.is_idle)
        assert posted(site) == [*final, "good"]
    with rig:
        assert rig.row()["set_aside"] == len(final)
        assert all(str(final[label][0]) in reason for label, reason in set_aside(rig).items())
        site.routes["/hook"] = (503, {}, b"")
        assert rig.call(rig.outlet.resend(None)) == len(final)
    with rig:
        assert (rig.row()["waiting"], rig.row()["set_aside"]) == (len(final), 0)
        site.routes["/hook"] = lambda visit: final["410"] if b'"410"' in visit.body else b""
        eventually(lambda: rig.is_idle() and set_aside(rig))
        assert posted(site)[-len(final) :] == list(final)
        assert list(set_aside(rig)) == ["410"]


def test_every_other_answer_is_waited_out(site, rig):
    passing = [(status, {}, b"") for status in (401, 403, 404, 408, 429, 500, 503)]
    site.routes["/hook"] = in_turn(*passing, b"")
    with rig:
        rig.show("open", "shut")
        eventually(rig.is_idle)
        assert posted(site) == ["open"] * (len(passing) + 1) + ["shut"]
        assert not rig.row()["set_aside"]


def test_an_event_that_was_taken_is_not_repeated_for_a_broken_body(site, rig, monkeypatch):
    monkeypatch.setattr(webhook, "BODY_SECONDS", 0.1)
    ended = threading.Event()
    endless = (b"." for _ in iter(lambda: ended.wait(0.02), True))
    site.routes["/hook"] = in_turn((200, {"Content-Length": "99"}, b"cut"), (200, {}, endless))
    with rig:
        rig.show("open", "shut")
        eventually(lambda: rig.is_idle() or len(site.visits) > 2)
    ended.set()
    assert posted(site) == ["open", "shut"]


def test_a_restart_while_one_event_waits_repeats_none_before_it(site, rig):
    site.routes["/hook"] = in_turn(b"", b"", (503, {}, b""))
    with rig:
        rig.show("open", "ajar", "shut")
        eventually(lambda: rig.row()["error"])
    site.routes["/hook"] = b""
    with rig:
        eventually(rig.is_idle)
    assert posted(site)[:2] == ["open", "ajar"] and set(posted(site)[2:]) == {"shut"}

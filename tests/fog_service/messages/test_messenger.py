"""Messages from a real node to a service on loopback."""

import json
import re
from base64 import b64decode

import pytest

from fogsieve import Admin, Client
from fogsieve.errors import ConflictError, InvalidError, NotFoundError
from tests.cameras import LEFT, jpeg, lessons, scene
from tests.fleet import eventually
from tests.sites import Site

QUICK_RETRIES = """
from fog_service.messages import sending
sending.PAUSE_SECONDS = 0.1, 0.2
"""


def test_from_a_rule_to_a_phone_through_an_outage_a_crash_and_renames(own_fleet):
    server, node = own_fleet.start_server(), own_fleet.invite_node()
    node.prelude = QUICK_RETRIES
    node.start("--join", node.token).teach(lessons("open", "shut"))
    site, client = own_fleet.enter_context(Site()), Client(node.url)
    client.set_camera("door", regions={"gate": {"box": LEFT}})
    answers, got = {"ann": 200, "bob": 200}, {"ann": [], "bob": []}

    def take(visit):
        name = visit.path.split("/")[1]
        if (status := answers[name]) == 200:
            got[name].append(json.loads(visit.body))
        return status, {}, b""

    def show(*kinds):
        for kind in kinds:
            client.post_frame("door", jpeg(scene(kind)))

    def tally():
        rows = client.recipients()
        return [(len(got[row["name"]]), row["waiting"], row["set_aside"]) for row in rows]

    with pytest.raises(ConflictError, match="recipient first"):
        client.add_rule("door", "gate", "open")
    for name in got:
        site.routes[f"/{name}/s3cret"] = take
        client.set_recipient(name, f"json://u:hunter2@127.0.0.1:{site.server_port}/{name}/s3cret")
    client.set_recipient("ann", pictures=True)
    rule = client.add_rule("door", "gate", "open", seconds=0.5, quiet=0)
    assert client.add_rule("door", "gate", "Open", seconds=0.5, quiet=0) == rule
    assert "no class 'opne'" in client.add_rule("door", "gate", "opne", to="bob")["warning"]
    with pytest.raises(NotFoundError):
        client.add_rule("door", "gate", "open", to="eve")
    with pytest.raises(InvalidError):
        client.add_rule("door", "gate")

    answers["bob"] = 503
    show("shut", "open")
    eventually(lambda: tally() == [(1, 0, 0), (0, 1, 0)])
    picture = client.event_picture(client.events()[-1]["id"])
    assert [b64decode(each["base64"]) for each in got["ann"][0]["attachments"]] == [picture]
    assert (
        "bob (JSON) is stuck: it answered 503" in eventually(lambda: client.status()["warnings"])[0]
    )
    eventually(lambda: "fogsieve_outlets_stuck 1.0" in node.http.get("/metrics").text)
    with pytest.raises(ConflictError, match="answered 503") as failure:
        client.test_recipient("bob")
    seen = f"{failure.value} {client.status()} {client.recipients()} {client.messages()}"

    node.kill()
    answers |= {"ann": 413, "bob": 200}
    node.start()
    eventually(lambda: tally() == [(1, 0, 0), (1, 0, 0)])
    assert got["bob"][0] == got["ann"][0] | {"attachments": []}

    show("shut")
    client.set_region("door", "gate", rename="barrier")
    Admin(server.url).rename("open", "raised")
    eventually(lambda: client.rules()[0]["label"] == "raised")
    show("open")
    eventually(lambda: tally() == [(1, 0, 1), (2, 0, 0)])
    assert got["bob"][1]["message"].startswith("door/barrier at node shows raised, since ")
    answers["ann"] = 200
    client.set_recipient("ann", pictures=False)
    assert client.resend_messages("ann") == 1
    eventually(lambda: tally() == [(2, 0, 0), (2, 0, 0)])
    assert got["ann"][1] == got["bob"][1]

    client.remove_recipient("bob")
    assert [each["id"] for each in client.rules()] == [rule["id"]]
    client.remove_region("door", "barrier")
    assert client.rules() == []
    client.remove_recipient("ann")
    stored = b"".join(file.read_bytes() for file in node.data.glob("node.db*")).decode("latin-1")
    assert not re.search("hunter2|s3cret|Traceback", seen + node.log.read_text() + stored)

import json

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from fogsieve import Client
from tests.browser import Browser
from tests.cameras import LEFT, RIGHT, Hook, jpeg, scene
from tests.fleet import eventually
from tests.sites import Site

MARKUP = "<b>"


@pytest.mark.long
def test_messages_and_events_that_were_set_aside(own_fleet):
    site, hook, browser = map(own_fleet.enter_context, (Site({"/s3cret": b""}), Hook(), Browser()))
    server = own_fleet.start_server()
    client = Client(own_fleet.start_node("node", "--webhook", hook.url).url)
    client.set_camera(
        "door", regions={"gate": {"box": LEFT}, "yard": {"box": RIGHT, "count": True}}
    )
    client.post_frame("door", jpeg(scene("open")))
    hook.status = 400
    client.teach_region("door", "gate", MARKUP)
    browser.resize(360, 740)
    browser.get(client.url)
    browser.follow("Messages")
    browser.shows("#rules", "Add a recipient first")

    browser.press("Add a recipient", MARKUP, Keys.TAB, "no", Keys.ENTER)
    browser.shows("dialog", "Apprise cannot use that URL")
    browser.type(*2 * [Keys.BACKSPACE], f"json://127.0.0.1:{site.server_port}/s3cret", Keys.ENTER)
    browser.press(f"Send {MARKUP} a test")
    browser.shows("#tested", "The test was sent")
    assert "s3cret" not in browser.page_source

    site.routes["/s3cret"] = (422, {}, b"")
    browser.press("Add a rule")
    browser.one("dialog .pair:not([hidden]) input").send_keys(Keys.HOME, Keys.DELETE, Keys.ENTER)
    browser.shows("#messages", "Set aside: it answered 422")
    browser.press("Add a rule")
    Select(browser.one("dialog select")).select_by_visible_text("door / yard")
    browser.agree()
    browser.shows("#rules", "shows no things for 10 min")
    assert browser.fits()
    site.routes["/s3cret"] = b""
    browser.confirm(f"Send {MARKUP} its messages again")
    browser.shows("#messages", "Sent")
    message = json.loads(site.visits[-1].body)
    assert (f"door/gate at node shows {MARKUP}," in message["message"], message["attachments"]) == (
        True,
        [],
    )
    browser.confirm("Remove rule 1")
    eventually(lambda: len(client.rules()) == 1)

    browser.get(server.url)
    browser.shows("#attention", "node: It has set aside 1 of its events or messages")
    browser.get(client.url)
    browser.follow("System")
    browser.shows("#outlets", "Set aside: it answered 400")
    hook.status = 200
    browser.confirm("Send webhook its events again")
    eventually(lambda: MARKUP in [event["label"] for event in hook.events])
    assert browser.fits() and not browser.find_elements("css selector", "b")
    assert browser.errors() == []

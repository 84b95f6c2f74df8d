import time
from functools import partial

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from fogsieve import Client
from fogsieve_cli.drawn_pasture import pasture_frame
from tests.browser import Browser
from tests.cameras import LEFT, HttpCamera, jpeg, scene
from tests.fleet import eventually
from tests.inboxes import empty_inbox
from tests.pictures import class_files, picture, pictures, write_folder, zipped

MARKUP = "<b>"
LONG = "猫" * 60 + "<img src=x>"


@pytest.fixture(scope="module")
def running_browser():
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(running_browser):
    running_browser.resize(360, 740)
    yield running_browser
    try:
        assert running_browser.fits()
        assert not running_browser.find_elements("css selector", "b, img[src=x]")
    finally:
        running_browser.get("about:blank")
    assert running_browser.errors() == []


def test_teaching_and_trying_on_the_node(browser, own_fleet, tmp_path):
    fleet = own_fleet  # since the pictures that other tests have asked about count as traffic
    fleet.start_server()
    fleet.node = fleet.start_node()
    files = {f"{n}.jpg": picture("cat", n) for n in range(5)} | {"<b>.jpg": b"no picture"}
    write_folder(tmp_path, files)
    browser.get(fleet.node.url)
    browser.follow("Classes")
    browser.shows("#classes", "None yet")
    browser.follow("Teach")
    browser.one("#trial").send_keys(str(tmp_path / "0.jpg"))
    browser.shows("#answer", "no head")

    browser.one("#pictures").send_keys("\n".join(str(tmp_path / name) for name in files))
    browser.shows("#staged", "6 files ready")
    browser.type(Keys.ENTER)
    browser.shows("#outcome", "Name the class")
    browser.type(MARKUP, Keys.ENTER)
    browser.shows("#outcome", f"New: {MARKUP}")
    browser.one("#outcome > details:last-child summary").send_keys(Keys.ENTER)
    browser.shows("#outcome", "<b>.jpg: not an image")

    deep = {f"wrap/{path}": data for path, data in class_files([LONG], 3).items()}
    write_folder(tmp_path, deep | class_files(["wrap/dog"], 101) | {"wrap/.DS_Store": b"junk"})
    (tmp_path / "more.zip").write_bytes(zipped(class_files(["owl"], 2)))
    browser.drop("#teach .drop", tmp_path / "wrap", tmp_path / "more.zip")
    browser.shows("#staged", "106 files ready")
    browser.type(Keys.ENTER)
    browser.shows("#outcome", "Learned from 106 pictures")
    assert fleet.server.images() == {MARKUP: 5, LONG: 3, "dog": 101, "owl": 2}

    browser.drop("#try .drop", tmp_path / "1.jpg")
    browser.shows("#answer .figure", MARKUP)
    browser.follow("System")
    browser.shows("#savings", "than float32 vectors")
    browser.shows("#accuracy", "as an estimate")
    browser.back()
    browser.press("That’s wrong", "dog", Keys.ENTER)
    browser.shows("#answer", "Learned from 1 picture")

    browser.follow("Classes")
    browser.shows("#classes", "dog")
    browser.one("#search").send_keys("OW")
    eventually(lambda: "dog" not in browser.text("#classes"))
    browser.press("Open owl")
    browser.one("#class .card").click()
    browser.press("That’s wrong…", "dog", Keys.ENTER)
    browser.shows("#class", "Moved 1 picture")
    browser.one("#class .card").click()
    browser.confirm("Remove")
    eventually(lambda: fleet.server.images() == {MARKUP: 4, LONG: 3, "dog": 103})


def test_sorting_a_folder_by_keyboard(browser, fleet, tmp_path):
    def waiting():
        return fleet.node.get("/v1/inbox")["waiting"]

    def card_of(kind):
        return f"#cards .card[title*='/{kind}/']"

    empty_inbox(fleet.node)
    browser.get(fleet.node.url)
    browser.follow("Inbox")
    browser.shows("#inbox-hint", "Nothing to ask")
    write_folder(tmp_path, class_files(["hen", "elk"], 14) | {"emu/<b>.jpg": picture("emu")})
    browser.drop("#inbox", tmp_path)
    browser.shows("#inbox-hint", "Added 29 pictures")
    assert browser.text("#cards").count("10 alike") == 2 and browser.fits()

    browser.one(card_of("emu")).send_keys(Keys.DELETE)
    eventually(lambda: waiting() == 28)
    browser.press("Undo")
    eventually(lambda: waiting() == 29)
    browser.one(card_of("hen")).send_keys(MARKUP, Keys.ENTER)
    browser.one(card_of("elk")).send_keys("1")  # a slip
    ActionChains(browser).key_down(Keys.CONTROL).send_keys("z").key_up(Keys.CONTROL).perform()
    browser.type(LONG, Keys.ENTER)
    browser.press("Next pictures")
    browser.shows("#cards", "Something new?")
    browser.press("Accept 8 guesses")
    eventually(lambda: fleet.server.images() == {MARKUP: 14, LONG: 14})
    assert waiting() == 1


def test_from_adding_a_camera_to_its_first_event(browser, fleet):
    empty_inbox(fleet.node)

    def regions():
        return fleet.node.get("/v1/cameras")[0]["regions"]

    with HttpCamera(jpeg(scene("shut")), "digest") as camera:
        browser.get(fleet.node.url)
        browser.press("Add a camera", MARKUP, Keys.TAB, camera.url("snapshot", "wrong"), Keys.ENTER)
        browser.shows("dialog", "refused the user name or password")
        source = browser.one("dialog label:nth-of-type(2) input")
        source.clear()
        source.send_keys(camera.url("snapshot"), Keys.ENTER)

        browser.press("Draw a region")
        eventually(lambda: browser.one("#picture").is_displayed())
        browser.shows("#camera-tools", "Drag a box")
        view = browser.one("#view")
        across, down = view.size["width"] // 2 - 4, view.size["height"] // 2 - 4
        drag = ActionChains(browser).move_to_element_with_offset(view, -across, -down)
        drag.click_and_hold().move_by_offset(across, 2 * down).release().perform()
        browser.one("dialog input").send_keys("gate #1", Keys.TAB, "shut")
        browser.one("dialog .primary").click()
        browser.follow("Inbox")
        browser.one("#cards .card[title$='/gate #1']").click()
        browser.type("shut", Keys.ENTER)
        browser.back()
        browser.shows("#regions .pill", "shut")
        assert regions()["gate #1"]["box"] == pytest.approx([0, 0, 0.5, 1], abs=0.05)

        before = fleet.node.http.get(f"/v1/cameras/{MARKUP}/picture").content
        camera.picture = jpeg(scene("open"))
        eventually(lambda: fleet.node.http.get(f"/v1/cameras/{MARKUP}/picture").content != before)
        stale = browser.one("#picture").get_attribute("data-frame")
        for _ in range(2):  # the first may have been on its way before the change
            eventually(lambda old=stale: browser.one("#picture").get_attribute("data-frame") != old)
            stale = browser.one("#picture").get_attribute("data-frame")
        browser.press("Teach gate #1 as another class")
        camera.picture = jpeg(scene("cat"))  # the lesson is about the frame at the click
        browser.shows("#regions .pill", "unknown")
        browser.one("dialog input").send_keys(LONG, Keys.ENTER)
        browser.shows("#taught", f"Taught as {LONG}")
        camera.picture = jpeg(scene("open"))
        browser.shows("#boxes", LONG)
        eventually(lambda: regions()["gate #1"]["classes"] == ["shut", LONG])
        camera.picture = jpeg(scene("shut"))
        browser.shows("#camera-events", f"shut was {LONG}")
        assert browser.fits() and camera.PASSWORD not in browser.page_source
        browser.press("Undo this lesson")
        eventually(lambda: regions()["gate #1"]["lessons"] == {"shut": 1})
        camera.picture = jpeg(scene(None, None))
        browser.shows("#camera-notices", "The lens shows nothing")
    browser.shows("#camera-notices", "Offline")

    browser.get(fleet.server.url)
    browser.shows("#nodes", "of 1 online")
    browser.shows("#savings", "of video read")
    browser.shows("#regions", f"{MARKUP} · gate #1")
    browser.get(fleet.node.url)
    browser.shows("#notices", f"Offline: {MARKUP}")
    browser.follow(MARKUP)
    browser.confirm(f"Remove {MARKUP}")
    browser.shows("#camera-list", "Add a camera")


def test_finding_a_wrong_event_and_correcting_it(browser, fleet, request):
    client, start = Client(fleet.node.url), time.time()
    for camera in ("barn", MARKUP, "zoo"):
        client.set_camera(camera, regions={"gate": {"box": LEFT}})
        request.addfinalizer(partial(client.remove_camera, camera))
    for kind, label in (("open", LONG), ("shut", "shut")):
        client.post_frame(MARKUP, jpeg(scene(kind)))
        client.teach_region(MARKUP, "gate", label)
    for kind in ("open", "shut") * 14:
        client.post_frame(MARKUP, jpeg(scene(kind, seed=1)))
    client.set_camera("barn", regions={f"stall {n}": {"box": LEFT} for n in range(7)})
    client.post_frame("zoo", jpeg(scene(None, None)))

    def cards():
        return len(browser.find_elements("css selector", "#past-events .event"))

    def lessons():
        return client.cameras()[0]["regions"]["gate"]["lessons"]

    browser.get(fleet.node.url)
    browser.shows("#notices", "Covered: zoo")
    browser.shows(".camera:nth-child(1)", "zoo")
    browser.shows(".camera:nth-child(2)", "shut")
    browser.shows(".camera:nth-child(3)", "7 regions")
    assert browser.fits()

    browser.follow("History")
    browser.press("Show more regions")
    browser.shows("#timelines", "zoo · gate")
    browser.get(f"{fleet.node.url}/#/history?since={start}")  # without other tests' events
    browser.shows("#own-period", "From")
    browser.one("#only-camera option:nth-child(2)")
    Select(browser.one("#only-camera")).select_by_value(MARKUP)
    eventually(lambda: "zoo" not in browser.text("#history-view > :not(.filters)"))
    browser.press("Show earlier events")
    eventually(lambda: cards() == len(client.events(camera=MARKUP, since=start)) > 24)
    Select(browser.one("#only-label")).select_by_value(LONG)
    eventually(lambda: cards() == len(client.events(camera=MARKUP, label=LONG, since=start)))
    browser.shows(".lane.faded", "shut")

    browser.refresh()  # the filters are in the address
    browser.one("#to-events").click()
    browser.press("That was wrong")
    browser.shows("dialog", f"The node said “{LONG}”")
    browser.one("dialog input").send_keys("ajar", Keys.ENTER)
    browser.shows("#past-events", "Taught as ajar")
    assert lessons() == {LONG: 1, "shut": 1, "ajar": 1} and browser.fits()
    browser.press("Undo this lesson")
    eventually(lambda: lessons() == {LONG: 1, "shut": 1})

    browser.one(".track").click()
    eventually(lambda: "until=" in browser.current_url)
    browser.get(f"{fleet.node.url}/#/history?camera=gone&period=hour")
    browser.shows("#more-events", "No event fits")


def test_counts_are_shown_on_both_pages(browser, fleet, request):
    client = Client(fleet.node.url)
    client.set_camera("farm", regions={"field": {"count": True}})
    request.addfinalizer(partial(client.remove_camera, "farm"))
    frame, things = pasture_frame(0, sheep=3, cow=2)
    client.post_frame("farm", frame)
    client.mark_things("farm", "field", things)
    client.close_round()
    eventually(lambda: client.cameras()[0]["regions"]["field"]["counts"] == {"cow": 2, "sheep": 3})
    sheep = "3 \u2068sheep"

    browser.get(fleet.node.url)
    browser.shows(".camera .state", sheep)
    browser.get(f"{fleet.node.url}/#/history?camera=farm&label=sheep")
    browser.shows("#past-events", sheep)
    browser.shows(".lane.count:not(.faded)", "most 3")
    fleet.node.teach({"owl": pictures("owl", 2)})  # which brings a report
    browser.get(fleet.server.url)
    browser.shows("#regions", sheep)


def test_undoing_on_the_server_by_keyboard(browser, fleet):
    browser.get(fleet.server.url)
    browser.shows("#classes", "No classes yet")
    first = fleet.node.teach({kind: pictures(kind, 2) for kind in (MARKUP, LONG, "dog")})["head"]
    fleet.node.teach({"owl": pictures("owl", 2)})
    browser.refresh()

    browser.manage(MARKUP, "Delete")
    browser.shows("dialog", f"Delete “{MARKUP}”?")
    browser.type(Keys.ENTER)  # the focus starts on Cancel
    browser.manage("dog", "Rename", "owl", Keys.ENTER)
    browser.shows("dialog", "merge the two instead")
    browser.type(Keys.ESCAPE)
    assert len(fleet.server.images()) == 4

    browser.shows("#heads", "Added owl")
    browser.manage(f"model {first}", "Roll back to it")
    browser.agree()
    browser.shows("#notices", f"Rolled back to model {first}")
    browser.manage(f"round {fleet.server.get('/v1/rounds')[0]['id']}", "Drop it")
    browser.agree()
    browser.confirm("Release the rollback")
    browser.manage("dog", "Rename", "=1+1", Keys.ENTER)
    browser.shows("#classes", "=1+1")
    browser.manage(MARKUP, "Merge into another", "=", Keys.TAB, Keys.ENTER)
    eventually(lambda: fleet.server.images() == {LONG: 2, "=1+1": 4})
    assert browser.fits()
    browser.manage(LONG, "Delete")
    browser.agree()
    eventually(lambda: fleet.node.head().get("labels") == ["=1+1"])
    browser.manage("node", "Drop all that it sent")
    browser.agree()
    browser.shows("#classes", "No classes yet")


def test_the_key_is_asked_for_nodes_are_managed_and_an_outage_is_shown(browser, own_fleet):
    server = own_fleet.start_server("--api-key", "a-long-enough-secret")
    browser.get(server.url)
    browser.one("dialog input").send_keys("wrong", Keys.ENTER)
    browser.shows("dialog", "not the key")
    browser.one("dialog input").clear()
    browser.one("dialog input").send_keys("a-long-enough-secret", Keys.ENTER)
    browser.shows("#nodes", "No nodes yet")
    browser.refresh()
    browser.shows("#nodes", "No nodes yet")

    browser.press("Invite a node", "visitor", Keys.ENTER)
    assert "--join fogsieve" in browser.one("dialog textarea").get_property("value")
    browser.type(Keys.ESCAPE)
    browser.shows("#attention", "visitor: Invited, but it has never connected")
    browser.manage("visitor", "Revoke")
    browser.agree()
    browser.shows("#nodes", "Revoked")

    browser.press("Change the backbone", "fast", Keys.ENTER)
    eventually(lambda: "Move to mobilenetv3_small" in browser.text("dialog"), 240)
    browser.agree()
    browser.shows("#backbone", "features with mobilenetv3_small")

    server.kill()
    browser.shows("#problem", "No answer")

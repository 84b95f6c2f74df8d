"""The node's page for counting regions, by mouse and by finger."""

from collections import Counter

import numpy as np
import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from fogsieve import Client
from fogsieve_cli.drawn_pasture import SIZE, pasture_frame
from tests.browser import Browser
from tests.fleet import eventually
from tests.inboxes import empty_inbox

REGION = [0, 0.1, 1, 1]
MARKUP = "<b>cow"


def centre(box):
    return np.reshape(box, (2, 2)).mean(axis=0)


class Marker(Browser):
    """Its points are fractions of the whole frame."""

    def tap(self, name):
        """Press the button of the topmost dialog that begins with this text."""
        script = """const dialog = [...document.querySelectorAll("dialog")].at(-1);
            const found = [...dialog?.querySelectorAll("button:enabled") ?? []].find(
                (b) => b.checkVisibility() && b.innerText.startsWith(arguments[0]));
            return !dialog?.ariaBusy && found;"""
        eventually(lambda: self.execute_script(script, name), 60).click()

    def says(self, text):
        self.shows(".marker:not([aria-busy]) .panel", text)

    def spot(self, point):
        """Where a point is on the screen, before any zoom."""
        script = "return arguments[0].getBoundingClientRect().toJSON()"
        rect = self.execute_script(script, self.one(".marker canvas"))
        corner, room = np.array([[rect["x"], rect["y"]], [rect["width"], rect["height"]]])
        scale = min(room / (np.subtract(REGION[2:], REGION[:2]) * SIZE))
        return corner + room / 2 + (point - centre(REGION)) * SIZE * scale

    def mouse(self, start, end=None):
        """A click, or a drag."""
        start, end = self.spot(start), self.spot(start if end is None else end)
        for step, (x, y) in (("Pressed", start), ("Moved", end), ("Released", end)):
            event = {"type": f"mouse{step}", "x": x, "y": y, "button": "left", "clickCount": 1}
            self.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def touch(self, *moments):
        """Each moment has the spots of all fingers."""
        steps = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
        for step, spots in zip(steps, [*moments, []], strict=True):
            fingers = [{"id": n, "x": x, "y": y} for n, (x, y) in enumerate(spots)]
            self.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": step, "touchPoints": fingers})


@pytest.fixture
def client(fleet):
    client = Client(fleet.node.url)
    empty_inbox(fleet.node)
    client.set_camera("farm", regions={"field": {"box": REGION}})
    yield client
    client.remove_camera("farm")
    empty_inbox(fleet.node)


@pytest.fixture
def page():
    with Marker() as page:
        page.resize(1200, 700)
        yield page
        assert page.errors() == []


@pytest.mark.long
def test_marking_correcting_and_taking_back(page, client, fleet, tmp_path):
    def marked():
        return [frame["things"] for frame in client.marked_frames("farm", "field")]

    def tallies():
        return [Counter(thing["label"] for thing in things) for things in marked()]

    first, true = pasture_frame(0, sheep=6, cow=3)
    client.post_frame("farm", first)
    page.get(f"{fleet.node.url}/#/camera?name=farm")
    page.press("Edit field")
    Select(page.one("dialog select")).select_by_visible_text("How many things are in it")
    page.agree()
    page.shows("#regions", "no things have been marked")
    assert "Teach this as" not in page.text("#regions")

    # By mouse: one box for each class, and then clicks. The camera moves on meanwhile.
    page.one("#picture[data-frame]")
    page.press("Mark things in field")
    page.says("Drag a box")
    client.post_frame("farm", pasture_frame(1, sheep=7, cow=2)[0])
    for kind, label in (("sheep", "sheep"), ("cow", MARKUP)):
        *others, nearest = [thing["box"] for thing in true if thing["label"] == kind]
        page.one(".marker input[list]").send_keys(label, Keys.ENTER)
        page.mouse(nearest[:2], nearest[2:])
        for box in others:
            page.mouse(centre(box))
    for _ in range(2):  # a slip, which is then selected
        page.mouse([0.5, 0.13])
    page.says("Drag it to move it")
    page.type(Keys.DELETE)
    page.tap("Save")
    page.says("The node has learned this frame")
    assert tallies() == [{"sheep": 6, MARKUP: 3}]
    centres = np.array([centre(thing["box"]) for thing in marked()[0]])
    assert all(np.abs(centres - centre(thing["box"])).max(axis=1).min() < 0.003 for thing in true)
    assert client.frame_things("farm", "field", latest(fleet))["marked"] is False

    page.tap("Next frame")
    page.says("The node proposes 9 marks")
    page.tap("Nothing is here")
    page.says("Taught: nothing")
    assert tallies()[0] == {}
    page.tap("Undo")
    page.says("The lesson is undone")
    page.says("The node proposes 9 marks")
    assert len(marked()) == 1
    page.tap("Close")
    page.shows("#regions .pill", "7 \u2068sheep")

    client.post_frame("farm", pasture_frame(3, sheep=2)[0])
    page.shows("#camera-events .event", "2 \u2068sheep")
    page.one("#camera-events .event:nth-child(2) button").click()  # That was wrong
    page.says("The node proposes 9 marks")
    page.tap("Close")

    # By finger, zoomed in to twice the size: move a mark, resize it, and give it another class.
    page.resize(360, 740)
    page.press("Marked frames of field")
    page.tap("Correct")
    page.says("This frame has 9 marks")
    before = marked()[0]
    sheep = min(before, key=lambda each: (each["label"] != "sheep", -each["box"][3]))
    middle, old = page.spot(centre(REGION)), page.spot(centre(sheep["box"]))
    pixel = page.spot(np.ones(2)) - page.spot(np.zeros(2))  # how many the frame spans, unzoomed
    apart = np.array([[-10, 0], [10, 0]])
    page.touch(middle + apart, middle + 2 * apart)
    zoomed = middle + 2 * (old - middle)
    shift = np.array([np.clip(middle[0] - zoomed[0], -100, 100), 0])
    page.touch(middle + apart, middle + apart + shift)
    moved = zoomed + shift + (0, -20)
    page.touch([zoomed + shift], [moved])
    corner = moved - np.subtract(sheep["box"][2:], sheep["box"][:2]) * pixel
    page.touch([corner], [corner - 12])
    page.tap(MARKUP)
    page.tap("Close")
    page.tap("Stay")
    page.tap("Save")
    page.says("Taught:")
    (changed,) = [thing for thing in marked()[0] if thing not in before]
    expected = sheep["box"] + np.array([-12, -32, 0, -20]) / np.tile(2 * pixel, 2)
    assert (changed["label"], changed["box"]) == (MARKUP, pytest.approx(expected, abs=0.003))
    page.tap("Undo")
    page.says("The lesson is undone")
    assert sorted(map(repr, marked()[0])) == sorted(map(repr, before))
    page.tap("Close")
    page.tap("Leave")

    (tmp_path / "empty.jpg").write_bytes(pasture_frame(2)[0])
    eventually(lambda: not page.text(".marker"))
    page.one(".marked-frames input").send_keys(str(tmp_path / "empty.jpg"))
    page.says("Drag a box")
    page.tap("Nothing is here")
    page.says("Taught: nothing")
    page.tap("Close")
    page.shows(".marked-frames", "2 frames")
    page.tap("Take back")
    page.agree()
    page.shows(".marked-frames", "The frame is taken back")
    assert tallies() == [{"sheep": 6, MARKUP: 3}]
    page.tap("Close")

    # The inbox asks for a frame that the finder had doubts about.
    page.follow("Inbox")
    card = page.one("#cards .card:has(.mark-things)")
    card.find_element("css selector", ".verdict").click()
    assert page.one("#dismiss").is_enabled() and not page.one("#apply").is_enabled()
    card.find_element("css selector", ".mark-things").click()
    page.tap("Save")
    page.says("Taught:")
    page.tap("Close")
    eventually(lambda: card not in page.find_elements("css selector", "#cards .card"))
    newest, _ = client.marked_frames("farm", "field")
    assert newest["frame"] not in [item["id"] for item in client.inbox()["items"]]
    assert page.fits() and not page.find_elements("css selector", "b")


def latest(fleet):
    return fleet.node.http.get("/v1/cameras/farm/picture").headers["Frame-Id"]

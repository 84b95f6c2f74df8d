"""Headless Chromium, driven as a person would drive it."""

from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

from tests.fleet import eventually
from tests.needs import program

INSTALL = "apt-get install chromium chromium-driver"


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        # With both paths given, Selenium downloads nothing.
        options.binary_location = program("chromium", INSTALL)
        for flag in (
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        super().__init__(options, webdriver.ChromeService(program("chromedriver", INSTALL)))

    def resize(self, width, height):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def one(self, selector):
        return eventually(lambda: self.find_elements(By.CSS_SELECTOR, selector), 30)[0]

    def text(self, selector):
        script = """const found = document.querySelector(arguments[0]);
            return found?.checkVisibility() ? found.innerText : "";"""
        return self.execute_script(script, selector)

    def shows(self, selector, text):
        try:
            eventually(lambda: text in self.text(selector), 30)
        except AssertionError:
            raise AssertionError(f"no {text!r} in {self.text(selector)!r}") from None

    def press(self, name, *keys):
        """Press Enter on the button with this accessible name, and then type `keys`."""
        eventually(lambda: not self.text("dialog"), 30)
        script = """const buttons = [...document.querySelectorAll("button")];
            const shown = buttons.filter((b) => b.checkVisibility());
            const found = shown.find((b) => (b.ariaLabel ?? b.innerText) === arguments[0]);
            found?.focus();
            return found === document.activeElement;"""
        eventually(lambda: self.execute_script(script, name), 30)
        self.type(Keys.ENTER, *keys)

    def follow(self, text):
        """Press the link that begins with this text."""
        eventually(lambda: not self.text("dialog"), 30)
        links = eventually(lambda: self.find_elements(By.PARTIAL_LINK_TEXT, text), 30)
        links[0].send_keys(Keys.ENTER)

    def confirm(self, name):
        self.press(name)
        self.agree()

    def manage(self, subject, action, *keys):
        """Choose from a row's menu, and type `keys` into the question that follows."""
        self.press(f"Manage {subject}")
        choices = self.one("dialog .menu").find_elements(By.TAG_NAME, "button")
        next(each for each in choices if each.text == action).send_keys(Keys.ENTER)
        self.one("dialog .primary")
        self.type(*keys)

    def agree(self):
        self.one("dialog .primary").send_keys(Keys.ENTER)

    def type(self, *keys):
        webdriver.ActionChains(self).send_keys(*keys).perform()

    def drop(self, selector, *paths):
        """Drag files or folders in from the desktop."""
        script = """arguments[0].scrollIntoView({block: "center"});
            const box = arguments[0].getBoundingClientRect();
            return {x: box.x + box.width / 2, y: box.y + box.height / 2};"""
        point = self.execute_script(script, self.one(selector))
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            self.execute_cdp_cmd("Input.dispatchDragEvent", {"type": step, "data": data, **point})

    def fits(self):
        """Whether nothing has to be scrolled sideways, or inside the page."""
        script = """const scrolls = (part) => /auto|scroll/.test(getComputedStyle(part).overflow);
            const { scrollWidth, clientWidth } = document.documentElement;
            const parts = [...document.querySelectorAll("main *")];
            return scrollWidth <= clientWidth && !parts.some(scrolls)"""
        return self.execute_script(script)

    def errors(self):
        """Script errors and breaches of the content policy; not the replies that refuse."""
        return [
            entry["message"] for entry in self.get_log("browser") if entry["source"] != "network"
        ]

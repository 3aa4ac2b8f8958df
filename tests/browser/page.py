"""Uses the dashboard as a person would. Every look-up waits, since pages redraw as they poll."""

import contextlib
import os
import re
import shutil

from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

TIMEOUT = 60
NOT_YET = (exceptions.NoSuchElementException, exceptions.StaleElementReferenceException,
           exceptions.ElementNotInteractableException, exceptions.ElementClickInterceptedException)
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"]


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    return webdriver.Chrome(options=options, service=Service(shutil.which("chromedriver")))


class Page:
    def __init__(self, driver, daemon, folder):
        self.driver = driver
        self.daemon = daemon
        self.folder = folder  # takes downloads
        self.expected_errors = []  # patterns of console messages, such as a refusal's status
        self.resize(1280)
        driver.execute_cdp_cmd("Browser.setDownloadBehavior",
                               {"behavior": "allow", "downloadPath": str(folder)})

    def close(self):
        self.driver.get("about:blank")
        self.driver.execute_cdp_cmd("Storage.clearDataForOrigin",
                                    {"origin": self.daemon.url, "storageTypes": "all"})
        messages = [entry["message"] for entry in self.driver.get_log("browser")]
        assert [message for message in messages
                if not any(re.search(pattern, message) for pattern in self.expected_errors)] == []

    def resize(self, width, height=900):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def open(self, address):
        self.driver.get("about:blank")
        self.driver.get(f"{self.daemon.url}/#{address}")

    @property
    def address(self):
        return self.driver.current_url.partition("#")[2]

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    @contextlib.contextmanager
    def holding(self, url):
        """Holds back the replies from URLs that start so. Gives a wait for the first request."""
        self.run("""
            const [url, plain] = [arguments[0], fetch];
            const gate = Promise.withResolvers();
            window.held = [];
            window.fetch = (...request) => {
                const reply = plain(...request);
                if (!request[0].startsWith(url)) return reply;
                held.push(reply.then(response => response.clone().blob()).catch(() => {}));
                return gate.promise.then(() => reply);
            };
            window.release = async () => {
                window.fetch = plain;
                await Promise.all(held);
                gate.resolve();
                await new Promise(resolve => setTimeout(resolve, 200));
            };""", url)
        yield lambda: self.until(lambda: self.run("return held.length"))
        self.run("return release()")

    def until(self, condition):
        try:
            return WebDriverWait(self.driver, TIMEOUT, 0.05, NOT_YET).until(lambda _: condition())
        except exceptions.TimeoutException:
            raise AssertionError(f"gave up at {self.address}:\n{self.texts('body')[0]}") from None

    def _element(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def find(self, selector):
        return self.until(lambda: self._element(selector))

    def texts(self, selector):
        """What each match shows right now."""
        return self.run("return [...document.querySelectorAll(arguments[0])]"
                        ".filter(e => e.checkVisibility()).map(e => e.innerText.trim())", selector)

    def sees(self, text, selector="body"):
        self.until(lambda: any(text in shown for shown in self.texts(selector)))

    def column(self, table, number):
        """The first line of each cell of a table's column, counted from 1."""
        cells = self.texts(f'table[aria-label="{table}"] td:nth-child({number})')
        return [cell.partition("\n")[0] for cell in cells]

    def click(self, selector):
        self.until(lambda: self._element(selector).click() or True)

    def press(self, label):
        """Clicks the last button, link or summary with this text; an open dialog comes last."""
        path = f'(//button | //a | //summary | //label)[normalize-space() = "{label}"]'
        self.until(lambda: self.driver.find_element(By.XPATH, f"({path})[last()]").click() or True)

    def type(self, selector, *keys):
        select_all = Keys.CONTROL + "a" + Keys.NULL
        self.until(lambda: self._element(selector).send_keys(select_all, *keys) or True)

    def choose(self, selector, label):
        self.until(lambda: Select(self._element(selector)).select_by_visible_text(label) or True)

    def points(self, chart):
        """How many places along x the chart has drawn, once it has any."""
        plot = f'.plot[aria-label="{chart}"]:has(canvas)'
        return self.until(lambda: int(self._element(plot).get_attribute("data-points")))

    def downloaded(self, name):
        """Chromium gives a download its name once it is whole."""
        path = self.folder / name
        return self.until(lambda: path.exists() and path.read_bytes())


def field(pointer):
    """The selector of a generated form's input."""
    return f'[data-pointer="{pointer}"]'

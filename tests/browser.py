"""Headless Chromium, and a page object that operates the viewer with mouse and keyboard."""

import os
import shutil
from contextlib import contextmanager

from helpers.polling import TIMEOUT_SECONDS
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMEDRIVER_PATH = shutil.which("chromedriver")
CHROMIUM_FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync
    --disable-background-networking --disable-component-update --disable-dev-shm-usage"""


@contextmanager
def launch_chromium(size=(1366, 768), scale=1):
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM_PATH
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in CHROMIUM_FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(CHROMEDRIVER_PATH)) as driver:
        width, height = size
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        yield driver


class ViewerPage:
    def __init__(self, driver, url):
        self.driver = driver
        driver.get(url)
        self.wait_until(lambda: self.frame_number)

    def wait_until(self, condition):
        wait = WebDriverWait(self.driver, TIMEOUT_SECONDS, 0.03, [StaleElementReferenceException])
        return wait.until(lambda _: condition())

    def wait_for_text(self, selector, text):
        return self.wait_until(lambda: text in self.find_element(selector).text)

    def find_element(self, selector):
        return self.driver.find_element("css selector", selector)

    def find_elements(self, selector):
        return self.driver.find_elements("css selector", selector)

    @property
    def frame_number(self):
        """The 1-based number of the frame in the viewport, or 0 before the first."""
        return int(self.find_element("#viewport-canvas").get_attribute("data-frame") or 0)

    def press_keys(self, *keys):
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def submit_text(self, selector, text):
        element = self.find_element(selector)
        self.driver.execute_script("arguments[0].focus(); arguments[0].select()", element)
        self.press_keys(text, Keys.ENTER)

    def move_mouse(self, x, y, actions=None):
        """Return `actions`, not yet performed, with a move to (x, y) in source pixels appended."""
        rect = self.find_element("#viewport").rect
        scale = rect["width"] / int(self.find_element("#size").text.split()[0])
        actions = actions or ActionChains(self.driver, duration=0)
        pointer = actions.w3c_actions.pointer_action
        pointer.move_to_location(round(rect["x"] + x * scale), round(rect["y"] + y * scale))
        actions.w3c_actions.key_action.pause()
        return actions

    def click_points(self, *points):
        for x, y in points:
            self.move_mouse(x, y).click().perform()

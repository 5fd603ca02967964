"""Launch the installed Chromium and Firefox, with no browser download and no background network traffic.

Playwright drives Chromium. It does not support a stock Firefox ESR, so Mozilla's Marionette client drives that.
"""

import os
import shutil
from contextlib import contextmanager

import pytest
from marionette_driver import Wait
from marionette_driver.errors import StaleElementException
from marionette_driver.marionette import Marionette
from playwright.sync_api import expect, sync_playwright

TIMEOUT_SECONDS = 30
DESKTOP_VIEWPORT = {"width": 1280, "height": 800}
PHONE_VIEWPORT = {"width": 360, "height": 740}
LOCAL_URL_PREFIXES = ("http://127.0.0.1:", "blob:", "data:", "file:")
# Playwright itself passes the flags that disable background networking, sync and component updates.
CHROMIUM_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--use-fake-device-for-media-stream",
    "--disable-gpu",  # software compositing is cheaper than an emulated GPU
]
# Marionette's own profile disables updates, health reports, remote settings and the connectivity checks.
FIREFOX_PREFERENCES = {
    "browser.download.folderList": 2,  # use browser.download.dir
    "browser.download.alwaysOpenPanel": False,
    "network.dns.disabled": True,  # IP literals still work
    "network.proxy.type": 0,
    "network.trr.mode": 5,  # no DNS over HTTPS
    "toolkit.telemetry.unified": False,
}


def find_executable(*names):
    """Return the path of the first of `names` on the PATH. Without one, skip the test, or fail it in CI."""
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {names[0]} on the PATH")


@contextmanager
def launch_chromium():
    """Yield a Playwright browser. A thread can run only one Playwright at a time, so use a module-scoped fixture."""
    executable_path = find_executable("chromium")
    expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_FLAGS)


@contextmanager
def open_page(browser, viewport=DESKTOP_VIEWPORT, **context_options):
    """Yield a Chromium page. Fail on a script error, a blocked resource, or a request to another host."""
    errors = []
    with browser.new_context(viewport=viewport, **context_options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
        page.on("request", lambda request: request.url.startswith(LOCAL_URL_PREFIXES) or errors.append(request.url))
        yield page
    assert errors == []


class Firefox:
    """A headless Firefox. Selectors are CSS, and `driver` is the Marionette client for everything else."""

    def __init__(self, driver, download_directory):
        self.driver, self.download_directory = driver, download_directory

    def wait_until(self, condition, message=""):
        """Return the first truthy value of `condition()`."""
        wait = Wait(self.driver, TIMEOUT_SECONDS, ignored_exceptions=StaleElementException)
        return wait.until(lambda _: condition(), message=message)

    def find_element(self, selector, text=None):
        """Wait for a displayed, enabled element that matches `selector` and whose text contains `text`."""

        def find_match():
            for element in self.driver.find_elements("css selector", selector):
                if element.is_displayed() and element.is_enabled() and (text is None or text in element.text):
                    return element
            return None

        return self.wait_until(find_match, f"no element {selector!r} with text {text!r}")

    def click_element(self, selector, text=None):
        self.find_element(selector, text).click()

    def set_input_files(self, selector, *paths):
        self.driver.find_element("css selector", selector).send_keys("\n".join(map(str, paths)))

    def evaluate_script(self, body, *arguments):
        """Run the function `body` in the page's own global scope, and return its result, awaited if a promise."""
        return self.driver.execute_script(body, arguments, sandbox=None)

    def wait_for_download(self, filename):
        """Return the file's path. Firefox keeps an empty placeholder there until the download is complete."""
        path = self.download_directory / filename
        self.wait_until(lambda: path.is_file() and path.stat().st_size > 0, f"no download named {filename!r}")
        return path


@contextmanager
def launch_firefox(directory):
    """Yield a `Firefox` whose profile, log and downloads are in `directory`."""
    executable_path, download_directory = find_executable("firefox-esr", "firefox"), directory / "downloads"
    download_directory.mkdir(parents=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOZ_REMOTE_SETTINGS_DEVTOOLS", "1")  # otherwise a release build ignores the profile's server
        driver = Marionette(
            app="fxdesktop",
            bin=executable_path,
            port=0,
            headless=True,
            workspace=str(directory),
            gecko_log=str(directory / "firefox.log"),
            prefs=FIREFOX_PREFERENCES | {"browser.download.dir": str(download_directory)},
        )
    try:
        driver.start_session({"strictFileInteractability": False})  # allows hidden file inputs
        driver.set_window_rect(**DESKTOP_VIEWPORT)
        yield Firefox(driver, download_directory)
    finally:
        driver.cleanup()
        driver.instance = None  # its profile's finalizer raises if it runs at interpreter shutdown

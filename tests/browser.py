"""Chromium, kept to loopback and files."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from tests.standins.servers import unavailable

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def browser_page():
    """`page.faults` has each script error, dialog, broken content policy and request to another host."""
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        unavailable("Chromium is not installed")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program, args=FLAGS) as browser:
        page = browser.new_page(viewport={"width": 1366, "height": 860})
        page.set_default_timeout(90_000)
        page.faults = []

        def keep_local(route):
            if urlsplit(route.request.url).hostname in (None, "127.0.0.1"):
                return route.continue_()
            page.faults.append(route.request.url)
            return route.abort()

        page.route("**/*", keep_local)
        page.on("pageerror", lambda error: page.faults.append(str(error)))
        page.on("dialog", lambda dialog: (page.faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and page.faults.append(line.text))
        yield page

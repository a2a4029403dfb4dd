"""Chromium for the tests that need a real page."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

PATIENCE = 60  # seconds to wait for a condition, on a machine that may be busy
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def open_browser():
    """A thread can have only one open, so hold it no longer than a test module."""
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    chromium = next(filter(None, map(shutil.which, names)), None)
    if chromium is None:
        pytest.skip("Install Chromium, or set CHROMIUM to its path.")
    playwright = pytest.importorskip("playwright.sync_api", reason="pip install playwright")
    playwright.expect.set_options(timeout=1000 * PATIENCE)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


@contextmanager
def page_in(browser, tolerated=(), **options):
    """A page that may reach this machine only. An error or an outside request fails the test.

    `tolerated` has parts of the console's error messages that do not.
    """
    problems = []

    def is_outside(url):
        return url.startswith("http") and urlsplit(url).hostname != "127.0.0.1"

    def refuse(route):
        problems.append(f"Request to {route.request.url}")
        route.abort()

    page = browser.new_page(**{"viewport": {"width": 1300, "height": 1100}} | options)
    page.set_default_timeout(1000 * PATIENCE)
    page.route(is_outside, refuse)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append("A dialog opened"), dialog.dismiss()))
    page.on("console", lambda entry: entry.type == "error" and problems.append(entry.text))
    yield page
    page.close()
    problems = [text for text in problems if not any(part in text for part in tolerated)]
    assert not problems, problems


@contextmanager
def open_page(**options):
    with open_browser() as browser, page_in(browser, **options) as page:
        yield page


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()

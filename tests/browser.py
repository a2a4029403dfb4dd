"""Chromium for the tests that need a real page."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def open_page(**options):
    """A page that may reach this machine only. An error or an outside request fails the test."""
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    chromium = next(filter(None, map(shutil.which, names)), None)
    if chromium is None:
        pytest.skip("Install Chromium, or set CHROMIUM to its path.")
    playwright = pytest.importorskip("playwright.sync_api", reason="pip install playwright")
    problems = []

    def is_outside(url):
        return url.startswith("http") and urlsplit(url).hostname != "127.0.0.1"

    def refuse(route):
        problems.append(f"Request to {route.request.url}")
        route.abort()

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(**{"viewport": {"width": 1300, "height": 1100}} | options)
        page.route(is_outside, refuse)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append("A dialog opened"), dialog.dismiss()))
        page.on("console", lambda entry: entry.type == "error" and problems.append(entry.text))
        yield page
        browser.close()
    assert not problems

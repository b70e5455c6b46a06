"""A real Chromium that reaches one server only."""

import contextlib
import os
import shutil

import pytest

from tests.support.board import eventually

_started = []


@contextlib.contextmanager
def _playwright():
    """A thread can have only one, and a test may open a browser while a fixture has another."""
    from playwright.sync_api import sync_playwright

    if _started:
        yield _started[0]
        return
    with sync_playwright() as playwright:
        _started.append(playwright)
        try:
            yield playwright
        finally:
            _started.clear()


@contextlib.contextmanager
def browser_for(url):
    """Yields a function that opens a page. It takes what follows `url`."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    with _playwright() as playwright:
        flags = ["--disable-quic", "--enable-unsafe-swiftshader", "--use-angle=swiftshader"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)

        def open_page(rest):
            page = browser.new_page(viewport={"width": 1400, "height": 900})
            page.set_default_timeout(60_000)
            page.route(lambda wanted: not wanted.startswith(url), lambda route: route.abort())
            page.goto(url + rest)
            return page

        yield open_page
        browser.close()


def shows(get, expected):
    """Like `eventually`, for a page that may be reloading."""
    from playwright.sync_api import Error

    def attempt():
        with contextlib.suppress(Error):
            return get()

    eventually(attempt, expected)


@contextlib.contextmanager
def pictured(page, name):
    """Saves a picture of the page after the block, if SCREENSHOTS names a folder."""
    try:
        yield
    finally:
        if "SCREENSHOTS" in os.environ:
            page.wait_for_timeout(1500)
            page.screenshot(path=os.path.join(os.environ["SCREENSHOTS"], f"{name}.png"))

"""A real Chromium that reaches one server only."""

import contextlib
import os
import shutil

import pytest


@contextlib.contextmanager
def browser_for(url):
    """Yields a function that opens a page. It takes what follows `url`."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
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


@contextlib.contextmanager
def pictured(page, name):
    """Saves a picture of the page after the block, if SCREENSHOTS names a folder."""
    try:
        yield
    finally:
        if "SCREENSHOTS" in os.environ:
            page.wait_for_timeout(1500)
            page.screenshot(path=os.path.join(os.environ["SCREENSHOTS"], f"{name}.png"))

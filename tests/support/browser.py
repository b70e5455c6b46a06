"""A real Chromium that reaches only the test's servers."""

import contextlib
import html
import http.server
import json
import os
import re
import shutil
import threading

import pytest
import tensorboard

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
def browser_for(url, *others):
    """Yields a function that opens a page. It takes what follows `url`, or one of `others`.

    With `is_slow`, the page is what the server sends if it cannot read the runs in time.
    """
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    with _playwright() as playwright:
        flags = ["--disable-quic", "--enable-unsafe-swiftshader", "--use-angle=swiftshader"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)

        def open_page(rest, is_slow=False):
            page = browser.new_page(viewport={"width": 1400, "height": 900})
            page.set_default_timeout(60_000)
            allowed = url, *others
            page.route(lambda wanted: not wanted.startswith(allowed), lambda route: route.abort())
            if is_slow:
                page.route(lambda wanted: wanted.partition("?")[0] == url, _without_runs, times=1)
            page.goto(rest if rest in others else url + rest)
            return page

        yield open_page
        browser.close()


def _without_runs(route):
    answer = route.fetch()
    text = answer.text()
    whole = re.search('data-summary="(.*?)"', text)[1]
    summary = json.loads(html.unescape(whole))
    part = json.dumps({key: summary[key] for key in ("root", "version", "isStarting")})
    route.fulfill(response=answer, body=text.replace(whole, html.escape(part)))


@contextlib.contextmanager
def in_a_notebook(result):
    """Yields the URL of a page that shows `result` as a notebook shows that of a cell."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(result._repr_html_().encode())

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def tab(page):
    """The Runs tab."""
    return page.frame_locator("iframe")


def names(page):
    return tab(page).locator("main tbody td:first-child").all_text_contents()


def shows(get, expected):
    """Like `eventually`, for a page that may be reloading."""
    from playwright.sync_api import Error

    def attempt():
        with contextlib.suppress(Error):
            return get()

    eventually(attempt, expected)


def shows_pins(page, expected):
    """Checks their order too, except on TensorBoard 2.8, which sorts them at each refresh."""
    order = sorted if tensorboard.__version__.startswith("2.8.") else list
    titles = page.locator("metrics-pinned-view scalar-card tb-truncated-path")
    shows(lambda: order(titles.all_text_contents()), order(expected))


@contextlib.contextmanager
def pictured(page, name):
    """Saves a picture of the page after the block, if SCREENSHOTS names a folder."""
    try:
        yield
    finally:
        if "SCREENSHOTS" in os.environ:
            page.wait_for_timeout(1500)
            page.screenshot(path=os.path.join(os.environ["SCREENSHOTS"], f"{name}.png"))

"""The banner and its pages, as a new user meets them in a real browser."""

import contextlib
import json
import math
import os
import re

import chainer_tb

import numpy as np
import pytest

from tests._chainer.learning.faulty_runs import FAULTY
from tests._chainer.learning.test_learning import run
from tests.support.board import Board, eventually
from tests.support.browser import browser_for, pictured, shows, tab
from tests.support.training import caught, train

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)> **b** (a+"


def loop(out, *losses, error=None):
    with contextlib.suppress(KeyError), chainer_tb.Writer(out / "tb") as writer:
        for step, loss in enumerate(losses, 1):
            writer.write({"main/loss": loss}, step)
        if error:
            raise KeyError(error)


def grow(net, x, y):
    for parameter in net.params():
        parameter.array *= 1e4


def read_label(net, x, y):
    return {}["label"]


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """A function that opens a board with one run for each kind of trouble."""
    out = tmp_path_factory.mktemp("troubled")
    loop(out / MARKUP, 1, error=MARKUP)
    loop(out / "huge", 2.3, 1e9, 8e24)
    with caught(), np.errstate(all="ignore"):
        train(
            out / "watched",
            9,
            chainer_tb.TensorboardReport(),
            chainer_tb.NonFiniteReport(),
            hook=grow,
        )
        train(out / "unwatched", 9, hook=grow)
    with pytest.raises(KeyError):
        train(out / "trainer", 9, hook=read_label)
    train(out / "profiled", 9, chainer_tb.TensorboardReport(), chainer_tb.ProfileReport())
    (out / "only_a_log").mkdir()  # `launch` converts none.
    (out / "only_a_log" / "log").write_text(json.dumps([{"iteration": 1, "main/loss": 1}]))
    os.utime(out / "only_a_log" / "log", (1e9, 1e9))
    with chainer_tb.launch(out, port=0) as server, browser_for(server.url) as open_page:
        rows = lambda: Board(server.url).get("plugin/runs/table")["rows"]  # noqa: E731
        eventually(lambda: sum(len(row["pages"]) for row in rows()), 4)
        yield open_page


@pytest.fixture
def page(troubled):
    page = troubled("")
    yield page
    page.close()


@pytest.fixture
def browse(out):
    with chainer_tb.launch(out, port=0) as server, browser_for(server.url) as open_page:
        yield open_page


def lines(page):
    return page.locator("#chainer-tb-banner:visible span").all_text_contents()


def follow(page, run, link):
    """Returns the element that shows a page."""
    line = page.locator("#chainer-tb-banner p").filter(
        has_text=re.compile(f"^{re.escape(run)}[: ]")
    )
    line.get_by_role("link", name=link).click()
    return tab(page).locator("article")


def test_trouble_is_on_the_first_screen_as_text_above_the_curves(page):
    with pictured(page, "trouble"):
        page.locator("metrics-pinned-view scalar-card").first.wait_for()
    assert f"{MARKUP}: failed: KeyError: {MARKUP!r}" in lines(page)
    assert page.locator("#chainer-tb-banner img").count() == 0


def test_a_loss_that_stayed_finite_is_said_to_have_blown_up(page):
    assert "huge: finished: main/loss blew up, from 2.3 at step 1 to 8e+24" in lines(page)
    follow(page, "huge", "curves")
    shows(tab(page).locator("#legend output").all_text_contents, ["8e+24 at step 3"])


def test_a_nan_that_nothing_watched_has_a_next_step(page, out, browse):
    (advice,) = page.locator("#chainer-tb-banner .advice").all_text_contents()
    assert "--non-finite" in advice and "NonFiniteReport()" in advice
    texts = page.locator("#chainer-tb-banner p").all_text_contents()
    assert texts[texts.index(advice) - 1].startswith("unwatched")
    loop(out / "loop", 1, math.nan)
    advice = browse("").locator("#chainer-tb-banner .advice")
    assert "chainer.set_debug(True)" in advice.text_content()


def test_a_loop_that_crashed_has_its_traceback(page):
    shown = follow(page, MARKUP, "crash")
    eventually(lambda: "Traceback (most recent call last)" in shown.inner_text())
    assert "raise KeyError(error)" in shown.inner_text() and MARKUP in shown.inner_text()


def test_a_crash_page_begins_with_the_users_own_line(page):
    shown = follow(page, "trainer", "crash")
    place, source, error = eventually(shown.inner_text).splitlines()[:3]
    assert "test_banner.py" in place and place.endswith("in read_label")
    assert (source.strip(), error) == ('return {}["label"]', "KeyError: 'label'")


def test_the_verdict_of_a_profile_is_one_click_away(page):
    verdict = follow(page, "profiled", "Where its time goes").locator("strong").first
    assert "bottleneck" in verdict.text_content() and verdict.is_visible()


def test_the_page_of_a_first_nan_has_whole_labels_and_one_cause(page, troubled):
    count_lines = """cells => cells.map((cell) => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    })"""
    in_text_tab = troubled("#text&tagFilter=non_finite")
    for shown in (
        follow(page, "watched", "NaN"),
        in_text_tab.locator("tf-text-loader .text #markdown").first,
    ):
        labels = shown.locator("td:first-child")
        labels.first.wait_for()
        assert set(labels.evaluate_all(count_lines)) == {1}
        text = shown.inner_text()
        assert "made the weights grow" in text and "not known" not in text and "***" not in text
    in_text_tab.close()


@pytest.mark.parametrize("way", ["back button", "tab"])
def test_the_charts_are_as_they_were_after_a_link(page, way):
    def charts():
        runs = page.locator("metrics-dashboard runs-table [data-id]").all_inner_texts()
        return runs, page.locator("metrics-pinned-view scalar-card").count()

    page.locator("metrics-pinned-view scalar-card").first.wait_for()
    before = charts()
    for link in "crash", "curves":
        follow(page, "trainer", link)
        tab(page).locator("section:visible").wait_for()
        if way == "back button":
            page.go_back()
        else:
            page.locator("[data-plugin-id=timeseries]").first.click()
        shows(charts, before)
    page.locator("[data-plugin-id=scalars]").first.click()
    filters = page.locator(
        "tf-scalar-dashboard :is(tf-tag-filterer, tf-multi-checkbox) paper-input input"
    )
    shows(lambda: [each.input_value() for each in filters.all()], ["", ""])


def test_it_says_how_many_runs_tensorboard_lacks(page):
    shows(lambda: "TensorBoard's own tabs lack 1 of the 7 runs." in lines(page), True)


def test_a_hidden_banner_comes_back_with_only_the_new_trouble(out, browse):
    for number in range(7):
        loop(out / f"old{number}", 1, error="old")
    page = browse("")
    shows(lambda: lines(page)[5:], ["2 more runs are in trouble."])
    page.locator("#chainer-tb-banner button").click()
    page.reload()
    assert lines(page) == []
    for name in "new", "old0":
        loop(out / name, 1, 1, error="new")
        shows(lambda: lines(page), [f"{name}: failed: KeyError: 'new'"])
        page.locator("#chainer-tb-banner button").click()


def test_a_finding_of_learning_report_leads_to_its_page(out, browse):
    with caught():
        run(FAULTY["a_cut_by_numpy_code"][0], out / "flat")
    page = browse("")
    shows(lambda: [line[:40] for line in lines(page)], ["flat: finished: No gradient reaches main"])
    with pictured(page, "learning"):
        shown = follow(page, "flat", "learning")
        eventually(lambda: "Pass the Variable on" in shown.inner_text())


def test_the_ticks_outlast_the_reload_after_a_resume(out, browse):
    def ticks():
        rows = page.locator("metrics-dashboard runs-table [data-id]").all()
        return {row.get_attribute("data-id")[-1]: row.locator("input").is_checked() for row in rows}

    for name in "abc":
        train(out / name, 6, snapshot=2)
    page = browse("")
    shows(ticks, dict.fromkeys("abc", True))
    page.locator("metrics-dashboard runs-table [data-id$=b] mat-checkbox").click()
    shows(ticks, {"a": True, "b": False, "c": True})
    with page.expect_event("load"):
        train(out / "a", 3, resume=2)
    shows(ticks, {"a": True, "b": False, "c": True})
    page.wait_for_timeout(4000)
    assert ticks() == {"a": True, "b": False, "c": True}


def test_an_open_projector_gets_new_steps(out, browse):
    def write(step):
        writer.write({"points": chainer_tb.Embedding(np.random.rand(9, 3))}, step)

    def state():
        return panel.evaluate("panel => [panel.selectedTensor, panel.tensorNames.length]")

    with chainer_tb.Writer(out / "tb") as writer:
        write(1)
        page = browse("#projector")
        board = Board(re.split("[?#]", page.url)[0])
        eventually(lambda: board.get("plugins_listing")["projector"]["enabled"])
        page.reload()
        panel = tab(page).frame_locator("iframe").locator("vz-projector-data-panel")
        shows(state, ["points:00001", 1])
        write(2)
        shows(state, ["points:00002", 2])
        panel.evaluate("panel => { panel.selectedTensor = 'points:00001'; }")
        write(3)
        shows(state, ["points:00001", 3])

"""The Runs tab and the banner, in a real browser."""

import math
import urllib.error

import chainer_tb

import pandas as pd
import pytest

from tests.support.board import Board, eventually
from tests.support.browser import browser_for, pictured, shows
from tests.support.command import write_log
from tests.support.training import Net, at, caught, throw, train

MARKUP = "<img src=x onerror=alert(1)> **b** (a+"
#: The best accuracy, the best loss and a setting of each healthy run.
TRIALS = {"trial2": (0.7, 0.1, 100), "trial10": (0.9, 0.3, 9), "trial1": (0.8, 0.2, 20)}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for name, (accuracy, loss, units) in {**TRIALS, "nan": (math.nan, math.nan, 1)}.items():
        with chainer_tb.Writer(folder / name / "tb", hparams={"units": units, "same": 1}) as writer:
            for step in (1, 2):
                values = {"validation/main/accuracy": accuracy * step / 2, "main/loss": loss}
                writer.write(values, step)
    with pytest.raises(KeyError):
        more = chainer_tb.ProfileReport(), at(5, lambda: throw(KeyError(MARKUP)))
        train(folder / MARKUP, 8, chainer_tb.TensorboardReport(hparams={}), *more, snapshot=2)
    net = Net()
    with caught():
        more = chainer_tb.NonFiniteReport(), at(2, lambda: net.l2.W.array.fill(math.inf))
        train(folder / "blown", 4, chainer_tb.TensorboardReport(hparams={}), *more, net=net)
    return folder


@pytest.fixture(scope="module")
def board(sweep):
    with chainer_tb.launch(sweep, port=0) as server:
        board = Board(server.url)
        eventually(lambda: sum(len(row["pages"]) for row in table(board)["rows"]), 3)
        yield board


@pytest.fixture(scope="module")
def browse(board):
    with browser_for(board.url) as open_page:
        yield open_page


@pytest.fixture
def page(browse):
    page = browse("#runs")
    tab(page).locator("tbody tr").first.wait_for()
    yield page
    page.close()


def table(board, **query):
    return board.get("plugin/runs/table", **query)


def tab(page):
    return page.frame_locator("iframe")


def names(page):
    return tab(page).locator("tbody td:first-child").all_text_contents()


def test_the_table_is_that_of_compare(sweep, board):
    shown, expected = table(board), chainer_tb.compare(sweep)
    assert (shown["by"], shown["direction"]) == ("validation/main/accuracy", "max")
    assert set(shown["columns"]) == set(expected.columns) - {"path"}
    assert "units" in shown["columns"]
    for index, name in enumerate(shown["columns"]):
        for row, value in zip(shown["rows"], expected[name]):
            assert row["cells"][index][1] == (None if pd.isna(value) or value == "" else value)


@pytest.mark.parametrize("route", ["board.py", "static/runs.js", "../runs/../../../etc/hostname"])
def test_it_serves_only_its_own_files(board, route):
    with pytest.raises(urllib.error.HTTPError, match="404"):
        board.raw(f"plugin/runs/{route}")


def test_a_wrong_metric_or_direction_is_explained(board):
    assert "main/loss" in table(board, by="main/los")["notes"][0]
    with pytest.raises(urllib.error.HTTPError, match="400"):
        table(board, direction="up")


@pytest.mark.slow
def test_the_user_can_sort_filter_and_choose_the_metric(page):
    def click(column):
        tab(page).locator(f"th button:text-is('{column}')").click()
        return [name for name in names(page) if name not in (MARKUP, "blown")]

    with pictured(page, "runs"):
        assert names(page)[:4] == ["trial10", "trial1", "trial2", "nan"]
    assert click("run") == ["nan", "trial1", "trial2", "trial10"]
    assert click("units") == ["nan", "trial10", "trial1", "trial2"]
    assert click("best") == ["trial2", "trial1", "trial10", "nan"]
    assert click("best") == ["trial10", "trial1", "trial2", "nan"]
    tab(page).locator("#filter").fill("TRIAL finished")
    tab(page).locator("#metric").select_option("main/loss")
    eventually(lambda: names(page), ["trial2", "trial1", "trial10"])
    tab(page).locator("#direction").select_option("max")
    eventually(lambda: names(page), ["trial10", "trial1", "trial2"])


@pytest.mark.slow
def test_trouble_is_on_the_first_screen_as_text_above_the_curves(board, browse):
    page = browse("")
    with pictured(page, "trouble"):
        page.locator("metrics-pinned-view scalar-card").first.wait_for()
    lines = sorted(page.locator("#chainer-tb-banner span").all_text_contents())
    assert lines[0] == f"{MARKUP}: failed: KeyError: {MARKUP!r}"
    assert [line.partition(" at step")[0] for line in lines[1:]] == [
        "blown: diverged",
        "nan: diverged",
    ]
    assert page.locator("#chainer-tb-banner img").count() == 0
    page.locator("#chainer-tb-banner button").click()
    assert not page.locator("#chainer-tb-banner").is_visible()
    page.close()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "link", "text"),
    [(MARKUP, "crash", "Traceback"), (MARKUP, "profile", "l1"), ("blown", "NaN", "l2")],
    ids=["crash", "profile", "NaN"],
)
def test_a_row_leads_to_its_page_with_no_other_run_in_the_way(page, run, link, text):
    row = tab(page).locator("tbody tr").nth(names(page).index(run))
    assert row.locator("img").count() == 0
    row.get_by_role("link", name=link).click()
    first = page.locator("tf-text-loader").first
    eventually(lambda: text in first.locator(".text #markdown").first.inner_text())
    assert set(page.locator("tf-text-loader #heading-run").all_text_contents()) == {run}


@pytest.mark.slow
def test_a_row_leads_to_its_curves(page):
    row = tab(page).locator("tbody tr").nth(names(page).index("trial1"))
    row.get_by_role("link", name="curves").click()
    rows = page.locator("metrics-pinned-view scalar-card").first.locator(
        "tb-data-table-content-row"
    )
    shows(lambda: [text.split()[0] for text in rows.all_inner_texts()], ["trial1"])


@pytest.mark.slow
def test_it_follows_the_dark_theme(page):
    def background():
        return tab(page).locator("body").evaluate("body => getComputedStyle(body).backgroundColor")

    assert background() == "rgb(255, 255, 255)"
    page.locator("app-header-dark-mode-toggle button").click()
    page.get_by_role("menuitem", name="Dark").click()
    with pictured(page, "dark"):
        eventually(background, "rgb(48, 48, 48)")


@pytest.mark.slow
def test_a_thousand_runs_open_on_the_table_and_can_be_filtered(out):
    for number in range(1000):
        write_log(out / f"trial{number}" / "log", [{"iteration": 1, "main/loss": number}])
    with chainer_tb.launch(out, port=0) as server, browser_for(server.url) as open_page:
        assert len(table(Board(server.url))["rows"]) == 1000
        page = open_page("")
        eventually(lambda: names(page), [f"trial{number}" for number in range(1000)])
        tab(page).locator("#filter").fill("trial99")
        assert names(page) == ["trial99", *(f"trial99{digit}" for digit in range(10))]

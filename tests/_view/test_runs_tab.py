"""The Runs tab, in a real browser."""

import functools
import json
import math
import resource
import shutil
import urllib.error
import urllib.parse
import urllib.request

import chainer_tb
from chainer_tb._view.server.overview import Overview, Question

import numpy as np
import pandas as pd
import pytest

from tests.support.board import Board, eventually, get
from tests.support.browser import browser_for, in_a_notebook, names, pictured, shows, tab
from tests.support.command import write_log
from tests.support.events import event_files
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


def legend(page):
    return tab(page).locator("#chart:visible #legend bdi").all_text_contents()


def tick(page, name):
    tab(page).get_by_role("checkbox", name=name, exact=True).check()


def row_of(page, name):
    return tab(page).locator("main tbody tr").nth(names(page).index(name))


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


def test_hparams_has_our_status(board):
    def statuses():
        return {name: each["sessions"][0].get("status") for name, each in board.hparams().items()}

    eventually(
        lambda: (statuses()["trial1"], statuses()["nan"]), ("STATUS_SUCCESS", "STATUS_FAILURE")
    )
    assert "nan" not in board.hparams(allowedStatuses=["STATUS_SUCCESS"])


def test_a_long_curve_keeps_its_spike_and_its_gap_and_a_warning_clears(out):
    values = np.where(np.arange(9000) == 4321, 99, 1.0)
    values[7001] = np.nan
    with chainer_tb.Writer(out / "long") as writer:
        for step, value in enumerate(values):
            writer.write({"loss": value}, step)
    write_log(out / "torn" / "log", "[{oops")
    with chainer_tb.Writer(out / "damaged") as writer:
        writer.write({"loss": 1}, 1)
    (path,) = event_files(out / "damaged")
    whole = path.read_bytes()
    path.write_bytes(b"damage" + whole)
    overview = Overview([out], lambda folders: {})
    (line,) = overview.chart(Question(), ["long"], "")["lines"]
    points = dict(zip(line["steps"], line["mean"]))
    assert len(points) < 1000 and (points[4321], points[7001], points[8999]) == (99, None, 1)
    assert len(overview.table(Question())["notes"]) == 2
    path.write_bytes(whole)
    write_log(out / "torn" / "log", [{"iteration": 1, "loss": 1}])
    eventually(lambda: overview.table(Question())["notes"], [])


@pytest.mark.slow
def test_the_user_can_sort_filter_and_choose_the_metric(page):
    def click(column):
        tab(page).locator(f"th button:text-is('{column}')").click()
        return [name for name in names(page) if name not in (MARKUP, "blown")]

    with pictured(page, "runs"):
        assert names(page)[:4] == ["trial10", "trial1", "trial2", "nan"]
    assert click("run") == ["nan", "trial1", "trial2", "trial10"]
    assert click("units") == ["nan", "trial10", "trial1", "trial2"]
    assert click("best") == ["trial10", "trial1", "trial2", "nan"]
    assert click("best") == ["trial2", "trial1", "trial10", "nan"]
    tab(page).locator("#filter").fill("TRIAL finished")
    tab(page).locator("#metric").select_option("main/loss")
    eventually(lambda: names(page), ["trial2", "trial1", "trial10"])
    assert click("best") == ["trial2", "trial1", "trial10"]
    tab(page).locator("#direction").select_option("max")
    eventually(lambda: names(page), ["trial10", "trial1", "trial2"])


@pytest.mark.slow
def test_the_filter_takes_conditions_on_a_column(page):
    expected = {
        "units<20": ["trial10", "nan"],
        "Units <= 2e1 finished": ["trial10", "trial1"],
        "best=0.9": ["trial10"],
        "best>=0.9": ["trial10"],
        "best<0.9 units!=100": ["trial1"],
        "status=diverged units>0": ["nan"],
        "keyerror": [MARKUP],
        "lr<1": [],
    }
    for text, rows in expected.items():
        tab(page).locator("#filter").fill(text)
        assert (text, names(page)) == (text, rows)
    assert "No column is called lr" in tab(page).locator("#notes").text_content()


@pytest.mark.slow
def test_ticked_rows_share_a_chart_and_the_url_opens_the_same_view_elsewhere(board, browse, page):
    def view(page):
        fields = (tab(page).locator(f"#{name}").input_value() for name in ("metric", "filter"))
        return (names(page), legend(page), *fields)

    tab(page).locator("#metric").select_option("main/loss")
    shows(lambda: names(page).index("trial2") < names(page).index("trial10"), True)
    for name in "trial1", "trial2", MARKUP:
        tick(page, name)
    tab(page).locator("#filter").fill("units>1 trial")
    for _ in range(2):
        tab(page).locator("th button:text-is('run')").click()
    shows(lambda: set(legend(page)), {"trial1", "trial2", MARKUP})
    assert tab(page).locator("#plot .line").count() == 3
    assert "0.2 at step 2" in tab(page).locator("#legend li", has_text="trial1").text_content()
    assert view(page)[0] == ["trial10", "trial2", "trial1"]
    page.locator("[data-plugin-id=scalars]").first.click()
    page.locator("[data-plugin-id=runs]").first.click()
    other = browse(page.url[len(board.url) :])  # It shares no storage with the first.
    shows(lambda: view(other), view(page))
    other.close()


@pytest.mark.slow
def test_tensorboards_own_charts_get_the_ticked_runs_and_only_their_pins(board, browse, page):
    for name in "trial1", "trial2":
        tick(page, name)
    shows(lambda: legend(page), ["trial1", "trial2"])
    link = tab(page).get_by_role("link", name="Open in").evaluate("link => link.href")
    pins = json.loads(urllib.parse.parse_qs(urllib.parse.urlsplit(link).query)["pinnedCards"][0])
    assert [pin["tag"] for pin in pins] == ["validation/main/accuracy", "main/loss"]
    assert "main/accuracy" in board.pins()
    other = browse(link[len(board.url) :])
    other.locator("metrics-pinned-view scalar-card").first.wait_for()
    rows = other.locator("metrics-dashboard runs-table [data-id]")
    shows(lambda: sorted(text.split()[0] for text in rows.all_inner_texts()), ["trial1", "trial2"])
    other.close()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "link", "text"),
    [(MARKUP, "crash", "Traceback"), (MARKUP, "profile", "l1"), ("blown", "NaN", "l2")],
    ids=["crash", "profile", "NaN"],
)
def test_a_row_leads_to_its_page(page, run, link, text):
    row_of(page, run).get_by_role("link", name=link).click()
    eventually(lambda: text in tab(page).locator("article").inner_text())
    assert tab(page).locator("#page b").text_content() == f"{run}: {link}"
    assert tab(page).locator("img").count() == 0
    tab(page).get_by_role("link", name="Close").click()
    tab(page).locator("#page").wait_for(state="hidden")


@pytest.mark.slow
def test_a_row_leads_to_its_curves(page):
    row_of(page, "trial1").get_by_role("link", name="curves").click()
    shows(lambda: legend(page), ["trial1"])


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
def test_it_groups_by_setting_as_compare_does(out):
    for lr, seed in np.ndindex(2, 3):
        with chainer_tb.Writer(out / f"{lr}-{seed}", hparams={"lr": lr, "seed": seed}) as writer:
            for step in 1, 2:
                writer.write({"loss": (10 * lr + seed + 1) / step}, step)
    with chainer_tb.launch(out, port=0) as server, browser_for(server.url) as open_page:
        page = open_page("#runs")
        tab(page).locator("#group").select_option(label="By setting")
        shows(lambda: (names(page), legend(page)), (["lr=0", "lr=1"],) * 2)
        verdict = chainer_tb.compare(out, group=True).attrs["verdict"]
        assert tab(page).locator("#verdict").text_content() == verdict and "clear winner" in verdict
        readings = tab(page).locator("#legend output").all_text_contents()
        assert readings == ["1 ± 0.5 at step 2", "6 ± 0.5 at step 2"]
        assert tab(page).locator("#plot .band").count() == 2
        tab(page).locator("#group").select_option("seed")
        shows(lambda: names(page), ["seed=0", "seed=1", "seed=2"])


@pytest.mark.slow
def test_a_narrow_window_a_keyboard_and_a_refresh(out):
    def box(locator):
        return locator.evaluate("each => each.getBoundingClientRect().toJSON()")

    long = [f"{'resnet50_' * 6}{n}{'_warmup' * 6}" for n in range(30)]
    for number, name in enumerate(long):
        with chainer_tb.Writer(out / name, hparams={"lr": number}) as writer:
            writer.write({"main/loss": 10 + max(1, number)}, 1)
    train(out / "saved", 2, snapshot=1)
    live = chainer_tb.Writer(out / "live")
    live.write({"main/loss": 99}, 1)
    shutil.copytree(out / "live", out / "copy")
    with live, chainer_tb.launch(out, port=0) as server, browser_for(server.url) as open_page:
        page = open_page("#runs")
        page.set_viewport_size({"width": 640, "height": 700})
        shows(lambda: names(page), ["saved", *long, "copy", "live"])
        marks = [row_of(page, name).locator("small").all_text_contents() for name in names(page)]
        assert marks == [[], ["tie"], ["tie"], *[[]] * 28, ["tie", "live"], ["tie", "live"]]
        name, score = (row_of(page, long[0]).locator("td").nth(n) for n in (0, 1))
        assert box(score)["right"] <= 640
        assert name.evaluate("cell => cell.scrollWidth <= cell.clientWidth")

        tab(page).get_by_role("checkbox", name="saved").focus()
        for key in "Tab", "Tab", "Enter":
            page.keyboard.press(key)
        tab(page).locator("#filter").press("Control+v")
        snapshot = chainer_tb.compare(out)["snapshot"][0]
        assert tab(page).locator("#filter").input_value() == snapshot != ""

        tab(page).locator("#filter").fill("")
        checkbox, main = tab(page).get_by_role("checkbox", name="live"), tab(page).locator("main")
        checkbox.press("Space")
        shows(lambda: legend(page), ["live"])
        main.evaluate("main => main.scrollTo(200, 300)")
        in_view = tab(page).get_by_role("checkbox", name=long[9])
        before = box(in_view)
        assert box(name)["left"] == 0
        live.write({"main/loss": 0}, 2)
        shows(lambda: names(page)[0], "live")
        shows(tab(page).locator("#legend output").text_content, "0 at step 2")
        assert checkbox.evaluate("box => box.checked && box === document.activeElement")
        assert main.evaluate("main => main.scrollLeft") == 200 and box(in_view) == before

        tab(page).locator("#filter").fill("finished")
        assert "copy" not in names(page) and len(names(page)) == 31


@pytest.mark.slow
def test_a_thousand_runs_show_whole_also_in_a_frame_and_only_to_their_owner(out):
    trials = [f"trial{number}" for number in range(1000)]
    for number, name in enumerate(trials):
        with chainer_tb.Writer(out / name, hparams={"lr": number}) as writer:
            writer.write({"main/loss": number if number < 999 else math.nan}, 1)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        server = chainer_tb.launch(out, port=0)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    with server, in_a_notebook(server) as notebook:
        tags = functools.partial(Board(server.url).get, "plugin/scalars/tags")
        eventually(lambda: {run for run, each in tags().items() if each}, set(trials))
        with browser_for(server.url, notebook) as open_page:
            for address in "", notebook:
                window = open_page(address, is_slow=address == notebook)
                page = window.frame_locator("iframe") if address else window
                shows(functools.partial(names, page), trials)
                tab(page).locator("#filter").fill("trial99 lr<995")
                assert names(page) == ["trial99", *trials[990:995]]
                tab(page).locator("thead input").check()
                shows(functools.partial(legend, page), names(page))
                page.locator("#chainer-tb-banner").get_by_role("link", name="curves").click()
                shows(functools.partial(legend, page), ["trial999"])
                window.close()
        port = server.url[: -len("/") - 32]
        for route in "", "data/runs", "data/plugin/runs/table", "data/plugin/scalars/tags":
            status, body = get(port + route)
            assert status == 403 and b"trial" not in body

"""A page of the board in a real browser: how it opens, and how it stays current."""

import json

import chainer_tb

import pytest

from tests.support.board import Board, eventually
from tests.support.browser import browser_for, pictured, shows, shows_pins
from tests.support.command import processes_naming
from tests.support.training import at, in_child, sigkill, train

pytestmark = pytest.mark.slow


@pytest.fixture
def server(out):
    with chainer_tb.launch(out, port=0) as server:
        yield server


@pytest.fixture
def browse(server):
    with browser_for(server.url) as open_page:
        yield open_page


def last_steps(page):
    """The last step of each run, from the table under the pinned chart of the loss."""
    card = page.locator("metrics-pinned-view scalar-card", has_text="main/loss").first
    rows = [row.split() for row in card.locator("tb-data-table-content-row").all_inner_texts()]
    names = card.locator("tb-data-table-header-cell").all_inner_texts()
    column = [name.strip() for name in names if name.strip()].index("Step") if names else 0
    return {row[0]: int(row[column]) for row in rows}


def banner(page):
    return " ".join(page.locator("#chainer-tb-banner:visible span").all_text_contents())


def wait_for_a_poll(page):
    for _ in range(2):  # The second one starts when the page has acted on the first.
        page.wait_for_event("request", lambda request: request.url.endswith("/summary"))


def restarts(capsys):
    return capsys.readouterr().err.count("has restarted")


def test_left_untouched_it_follows_new_runs_live_runs_a_kill_and_a_resume(out, browse, capsys):
    page = browse("")
    shows(lambda: banner(page), f"There are no runs in {out} yet.")

    with chainer_tb.Writer(out / "live" / "tb") as writer:
        writer.write({"main/loss": 1}, 1)
        shows(lambda: last_steps(page), {"live": 1})
        assert banner(page) == ""
        writer.write({"main/loss": 0.5}, 2)
        more = chainer_tb.TensorboardReport(), at(9, sigkill)
        assert in_child(lambda: train(out / "job", 20, *more, snapshot=4))
        shows(lambda: banner(page), "job: killed after step 9")
        with pictured(page, "killed"):
            shows(lambda: last_steps(page), {"live": 2, "job": 9})
    assert restarts(capsys) == 0

    train(out / "job", 6, resume=4)
    shows(lambda: (last_steps(page), banner(page)), ({"live": 2, "job": 6}, ""))
    eventually(lambda: restarts(capsys), 1)


def test_continuing_from_the_last_snapshot_needs_no_restart(out, capsys):
    train(out / "a", 4, snapshot=4)
    with chainer_tb.launch(out, port=0) as server:
        board, processes = Board(server.url), processes_naming(out)
        server._restart_at = 0  # A restart would not be put off.
        train(out / "a", 8, resume=4)
        # This run is linked by a later look at the folder, which would have seen any change.
        train(out / "later", 1)
        eventually(lambda: [len(board.scalars(run)["epoch"]) for run in ("a", "later")], [8, 1])
        assert processes_naming(out) == processes
    assert restarts(capsys) == 0


def test_a_page_says_when_its_server_is_gone(out, server, browse):
    page = browse("")
    server.close()
    shows(lambda: banner(page), "The server does not answer, so this page is not current.")


SWITCHES = {
    "timeseries": (".scalars-smoothing input[type=number]", ".scalars-ignore-outliers input"),
    "scalars": (
        "tf-scalar-dashboard tf-smoothing-input paper-input input",
        "tf-scalar-dashboard paper-checkbox:has-text('Ignore outliers')",
    ),
    "custom_scalars": (
        "tf-custom-scalar-dashboard tf-smoothing-input paper-input input",
        "tf-custom-scalar-dashboard paper-checkbox:has-text('Ignore outliers')",
    ),
}


def switches(page, tab):
    """Opens a tab by its button. Returns its smoothing, and whether it clips outliers."""
    page.locator(f"[data-plugin-id={tab}]").first.click()
    smoothing, clips = (page.locator(selector).first for selector in SWITCHES[tab])
    return smoothing.input_value(), clips.is_checked()


def test_no_tab_clips_or_smooths_until_the_user_says_so(out, server, browse):
    train(out, 8, validate=True)
    eventually(lambda: Board(server.url).get("plugins_listing")["custom_scalars"]["enabled"])
    page = browse("")
    assert [switches(page, tab) for tab in SWITCHES] == [("0", False)] * 3

    for tab, weight in (("scalars", "0.6"), ("timeseries", "0.9")):
        switches(page, tab)
        page.locator(SWITCHES[tab][0]).first.fill(weight)
        page.locator(SWITCHES[tab][1]).first.click()
    eventually(lambda: settings(page)["scalarSmoothing"], 0.9)
    eventually(lambda: settings(page)["ignoreOutliers"])
    page.goto("about:blank")
    page.goto(server.url)
    assert [switches(page, tab) for tab in SWITCHES] == [("0.9", True), *[("0.6", True)] * 2]


def settings(page):
    return json.loads(page.evaluate("localStorage._tb_global_settings"))


def test_reloading_stays_off_if_the_user_turns_it_off(out, server, browse):
    page = browse("")
    page.locator("settings-button button").click()
    page.locator("settings-dialog .reload-toggle input").click(force=True)
    eventually(lambda: settings(page)["autoReload"], False)
    page.reload()
    assert settings(page)["autoReload"] is False


def test_the_pins_lead_with_the_metric_that_ranks_and_the_sidebar_names_the_folder(out, browse):
    with chainer_tb.Writer(out / "tb") as writer:
        writer.write({"main/loss": 1, "lr": 1}, 1)
    page = browse("")
    shows_pins(page, ["main/loss"])
    with chainer_tb.Writer(out / "later" / "tb") as writer:
        writer.write({"main/loss": 1, "validation/main/map": 0.5}, 1)
    assert chainer_tb.compare(out).attrs["by"] == "validation/main/map"
    shows_pins(page, ["validation/main/map", "main/loss"])
    page.locator("[data-plugin-id=scalars]").first.click()
    folder = page.locator("tf-scalar-dashboard #data-location tf-wbr-string")
    shows(lambda: "".join(folder.evaluate("text => text.shadowRoot.textContent").split()), str(out))


def test_a_new_pin_keeps_its_place_if_tensorboard_is_slow_to_load_its_curve(out, browse):
    def without_the_new_curve(route):
        route.fulfill(json=before)

    with chainer_tb.Writer(out / "tb") as writer:
        writer.write({"main/loss": 1}, 1)
        page = browse("")
        shows_pins(page, ["main/loss"])
        before = page.evaluate("fetch('data/plugin/timeseries/tags').then((r) => r.json())")
        page.route("**/timeseries/tags", without_the_new_curve)
        writer.write({"validation/main/map": 0.5}, 1)
    page.wait_for_timeout(10_000)  # The page asks for new pins every three seconds.
    page.unroute("**/timeseries/tags")
    shows_pins(page, ["validation/main/map", "main/loss"])


def test_a_link_keeps_its_own_pins_if_the_runs_are_slow_to_read(out, browse):
    with chainer_tb.Writer(out / "tb") as writer:
        writer.write({"main/loss": 1, "validation/main/map": 0.5}, 1)
    page = browse('?pinnedCards=[{"plugin":"scalars","tag":"main/loss"}]', is_slow=True)
    shows_pins(page, ["main/loss"])
    wait_for_a_poll(page)
    shows_pins(page, ["main/loss"])


def test_a_large_sweep_that_is_slow_to_read_does_not_change_a_tab_that_is_in_use(browse):
    def as_a_large_sweep(route):
        page.keyboard.press("Shift")
        route.fulfill(json={**route.fetch().json(), "runs": 501})

    page = browse("", is_slow=True)
    page.route("**/summary", as_a_large_sweep, times=1)
    wait_for_a_poll(page)
    assert "#timeseries" in page.url

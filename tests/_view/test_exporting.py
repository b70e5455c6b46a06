"""`compare --html` and `--plot`."""

import base64
import contextlib
import os
import re
import sys
from unittest import mock
from xml.etree import ElementTree

import chainer_tb

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from tests.support.browser import browser_for, pictured
from tests.support.children import python
from tests.support.command import command, write_log
from tests.support.sweeps import SCORE, seeded, write_run
from tests.support.training import at, throw, train

NAN = float("nan")
MARKUP = "_<script>alert(1)<\\script> $\\frac{$ & <img src=x> 猫"


def drawn(out, *flags):
    """The axes of the figure that the command saves."""
    with mock.patch.object(Figure, "savefig", autospec=True, side_effect=Figure.savefig) as save:
        assert command("compare", out, "--plot", out / "figure.svg", *flags)[0] == 0
    return save.call_args[0][0].axes[0]


def texts_in(svg):
    found = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(each.itertext()) for each in found]


@pytest.mark.parametrize("flags", [[], ["--group"]])
@pytest.mark.parametrize(
    ("name", "start"), [("a.pdf", b"%PDF"), ("a.svg", b"<?xml"), ("A.PNG", b"\x89PNG")]
)
def test_the_three_formats(out, flags, name, start):
    seeded(out, a=[0.9, 0.91], b=[0.7, NAN])
    before = matplotlib.rcParams["font.size"]
    assert command("compare", out, "--plot", out / "new" / name, *flags)[::2] == (0, [])
    content = (out / "new" / name).read_bytes()
    assert content.startswith(start) and b"Type3" not in content
    assert matplotlib.rcParams["font.size"] == before


def test_the_mean_and_the_band_end_with_the_seeds_that_have_values(out):
    for seed, points in enumerate([{1: 0, 3: 2, 5: 4}, {1: 2, 2: 5, 3: 4}]):
        write_log(
            out / f"a/seed{seed}/log", [{"iteration": i, SCORE: v} for i, v in points.items()]
        )
    axes = drawn(out, "--group")
    dotted, solid = (line.get_xydata().tolist() for line in axes.lines)
    assert dotted == [[1, 1], [2, 3], [3, 3], [5, 4]] and solid[:3] == dotted[:3]
    assert np.isnan(solid[3][1]) and "Dotted" in axes.get_legend().get_title().get_text()
    band = axes.collections[0].get_paths()[0].vertices
    assert band[:, 0].max() == 3 and band[:, 1].max() == pytest.approx(3 + 8**0.5)
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("Step", SCORE)


@pytest.mark.parametrize(("flags", "what"), [([], "20 runs"), (["--group"], "10 settings")])
def test_of_many_it_draws_the_best_few_and_says_so(out, flags, what):
    seeded(out, **{f"n{n}": [n + 1, n + 1.5] for n in range(10)})
    axes = drawn(out, *flags)
    assert f"The best 6 of {what}" in axes.get_legend().get_title().get_text()
    assert len({line.get_color() for line in axes.lines}) == 6
    assert axes.lines[0].get_ydata()[0] == (10.25 if flags else 10.5)


def test_a_loss_that_blew_up_does_not_flatten_the_others(out):
    write_run(out / "a", [1, 1e20])
    assert drawn(out).get_yscale() == "log"


@pytest.fixture
def awkward(out):
    for seed in range(2):
        write_run(out / f"{MARKUP}{seed}", [0.5, seed], note=MARKUP, seed=seed, password="n0t-real")
    write_run(out / "api_key=n0t-real-key", [0.25], note="postgres://me:n0t-real-url@db.invalid")
    error = ValueError(f"</pre>{MARKUP} token=n0t-real-token " + os.fsdecode(b"caf\xe9"))
    with contextlib.suppress(ValueError):
        report = chainer_tb.TensorboardReport(hparams={"note": "crashes"})
        train(out / os.fsdecode(b"caf\xe9"), 3, report, at(2, lambda: throw(error)), validate=True)
    return out


@pytest.mark.parametrize("flags", [[], ["--group"]])
def test_users_text_stays_text_and_secrets_are_masked(awkward, flags):
    files = "--html", awkward / "page.html", "--plot", awkward / "figure.svg"
    assert command("compare", awkward, *files, *flags)[::2] == (0, [])
    page = (awkward / "page.html").read_text(encoding="utf-8")
    embedded = base64.b64decode(re.search('src="data:image/svg.xml;base64,(.*?)"', page)[1])
    for svg in embedded, (awkward / "figure.svg").read_bytes():
        assert MARKUP in " ".join(texts_in(svg)) and b"n0t-real" not in svg
    assert "n0t-real" not in page and "<script" not in page and page.count("<img") == 1
    assert "Traceback (most recent call last)" in page and "caf\\udce9" in page


@pytest.mark.slow
def test_the_page_opens_in_a_browser_and_asks_for_nothing(awkward):
    command("compare", awkward, "--group", "--html", awkward / "page.html")
    with browser_for(awkward.as_uri()) as open_page:
        page, asked = open_page("/page.html"), []
        page.on("request", lambda request: asked.append(request.url))
        with pictured(page, "comparison"):
            page.reload()
        assert [url for url in asked if not url.startswith("data:")] == [page.url]
        assert page.evaluate("document.images[0].naturalWidth") > 100
        assert page.locator("td").first.inner_text() == f"note={MARKUP}, password=***"
        assert "no clear winner" in page.locator(".verdict").inner_text()


def test_a_name_that_is_not_utf_8_breaks_no_output(awkward):
    raw = os.fsdecode(b"\xe9")
    write_log(awkward / f"log{raw}" / "log", [{"iteration": 1, SCORE: 1, f"key{raw}": 1}])
    write_log(awkward / f"log{raw}" / "args", '{"a\\udce9": "\\udce9"}')
    for words in ["compare"], ["compare", "--csv"], ["compare", "--group", "--csv"], ["export"]:
        assert "\\udce9" in python("-m", "chainer_tb", words[0], awkward, *words[1:]).stdout
    table = chainer_tb.compare(awkward)
    assert all(map(os.path.isdir, table["path"])) and table._repr_html_().encode()
    assert (
        table.drop(columns="path").to_csv().encode() and chainer_tb.read(awkward).to_csv().encode()
    )


def test_runs_without_a_finite_value_get_a_page_too(out):
    write_run(out / "a", [NAN])
    write_run(out / "b", [], error=KeyError)
    for path, flags in (out, []), (out, ["--group"]), (out / "b", ["--group"]):
        assert command("compare", path, "--html", out / "page.html", *flags)[::2] == (0, [])
        assert "no run has a finite value" in (out / "page.html").read_text(encoding="utf-8")


def test_what_cannot_be_written_is_one_line(out, monkeypatch):
    write_run(out / "a", [1])
    for flag, name, cause in (
        ("--plot", "a.jpg", ".pdf, .svg or .png"),
        ("--html", "a", "directory"),
    ):
        status, output, (problem,) = command("compare", out, flag, out / name)
        assert (status, output) == (1, "") and cause in problem and str(out / name) in problem
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    status, _, (problem,) = command("compare", out, "--html", out / "page.html")
    assert status == 1 and "chainer-tb[matplotlib]" in problem
    assert command("compare", out, "--group")[0] == 0

"""Every kind of value, through a real TensorBoard's routes and in a real browser."""

import io
import re
import urllib.parse

import chainer_tb

import chainer
import chainer.functions as F
import matplotlib.pyplot as plt
import numpy as np
import PIL.Image
import pytest

from tests.support.board import Board, eventually, serve
from tests.support.browser import browser_for, pictured, shows_pins
from tests.support.training import reporter, train

TEXT = "def __init__(self):\n\treturn '<b>' | `x`"
CORNERS = np.array([[1, 1, 1], [-1, -1, 1], [1, -1, -1], [-1, 1, -1]], np.float16)
FACES = np.array([[0, 2, 1], [0, 3, 2], [0, 1, 3], [1, 2, 3]])
STEPS = [2, 4, 6]
RUN = "a/tb"


def everything(step):
    draw = np.random.RandomState(step)
    labels = draw.randint(0, 2, 200)
    ramp = np.linspace(0, 1, 64) * np.ones((64, 1))

    def figure():
        plt.figure(figsize=(3, 2)).gca().plot(range(step))
        return plt.gcf()

    return {
        "image": chainer_tb.Image(
            np.stack([ramp, ramp.T, 1 - ramp]), boxes=[[8, 8, 40, 50]], box_labels=["cat"]
        ),
        "labels": chainer_tb.Image((ramp * 3 + ramp.T * 4).astype(np.int32)),
        "figure": chainer_tb.Figure(figure),
        "video": chainer_tb.Video(np.stack([np.roll(ramp, 8 * n, 1) for n in range(8)])),
        "audio": chainer_tb.Audio(np.sin(np.arange(8000) / step), 8000),
        "text": chainer_tb.Text(TEXT),
        "histogram/normal": chainer_tb.Histogram(draw.randn(5000) + step),
        "histogram/constant": chainer_tb.Histogram([3, 3]),
        "histogram/huge": chainer_tb.Histogram([-1e300, 0, 1e300]),
        "mesh": chainer_tb.Mesh(CORNERS, faces=FACES, colors=CORNERS / 2 + 0.5),
        "cloud": chainer_tb.Mesh(
            draw.randn(900, 3),
            colors=draw.rand(900, 3),
            config={"material": {"cls": "PointsMaterial", "size": 0.1}},
        ),
        "curve": chainer_tb.PRCurve(labels, (labels + 2 * draw.rand(200)) / 3),
        "points": chainer_tb.Embedding(
            draw.randn(200, 4), ["", "a\tb"] * 100, draw.rand(200, 4, 4)
        ),
    }


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Three runs. The first went on to iteration 8 and was then resumed from 4."""
    folder = tmp_path_factory.mktemp("sweep")
    for stop, resume in ((8, None), (6, 4)):
        report = chainer_tb.TensorboardReport(triggers={"*": (2, "iteration")}, hparams={"seed": 0})
        more = (
            report,
            reporter(everything),
            chainer_tb.ModelGraph(),
            chainer_tb.ObservationStatistics("main/loss", trigger=(2, "iteration")),
        )
        train(folder / "a", stop, *more, validate=True, snapshot=4, resume=resume)
    for seed, name in enumerate("bc", 1):
        report = chainer_tb.TensorboardReport(hparams={"seed": seed, f"only_{name}": True})
        more = report, chainer_tb.ModelGraph(), chainer_tb.ProfileReport()
        train(folder / name, 12, *more, validate=True, seed=seed)
    return folder


@pytest.fixture(scope="module")
def board(sweep, loader):
    with serve(sweep, loader) as board:
        eventually(lambda: [len(board.scalars(f"{run}/tb")["epoch"]) for run in "abc"], [6, 12, 12])
        yield board


@pytest.mark.parametrize(
    ("tag", "file_format"), [("image", "PNG"), ("figure", "PNG"), ("video", "GIF")]
)
def test_pictures_are_served(board, tag, file_format):
    found = board.get("plugin/images/images", run=RUN, tag=tag)
    assert [item["step"] for item in found] == STEPS
    data = board.raw("plugin/images/individualImage", blob_key=found[0]["query"].split("=")[1])
    assert PIL.Image.open(io.BytesIO(data)).format == file_format


def test_audio_text_and_pr_curves_are_served(board):
    audio = board.get("plugin/audio/audio", run=RUN, tag="audio")
    assert [item["step"] for item in audio] == STEPS
    query = dict(urllib.parse.parse_qsl(audio[0]["query"]))
    assert board.raw("plugin/audio/individualAudio", **query)[8:12] == b"WAVE"
    texts = board.get("plugin/text/text", run=RUN, tag="text")
    assert [item["step"] for item in texts] == STEPS and "__init__" in texts[0]["text"]
    curves = board.get("plugin/pr_curves/pr_curves", run=RUN, tag="curve")[RUN]
    assert [(item["step"], item["recall"][0]) for item in curves] == [(s, 1) for s in STEPS]


@pytest.mark.parametrize(("name", "count"), [("normal", 5000), ("constant", 2), ("huge", 3)])
def test_histograms_are_served(board, name, count):
    found = board.get("plugin/histograms/histograms", run=RUN, tag=f"histogram/{name}")
    assert [(step, sum(b[2] for b in buckets)) for _, step, buckets in found] == [
        (s, count) for s in STEPS
    ]
    assert (
        len(board.get("plugin/distributions/distributions", run=RUN, tag=f"histogram/{name}")) == 3
    )


def test_meshes_are_served(board):
    assert set(board.get("plugin/mesh/tags")[RUN]) == {"mesh", "cloud"}
    assert [item["step"] for item in board.get("plugin/mesh/meshes", run=RUN, tag="cloud")][
        ::2
    ] == STEPS
    faces = board.raw("plugin/mesh/data", run=RUN, tag="mesh", content_type="FACE", step=6)
    assert faces == FACES.astype(np.int32).tobytes()


def test_embeddings_and_the_graph_are_served(board):
    names = [
        item["tensorName"] for item in board.get("plugin/projector/info", run=RUN)["embeddings"]
    ]
    assert names == [f"points:{step:05d}" for step in STEPS]
    assert len(board.raw("plugin/projector/tensor", run=RUN, name=names[0])) == 200 * 4 * 4
    assert board.raw("plugin/projector/metadata", run=RUN, name=names[0]).count(b"\n") == 200
    assert b'name: "main/predictor/l1/W"' in board.raw("plugin/graphs/graph", run=RUN)


@pytest.fixture(scope="module")
def launched(sweep):
    with chainer_tb.launch(sweep, port=0) as server:
        eventually(lambda: len(Board(server.url).hparams()), 3)
        yield server


@pytest.fixture(scope="module")
def browse(launched):
    with browser_for(launched.url) as open_page:
        yield open_page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dashboard", "tag", "selector", "text"),
    [
        ("timeseries", None, "scalar-card line-chart", None),
        ("scalars", "main", "tf-scalar-card path.line", None),
        ("custom_scalars", None, "tf-custom-scalar-multi-line-chart-card path.line", None),
        ("custom_scalars", None, "tf-custom-scalar-margin-chart-card path.area", None),
        ("images", "video|labels", "tf-image-loader img", None),
        ("audio", None, "tf-audio-loader audio[src]", None),
        ("text", "text", "tf-text-loader pre > code", TEXT),
        ("text", "links", "tf-text-loader td:text-is('main/predictor/l1')", None),
        ("histograms", None, "vz-histogram-timeseries path.outline", None),
        ("distributions", None, "vz-distribution-chart path.area", None),
        ("pr_curves", None, "tf-pr-curve-card path.line", None),
        ("mesh", None, "tf-mesh-loader canvas", None),
        ("graphs", None, "g.node[data-name='main']", None),
        (
            "hparams",
            None,
            "tf-hparams-table-view vaadin-grid-cell-content:has-text('only_c')",
            "only_c",
        ),
        ("projector", None, "span.numDataPoints:text-is('200')", "200"),
    ],
)
def test_each_dashboard_draws_in_a_browser(browse, dashboard, tag, selector, text):
    page = browse(f"#{dashboard}")
    if tag:
        page.locator("tf-tag-filterer input:visible").fill(tag)
    scope = (
        page.frame_locator("iframe").frame_locator("iframe") if dashboard == "projector" else page
    )
    element = scope.locator(selector).last
    with pictured(page, dashboard):
        element.wait_for(state="attached")
    assert element.count() == 1 and text in (None, element.text_content().strip())
    page.close()


def test_the_first_page_shows_losses_and_accuracies_unsmoothed(browse):
    page = browse("")
    pins = ["validation/main/accuracy", "main/loss", "validation/main/loss", "main/accuracy"]
    with pictured(page, "first_page"):
        shows_pins(page, pins)
    with page.expect_response("**/timeseries/tags"):
        page.locator("app-header-reload button").click()
    page.wait_for_timeout(500)
    shows_pins(page, pins)
    assert page.locator(".scalars-smoothing input[type=number]").input_value() == "0"
    page.close()


@pytest.mark.slow
def test_the_projector_opens_on_the_latest_embedding(browse):
    page = browse("#projector")
    panel = page.frame_locator("iframe").frame_locator("iframe").locator("vz-projector-data-panel")
    eventually(lambda: panel.evaluate("panel => panel.selectedTensor"), "points:00006")
    page.close()


@pytest.mark.slow
def test_a_function_with_a_constant_keeps_its_edges_in_the_graph(out):
    with chainer_tb.SummaryWriter(out) as writer:
        writer.add_graph([F.exp(F.tanh(chainer.Variable(np.ones(2), name="x")) * 2 + 1)])
    with chainer_tb.launch(out, port=0) as server, browser_for(server.url) as open_page:
        edges = open_page("#graphs").locator("g.edge")
        edges.first.wait_for(state="attached")
        drawn = {"--".join(edge.get_attribute("data-edge").split("--")[:2]) for edge in edges.all()}
    assert drawn >= {"Tanh--MulConstant", "MulConstant--AddConstant", "AddConstant--Exp"}


@pytest.mark.slow
def test_the_graph_is_coloured_by_time(browse):
    page = browse("#graphs")
    box = page.locator("g.node[data-name='main'] > .nodeshape .nodecolortarget").first

    def colour():
        return box.evaluate("box => box.style.fill")

    plain = colour()
    for row, choice in (("runs", "b"), ("tags", "profile/functions")):
        menu = page.locator(f"tf-graph-controls .{row}-row paper-dropdown-menu")
        menu.click()
        menu.locator("paper-item", has_text=choice).click()
    page.locator("tf-graph-controls paper-radio-button:has-text('Compute time')").click()

    def is_red():
        red, green, blue = map(int, re.findall(r"\d+", colour()) or [0, 0, 0])
        return colour() != plain and red > green + 50 and red > blue + 50

    with pictured(page, "coloured_graph"):
        assert eventually(is_red)
    page.close()

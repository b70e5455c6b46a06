import gc
import inspect
import json
import threading

from chainer_tb import SummaryWriter, Writer

import chainer
import chainer.functions as F
import matplotlib.pyplot as plt
import numpy as np
import pytest
import tensorboardX
from tensorboard.util.tensor_util import make_ndarray

from tests._chainer.test_model_views import graph, histogram_tags
from tests._record.values.test_embedding import listed, rows
from tests.support.board import eventually, serve
from tests.support.events import charts, pixels, read_events, scalars, steps, values
from tests.support.training import Net, caught

X = np.ones((2, 3), np.float32)
CHW = np.random.RandomState(0).randint(0, 256, (3, 8, 9)).astype(np.uint8)
NOT_OFFERED = {"add_onnx_graph", "add_openvino_graph", "add_graph_deprecated"}


@pytest.fixture
def writer(out):
    with SummaryWriter(out / "tb") as writer:
        yield writer


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(p.name, p.default) for p in found if p.kind is p.POSITIONAL_OR_KEYWORD]


def test_the_signatures_are_those_of_the_installed_tensorboardx():
    names = {name for name in dir(tensorboardX.SummaryWriter) if name.startswith("add_")}
    assert len(names) > 15
    for name in (names - NOT_OFFERED) | {"__init__", "flush", "close"}:
        theirs = parameters(getattr(tensorboardX.SummaryWriter, name))
        # In tensorboardX 2.6.2.2, add_audio has no default for global_step.
        optional = "comet_config", *(["global_step"] if name == "add_audio" else [])
        theirs = [(key, None if key in optional else default) for key, default in theirs]
        assert parameters(getattr(SummaryWriter, name))[: len(theirs)] == theirs, name


def test_the_ways_to_open_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for options in (
        {"comment": "_lr1"},
        {"log_dir": "a", "graph": None, "max_queue": 1, "flush_secs": 1},
        {"logdir": tmp_path / "b"},
    ):
        with SummaryWriter(**options) as writer:
            assert (tmp_path / writer.logdir).is_dir()
            writer.add_scalar("x", 1, 1)
    assert [scalars(run) for run in tmp_path.glob("runs/*_lr1")] == [scalars(tmp_path / "a")]
    with SummaryWriter("off", write_to_disk=False) as writer:
        writer.add_scalars("x", {"y": 1})
        writer.add_hparams({"a": 1}, {}, "name")
    assert not (tmp_path / "off").exists()
    with pytest.raises(ValueError, match=r"URL.*local folder"):
        SummaryWriter("s3://bucket/run")


def test_scalars_keep_their_tags_and_take_what_chainer_gives(writer, out):
    writer.add_scalar("acc@1", chainer.Variable(np.array(1, np.float32)), 2.9, walltime=12.5)
    writer.add_scalar(name="acc#1", scalar_value=np.array([[2]]), global_step=np.int64(3))
    for value in (5, 6):
        writer.add_scalar("acc#1", value)
        writer.add_scalar("new", value)
    assert scalars(out / "tb") == {
        "acc@1": [(2, 1)],
        "acc#1": [(3, 2), (4, 5), (5, 6)],
        "new": [(0, 5), (1, 6)],
    }
    assert 12.5 in [event.wall_time for event in read_events(out / "tb")]


def test_add_scalars_and_custom_charts_stay_in_the_run_through_a_restart(out):
    with SummaryWriter(out) as writer:
        writer.add_custom_scalars({"mine": {"lines": ["Multiline", ["a/.*"]]}})
        writer.add_custom_scalars_marginchart(["a/b", "a/c", "d"], title="band")
        writer.add_scalars("a", {"b": 1, "../c": 2}, 1)
    with SummaryWriter(out) as writer:
        writer.add_scalar("a/b", 3, 2)
    assert scalars(out) == {"a/b": [(1, 1), (2, 3)], "a/../c": [(1, 2)]}
    assert charts(out) == {
        "lines": ["a/.*"],
        "band": ("a/b", "a/c", "d"),
        "a": [r"a/\.\./c$", "a/b$"],
    }
    assert not [path for path in out.parent.rglob("*") if path.is_dir() and path != out]


def test_pictures(writer, out):
    writer.add_image("chw", chainer.Variable(CHW / np.float32(255)), 1)
    writer.add_image("hwc", CHW.transpose(1, 2, 0), 1, dataformats="HWC")
    writer.add_image("nchw", CHW[None], 1)
    writer.add_images("list", [CHW], 1, dataformats="CHW")
    writer.add_images("many", np.stack([CHW] * 9), 1)
    writer.add_image_with_boxes("boxes", CHW * 0, np.array([[1, 2, 7, 5]]), 1)
    writer.add_figure("figures", [plt.figure(figsize=(1, 1), dpi=10) for _ in "ab"], 1)
    writer.add_video("video", np.stack([CHW, CHW[::-1]])[None], 1)
    shown = {v.tag: pixels(v) for e in read_events(out / "tb") for v in e.summary.value}
    for tag in ("chw", "hwc", "nchw", "list"):
        assert np.array_equal(shown[tag], CHW.transpose(1, 2, 0))
    assert [shown[tag].shape[:2] for tag in ("many", "figures", "video")] == [
        (18, 86),
        (10, 22),
        (8, 9),
    ]
    drawn = np.argwhere(shown["boxes"].any(axis=2))
    assert [*drawn.min(axis=0), *drawn.max(axis=0)] == [2, 1, 5, 7]


def test_the_other_kinds(writer, out):
    writer.add_histogram("auto", chainer.Variable(X), 1)
    writer.add_histogram(name="edges", values=[1, 1, 3, np.nan], global_step=1, bins=[0, 2, 4])
    writer.add_histogram_raw("raw", 0.5, 2, 3, 4, 5, [1, 2], [1, 2], 1)
    writer.add_audio("audio", np.zeros(9), 1, sample_rate=8000)
    writer.add_text("text", "**a**", 1)
    writer.add_embedding(X, [[1, "a"], [2, "b"]], np.zeros((2, 1, 2, 2)), 1, "z", ["n", "name"])
    writer.add_pr_curve("pr", np.array([1, 0]), np.array([0.9, 0.1]), 1, 3, weights=[5, 1])
    writer.add_pr_curve_raw("raw pr", [2, 1], [2, 0], [0, 2], [0, 1], None, None, 1)
    writer.add_mesh("mesh", np.eye(3)[None], np.eye(3)[None] * 128, global_step=1)
    found = {v.tag: v for e in read_events(out / "tb") for v in e.summary.value}
    assert found["auto"].histo.num == 6 and found["edges"].histo.bucket == [2, 1]
    assert (found["raw"].histo.min, found["raw"].histo.sum, found["raw"].histo.num) == (0.5, 4, 3)
    assert found["audio"].audio.sample_rate == 8000 and found["text"].tensor.string_val == [
        b"**a**"
    ]
    assert rows(out / "tb") == [["n", "name"], ["1", "a"], ["2", "b"]]
    assert listed(out / "tb")[0].sprite.image_path
    assert make_ndarray(found["pr"].tensor)[0, 0] == 5
    assert make_ndarray(found["raw pr"].tensor)[4].tolist() == [0.5, 1]
    assert make_ndarray(found["mesh_COLOR"].tensor).max() == 128


def test_a_bad_value_costs_one_warning(writer):
    with caught() as messages:
        for step in (1, 2):
            writer.add_image("picture", "cat.png", step)
            writer.add_scalar("number", X, step)
            writer.add_graph(Net())
    assert len(messages) == 3 and "add_graph(model, x)" in messages[2]


@pytest.mark.parametrize(
    ("add", "scope"),
    [
        (lambda writer, net, loss: writer.add_graph([loss]), "LinearFunction_2"),
        (lambda writer, net, loss: writer.add_graph(last_var=[loss]), "LinearFunction_2"),
        (lambda writer, net, loss: writer.add_graph([loss], net), "Net/l2"),
        (lambda writer, net, loss: writer.add_graph([loss], model=net), "Net/l2"),
        (lambda writer, net, loss: writer.add_graph(model=net, input_to_model=X), "Net/l2"),
    ],
)
def test_the_graph_from_variables_or_from_the_model(out, add, scope):
    for _ in range(2):
        with SummaryWriter(out / "tb") as writer:
            net = Net()
            add(writer, net, F.sum(net(X)))
    sources = graph(out)[f"{scope}/LinearFunction"].input
    assert sources[0].endswith("ReLU") and sources[1:] == [f"{scope}/W", f"{scope}/b"]


def test_all_parameter_histograms(writer, out):
    net = Net()
    writer.add_all_parameter_histograms([net(X)], 1, pattern=".*W")
    writer.add_all_parameter_histograms([net(X)], 1, "l1/b", model=net)
    writer.add_all_parameter_histograms(net, 1, pattern="l2")
    assert histogram_tags(out) == {
        "LinearFunction_1/W",
        "LinearFunction_2/W",
        "l1/b",
        "l2/W",
        "l2/b",
    }


def test_hparams_join_the_run_or_make_a_named_one(out, loader):
    with SummaryWriter(out / "tb") as writer:
        writer.add_scalar("loss", 2, 5)
        writer.add_hparams({"sizes": [1, 2]}, {})
        writer.add_hparams({"lr": np.float32(0.5)}, {"loss": 1})
        writer.add_hparams({"lr": 1}, {"loss": 9}, name="../other")
    expected = {"tb": {"sizes": "[1, 2]", "lr": 0.5}, "tb/.._other": {"lr": 1}}
    with serve(out, loader) as board:
        eventually(lambda: {run: row["hparams"] for run, row in board.hparams().items()}, expected)
        eventually(board.scalars, {"loss": [(5, 2), (6, 1)]})


def test_a_restart_resumes_by_step_or_by_purge_step(out):
    def leg(written, **options):
        with SummaryWriter(out, **options) as writer:
            for step in written:
                writer.add_scalar("x", written[0], step)
        return scalars(out)["x"]

    leg([1, 2, 3, 4])
    assert leg([3]) == [(1, 1), (2, 1), (3, 3)]
    assert leg([9], purge_step=2) == [(1, 1), (9, 9)]


def test_writers_on_one_folder_share_the_run_until_the_last_is_gone(out):
    def work(name):
        own = SummaryWriter(out / name / "..")
        for step in range(50):
            own.add_scalar(name, step, step)

    first = SummaryWriter(out)
    threads = [threading.Thread(target=work, args=[name]) for name in "abc"]
    for method in ("start", "join"):
        for thread in threads:
            getattr(thread, method)()
    first.close()
    first.add_text("after closing", "a")
    del first
    gc.collect()
    assert json.loads((out / "status.chainer_tb.json").read_text())["ended"] == "finished"
    Writer(out).close()
    assert scalars(out) == {name: [(i, i) for i in range(50)] for name in "abc"}
    assert steps(out, "after closing") == [0] and values(out, "a")


def test_a_second_graph_replaces_the_first(writer, out):
    for model in Net(), chainer.links.Linear(3, 2):
        writer.add_graph(model, X)
    writer.close()
    (only,) = [event.graph_def for event in read_events(out / "tb") if event.graph_def]
    assert b"ReLU" not in only


def test_default_writers_that_are_made_in_one_second_keep_their_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("time.strftime", lambda *_: "Jan01_00-00-00")
    folders = []
    for value in range(3):
        with SummaryWriter() as writer:
            writer.add_scalar("x", value, 1)
        folders.append(tmp_path / writer.logdir)
    assert [scalars(each) for each in folders] == [{"x": [(1, value)]} for value in range(3)]
    assert folders[2].name == f"{folders[0].name}-3"


class Stateful(chainer.Chain):
    """It has recurrent state, lazy parameters, running statistics, dropout and a growing list."""

    def __init__(self):
        super().__init__()
        self.outputs = []
        with self.init_scope():
            self.lstm = chainer.links.LSTM(3, 4)
            self.lazy = chainer.links.Linear(None, 2)
            self.norm = chainer.links.BatchNormalization(2)

    def __call__(self, x):
        self.outputs.append(F.dropout(self.norm(self.lazy(self.lstm(x)))))
        return sum(self.outputs)


@pytest.mark.parametrize("graph_at", [0, 1])
def test_add_graph_leaves_the_model_as_it_was(writer, out, graph_at):
    def weights_after_training(has_graph):
        np.random.seed(0)
        model, x = Stateful(), np.random.rand(5, 3).astype(np.float32)
        optimizer = chainer.optimizers.SGD().setup(model)
        for step in range(3):
            if has_graph and step == graph_at:
                writer.add_graph(model, x)
            optimizer.update(lambda: F.sum(model(x) ** 3))
        return [each.array.tolist() for _, each in sorted(model.namedparams())]

    assert weights_after_training(True) == weights_after_training(False)
    assert "Stateful/lazy/W" in graph(out)


def test_automatic_steps_go_back_with_the_loop(out):
    for first, last in (1, 9), (5, 6):
        with SummaryWriter(out) as writer:
            for step in range(first, last + 1):
                writer.add_scalar("loss", 1, step)
                writer.add_scalar("automatic", step)
    assert scalars(out)["automatic"] == [(step - 1, step) for step in range(1, 7)]

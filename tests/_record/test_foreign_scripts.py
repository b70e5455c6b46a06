"""A script for tensorboardX or tb_chainer changes only its import."""

import io
import json

import chainer_tb
from chainer_tb import GlobalSummaryWriter, NodeName, SummaryWriter, name_scope, within_name_scope
from chainer_tb.embedding import add_embedding
from chainer_tb.utils import make_grid

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import PIL.Image
import pytest
import tensorboardX
from chainer.computational_graph import build_computational_graph
from tensorboard.util.tensor_util import make_ndarray

from tests._chainer.test_model_views import graph, histogram_tags
from tests._record.values.test_embedding import rows
from tests.support.events import pixels, read_events, scalars, steps, values
from tests.support.training import caught, in_child

X = np.random.RandomState(0).rand(2, 1, 6, 6).astype(np.float32)


@pytest.fixture
def writer(out):
    with SummaryWriter(out / "tb", purge_step=-1, unknown_option=1) as writer:
        yield writer


class ScopedNet(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.conv, self.out = L.Convolution2D(1, 4, 3), L.Linear(None, 2)

    @within_name_scope("net")
    def __call__(self, x):
        with name_scope("conv", self.conv.params()):
            h = F.sigmoid(self.conv(x) * 2)
        with name_scope("out", self.out.params(), retain_data=False):
            return F.sum(self.out(h))


def test_name_scopes_name_the_graph_the_parameters_and_the_pictures(writer, out):
    net = ScopedNet()
    loss = F.relu(net(X))
    writer.add_graph([loss])
    writer.add_all_parameter_histograms([loss], 1, ".*conv")
    writer.add_all_variable_images([loss], global_step=1, pattern="net/")
    writer.add_all_variable_images([loss], False, 1, ".*out/W")
    assert graph(out)["net/conv/Convolution2DFunction"].input[1:] == ["net/conv/W", "net/conv/b"]
    assert graph(out)["ReLU"].input == ["net/out/Sum"]
    assert histogram_tags(out) == {"net/conv/W", "net/conv/b"}
    found = (v for event in read_events(out / "tb") for v in event.summary.value)
    shapes = {value.tag: pixels(value).shape[:2] for value in found if value.HasField("image")}
    names = "Convolution2DFunction", "MulConstant", "Sigmoid"
    expected = {f"net/conv/{name}/{n}": (8, 26) for name in names for n in (0, 1)}
    shapes.pop("net/out/Reshape", None)  # Chainer itself keeps it, for the backward pass.
    assert shapes == {**expected, "net/out/W": (2, 64)}
    nodes = build_computational_graph([loss]).nodes
    unique = set(map(NodeName(nodes).name, nodes))
    assert len(unique) == len(nodes) and {"net/out/Parameter_W", "net/conv/Sigmoid"} <= unique


def test_a_scope_changes_no_number_and_leaves_no_hook_after_an_exception():
    net = ScopedNet()
    with pytest.raises(KeyError), name_scope("outer"):
        loss = net(X)
        raise KeyError
    assert not chainer.get_function_hooks()
    assert loss.array == F.sum(net.out(F.sigmoid(net.conv(X) * 2))).array


def test_make_grid():
    batch = np.arange(1, 4, dtype=np.float32).reshape(3, 1, 1, 1) * np.ones((1, 2), np.float32)
    sheet = make_grid(chainer.Variable(batch), nrow=2, padding=1, pad_value=9)
    assert sheet.shape == (3, 5, 7) and (sheet[:, ::2] == 9).all()
    assert sheet[2, 1::2].tolist() == [[9, 1, 1, 9, 2, 2, 9], [9, 3, 3, 9, 9, 9, 9]]
    flat = {"padding": 0, "normalize": True}
    assert make_grid(list(batch), **flat)[0, 0, ::2].tolist() == [0, 0.5, 1]
    assert make_grid(batch, range=(0, 2), **flat)[0, 0, ::2].tolist() == [0.5, 1, 1]
    assert make_grid(batch + np.float32([0, 5]), scale_each=True, **flat).sum() == 9
    assert make_grid(np.ones((4, 5))).shape == (3, 4, 5)


def test_add_embedding_as_a_function(out):
    add_embedding(np.eye(2), out, ["a", "b"], X)
    assert rows(out) == [["a"], ["b"]]


@pytest.mark.parametrize("shape", [(1, 3, 5, 8, 9), (1, 5, 3, 8, 9), (1, 1, 5, 8, 9)])
def test_a_video_in_either_order(writer, out, shape):
    writer.add_video("video", np.random.RandomState(0).rand(*shape), 1)
    ((_, value),) = values(out / "tb", "video")
    assert PIL.Image.open(io.BytesIO(value.image.encoded_image_string)).n_frames == 5


def test_three_rgba_frames_and_a_flat_list_of_boxes(writer, out):
    writer.add_video("video", np.random.RandomState(0).rand(1, 3, 4, 8, 9), 1)
    writer.add_image_with_boxes("boxes", np.zeros((3, 9, 9), np.uint8), [0, 0, 2, 2, 5, 5, 7, 7], 1)
    ((_, video),), ((_, boxes),) = (values(out / "tb", tag) for tag in ("video", "boxes"))
    assert PIL.Image.open(io.BytesIO(video.image.encoded_image_string)).n_frames == 3
    assert pixels(boxes)[0, 0].any() and pixels(boxes)[7, 7].any()


def test_odd_values_and_steps(writer, out):
    for step in [1], np.array([2]), "3", np.float32(4.5), chainer.Variable(np.array([[5]])):
        writer.add_scalar("x", [[np.float32(0.5)]], step)
    with caught() as messages:
        for step in -1, -2, float("nan"), 2**70:
            writer.add_scalar("before", 1, step)
        writer.add_hparams({"large": [0] * 200_000}, {"score": 1})
    assert len(messages) == 2 and "global_step is -1" in messages[0] and "limit" in messages[1]
    assert scalars(out / "tb") == {"x": [(step, 0.5) for step in range(1, 6)], "score": [(0, 1)]}


def test_boxes_with_scores_soft_labels_and_bins(writer, out):
    black = np.zeros((3, 8, 9), np.uint8)
    writer.add_image_with_boxes("boxes", black, np.array([[1, 2, 7, 5, 0.9]] * 4), 1, labels=["a"])
    writer.add_image_with_boxes("none", black, np.zeros((0, 5)), 1)
    labels, scores = np.array([0.75, 0.25]), np.array([0.9, 0.1])
    writer.add_pr_curve("pr", labels, scores, 1, 3)
    for tag, bins in ("count", np.int64(2)), ("edges", chainer.Variable(np.array([0.0, 5, 10]))):
        writer.add_histogram(tag, np.array([1, 1, 1, 10]), 1, bins)
    found = {v.tag: v for event in read_events(out / "tb") for v in event.summary.value}
    drawn = np.argwhere(pixels(found["boxes"]).any(axis=2))
    assert [*drawn.min(axis=0), *drawn.max(axis=0)] == [2, 1, 5, 7] and "none" in found
    assert make_ndarray(found["pr"].tensor)[:2, :2].tolist() == [[1, 0.75], [1, 0.25]]
    for histogram in found["count"].histo, found["edges"].histo:
        assert (histogram.bucket, histogram.min, histogram.sum) == ([3, 1], 1, 13)


def test_use_metadata(writer, out):
    with writer.use_metadata(global_step=7, walltime=12.5) as same:
        same.add_scalar("a", 1)
        same.add_scalar("b", 1, 3)
    writer.add_scalar("a", 2)
    assert scalars(out / "tb") == {"a": [(7, 1), (8, 2)], "b": [(3, 1)]}
    assert [event.wall_time for event in read_events(out / "tb")].count(12.5) == 2


def test_the_export_to_json_is_that_of_tensorboardx(out):
    exports = []
    for name, kind in ("ours", SummaryWriter), ("theirs", tensorboardX.SummaryWriter):
        with kind(str(out / name)) as writer:
            writer.add_scalar("alone", 1, 1)
            for step in 1, 2:
                writer.add_scalars("a", {"b": step / 2, "c": np.float32(3)}, step, 10.0)
                writer.export_scalars_to_json(str(out / "all.json"))
        exports.append(json.loads((out / "all.json").read_text().replace(f"/{name}/", "/")))
    assert exports[0] == exports[1] and len(exports[0]) == 2


def test_the_global_writer_counts_steps_and_gives_a_child_its_own_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(GlobalSummaryWriter, "_shared", None)
    for value in 5, 6:
        GlobalSummaryWriter.getSummaryWriter().add_scalar("x", value)
    writer = GlobalSummaryWriter.getSummaryWriter()
    writer.add_image("picture", X[0]), writer.add_text("text", "a")
    in_child(lambda: writer.add_scalar("x", 7))
    writer.close()
    (run,) = tmp_path.glob("runs/*")
    assert scalars(run) == {"x": [(0, 5), (1, 6)]} and steps(run, "picture") == steps(run, "text")
    assert [scalars(child) for child in run.glob("process-*")] == [{"x": [(0, 7)]}]


@pytest.mark.parametrize("has_written", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_forked_child_that_makes_its_own_writer(out, has_written):
    with SummaryWriter(out) as parent:
        if has_written:
            parent.add_scalar("parent", 1, 1)
        in_child(lambda: SummaryWriter(out).add_scalar("child", 1, 1))
        parent.add_scalar("parent", 1, 2)
    runs = chainer_tb.read(out).groupby("tag")["run"].agg(set)
    assert (runs["child"] != runs["parent"]) == has_written
    assert steps(out, "parent") == [1, 2][not has_written :]

"""What is charted of parameters is true, and reading them stops nothing."""

import math
import warnings

import chainer_tb
from chainer_tb import Histogram, ModelGraph, ParameterHistograms, TensorboardReport, Writer

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer.backends import intel64
from chainer.training import extensions

from tests._chainer.test_model_views import graph, run_custom, run_gan
from tests.support.events import scalars, steps, values
from tests.support.training import CHAINER, Net, at, caught, dataset, needs, train

X = np.float16([[0.5, 0.25]])
dynamic = needs(CHAINER >= 6, "dynamic loss scaling")


def half_linear():
    link = L.Linear(2, 1, initialW=chainer.initializers.One(np.float16), nobias=True)
    assert link.W.dtype == np.float16
    return link


def last(out, tag):
    return scalars(out / "tb")[tag][-1][1]


@pytest.mark.parametrize("scaling", ["none", "static", pytest.param("dynamic", marks=dynamic)])
@pytest.mark.parametrize("has_copy", [False, True])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_gradients_are_charted_unscaled(out, scaling, has_copy, is_frozen):
    def update(main):
        main.use_fp32_update(has_copy)
        link.W.update_rule.use_fp32_update(has_copy)
        link.W.update_rule.enabled = not is_frozen
        if scaling != "none":
            main.set_loss_scale(128) if scaling == "static" else main.loss_scaling()
        for _ in range(5):
            main.update(lambda: F.sum(link(X)))

    link = half_linear()
    run_custom(out, {"main": link}, update, ParameterHistograms())
    with Writer(out / "tb") as writer:
        writer.write({"own": link}, 1)
    for name in ("main", "own"):
        histogram = values(out / "tb", f"{name}/W/grad")[0][1].histo
        assert (histogram.min, histogram.max) == (0.25, 0.5)
        for tag in (f"{name}/W/grad/norm", f"{name}/global/grad/norm"):
            assert last(out, tag) == pytest.approx(math.hypot(0.5, 0.25))


@dynamic
def test_an_update_that_dynamic_scaling_skips_is_unscaled_and_no_alarm(out):
    def update(main):
        main.loss_scaling()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for _ in range(9):  # The scale doubles to 256, where the second link overflows.
                main.update(lambda: F.sum(links[0](X)) + F.sum(links[1](X * np.float16(600))))

    links = chainer.ChainList(half_linear(), half_linear())
    run_custom(out, {"main": links}, update, ParameterHistograms())
    with Writer(out / "tb") as writer:
        writer.write({"own": links}, 1)
    for name in ("main", "own"):
        assert last(out, f"{name}/0/W/grad/norm") == pytest.approx(math.hypot(0.5, 0.25))
        assert last(out, f"{name}/1/W/grad/norm") == math.inf


@pytest.mark.parametrize("poison", [math.nan, math.inf])
def test_the_norm_of_a_broken_array_is_broken(out, poison):
    net = Net()
    with caught() as messages:
        more = ParameterHistograms(), at(4, lambda: net.l1.W.grad.fill(poison), priority=200)
        train(out, 4, TensorboardReport(), *more, net=net)
    for tag in ("main/predictor/l1/W/grad/norm", "main/global/grad/norm"):
        assert str(last(out, tag)) == str(poison)
    assert len(messages) == 1 and math.isfinite(last(out, "main/global/data/norm"))


def test_a_histogram_stops_when_no_finite_value_is_left(out):
    net = Net()
    with caught():
        more = ParameterHistograms(), at(6, lambda: net.l1.W.array.fill(math.nan))
        train(out, 12, TensorboardReport(), *more, net=net)
    tag = "main/predictor/l1/W/data"
    assert (steps(out / "tb", tag), steps(out / "tb", f"{tag}/non_finite")) == ([4], [8, 12])
    with Writer(out / "own") as writer:
        writer.write({"counts": Histogram(counts=[0], edges=[0, 1]), "other": 1}, 1)
    assert (steps(out / "own", "counts"), steps(out / "own", "other")) == ([], [1])


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_a_norm_survives_squares_that_leave_float32(out, size):
    with Writer(out / "tb") as writer:
        writer.write({"link": L.Linear(4, 1, initialW=size)}, 1)
    assert last(out, "link/W/data/norm") == pytest.approx(2 * size, rel=1e-5, abs=0)


def test_each_optimizer_has_global_norms_that_ignore_include(out):
    run_gan(out / "all", ParameterHistograms())
    run_gan(out / "some", ParameterHistograms(include="*/b"))
    for name in ("gen", "dis"):
        for part in ("data", "grad"):
            norms = [last(out / "all", f"{name}/{each}/{part}/norm") for each in "Wb"]
            assert last(out / "all", f"{name}/global/{part}/norm") == pytest.approx(
                math.hypot(*norms)
            )
        assert last(out / "some", f"{name}/global/data/norm") > last(
            out / "some", f"{name}/b/data/norm"
        )


def test_a_histogram_that_is_held_back_is_not_computed(out, monkeypatch):
    monkeypatch.setattr("chainer_tb._record.values.binning.count", pytest.fail)
    train(out, 8, TensorboardReport(triggers={Histogram: (9, "epoch")}), ParameterHistograms())
    assert steps(out / "tb", "main/predictor/l1/W/data/norm") == [4, 8]


@needs(CHAINER >= 7, "channel-last layout")
def test_channel_last_weights_and_values(out):
    def update(main):
        chainer_tb.report({"picture": chainer_tb.Image(last_x), "h": Histogram(last_x)})
        F.relu(last_x)

    with chainer.using_config("compute_mode", "cudnn_fast"):
        link = L.Convolution2D(3, 4, 2)
    x = chainer.Variable(np.random.RandomState(0).rand(1, 3, 5, 6).astype(np.float32))
    last_x = x.as_layout(chainer.memory_layouts.CUDNN_CHANNEL_LAST_X)
    diagnosis = chainer_tb.ProfileReport(), chainer_tb.NonFiniteReport()
    run_custom(out, {"main": link}, update, ParameterHistograms(), ModelGraph(), *diagnosis)
    assert link.W.layout is not None and "update/ReLU" in graph(out)
    assert last(out, "main/W/data/norm") == pytest.approx(np.linalg.norm(link.W.raw_array))
    image = values(out / "tb", "picture")[0][1].image
    assert (image.height, image.width) == (5, 6)


def test_a_parameter_that_cannot_be_read_costs_one_warning(out):
    class Unreadable(chainer.Parameter):
        grad_var = property(lambda self: 1 / 0, lambda self, value: None)

    link = L.Linear(2, 2)
    link.b.__class__ = Unreadable
    with caught() as messages:
        train(out, 8, TensorboardReport(), ParameterHistograms(link))
    assert len(messages) == 1 and "Linear/b" in messages[0]
    assert steps(out / "tb", "Linear/W/data") == [4, 8]


@pytest.mark.skipif(not intel64.is_ideep_available(), reason="needs iDeep, which is for Python 3.7")
def test_ideep(out):
    net = Net(lambda net, x, y: chainer_tb.report({"y": Histogram(y)}))
    net.to_intel64()
    with chainer.using_config("use_ideep", "auto"):
        train(out, 4, TensorboardReport(), ParameterHistograms(), ModelGraph(), net=net)
    assert isinstance(net.l1.W.array, intel64.mdarray)
    assert graph(out)["main/predictor/ReLU"].input == ["main/predictor/l1/LinearFunction"]
    assert last(out, "main/predictor/l1/W/grad/norm") == pytest.approx(
        np.linalg.norm(np.array(net.l1.W.grad)), 1e-5
    )
    assert values(out / "tb", "y")[0][1].histo.num == 4


def test_the_graph_shows_one_replica_of_a_parallel_updater(out):
    optimizer = chainer.optimizers.SGD().setup(L.Classifier(Net()))
    batches = chainer.iterators.SerialIterator(dataset(), 4)
    models = {"main": optimizer.target, "second": L.Classifier(Net())}
    updater = chainer.training.updaters.ParallelUpdater(
        batches, optimizer, models=models, devices={"main": -1, "second": -1}
    )
    more = [extensions.LogReport(), TensorboardReport(), ModelGraph()]
    chainer.training.Trainer(updater, (1, "iteration"), str(out), more).run()
    assert [name for name in graph(out) if "ReLU" in name] == ["main/predictor/ReLU"]

"""These need a Chainer that was built with CHAINER_BUILD_CHAINERX=1."""

import sys

import chainer_tb

import chainer
import chainer.links as L
import numpy as np
import pytest
from chainer.training import extensions

from tests.support.events import scalars, steps
from tests.support.reported import written
from tests.support.training import Net, caught, dataset, needs

chainerx = sys.modules.get("chainerx")
pytestmark = needs(chainerx is not None and chainerx.is_available(), "ChainerX")


def train(out, device, data):
    def report(net, x, y):
        chainer_tb.report({"y": chainer_tb.Histogram(y), "first": y[0, 0]}, net)

    np.random.seed(0)
    model = L.Classifier(Net(report)).to_device(device)
    optimizer = chainer.optimizers.SGD().setup(model)
    batches = chainer.iterators.SerialIterator(data, 2)
    updater = chainer.training.StandardUpdater(batches, optimizer, device=device)
    kinds = "TensorboardReport ParameterHistograms ModelGraph ProfileReport NonFiniteReport"
    ours = [getattr(chainer_tb, kind)() for kind in kinds.split()]
    ours += [chainer_tb.ObservationStatistics("main/loss"), extensions.LogReport()]
    with caught() as messages:
        chainer.training.Trainer(updater, (3, "epoch"), str(out), ours).run()
    return scalars(out / "tb"), messages


def test_the_curves_are_numpys_and_what_cannot_work_says_so_once(tmp_path):
    expected, _ = train(tmp_path / "numpy", "@numpy", dataset())
    curves, messages = train(tmp_path / "chainerx", "native:0", dataset())
    assert {*curves} == {*expected}
    for tag in (tag for tag in expected if tag.startswith("main/")):
        assert np.array(curves[tag]) == pytest.approx(np.array(expected[tag]), abs=1e-4), tag
    assert [each.split()[0] for each in messages] == ["ModelGraph", "ProfileReport"]
    assert all("ChainerX's operations cannot be traced" in each for each in messages)


def test_a_nan_is_noticed_and_its_cause_is_not_guessed(out):
    data = dataset()
    data[5] = np.float32([0, np.nan, 0]), np.int32(0)
    (message,) = [each for each in train(out, "native:0", data)[1] if "under Text" in each]
    assert "is not known" in message and "index 5 of the dataset" in message


@pytest.mark.parametrize("kind", [chainer_tb.Image, chainer_tb.Histogram, chainer_tb.Audio])
def test_a_value(kind):
    data = np.random.RandomState(0).rand(2, 50).astype(np.float32)
    assert written(kind(chainerx.array(data).require_grad())) == written(kind(data))


def test_the_methods_that_walk_back_from_a_loss(out):
    model = L.Classifier(Net()).to_device("native:0")
    batch = chainer.dataset.concat_examples(dataset(), "native:0")
    loss = model(*batch)
    with caught() as messages, chainer_tb.SummaryWriter(out) as writer:
        for step in 1, 2:
            writer.add_scalar("loss", loss, step)
            writer.add_all_parameter_histograms([loss], step)
            writer.add_all_parameter_histograms([loss], step, model=model)
            writer.add_all_variable_images([loss], global_step=step)
            writer.add_graph([loss])
            writer.add_graph(model, batch)
    assert len(messages) == 3 and all("ChainerX" in each for each in messages)
    assert steps(out, "loss") == steps(out, "predictor/l1/W") == [1, 2]

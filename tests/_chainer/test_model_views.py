"""ParameterHistograms and ModelGraph."""

import collections

from chainer_tb import ModelGraph, ParameterHistograms, TensorboardReport

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer.training import extensions
from tensorboard.compat.proto.graph_pb2 import GraphDef

from tests.support.events import read_events, scalars, steps, values
from tests.support.training import CHAINER, Net, at, caught, dataset, make_trainer, throw, train

X = np.ones((2, 3), np.float32)


def run_custom(out, links, update, *more):
    class Updater(chainer.training.StandardUpdater):
        def update_core(self):
            self.get_iterator("main").next()
            update(**self.get_all_optimizers())

    optimizers = {name: chainer.optimizers.SGD().setup(link) for name, link in links.items()}
    updater = Updater(chainer.iterators.SerialIterator(dataset(), 8), optimizers)
    all_of_them = [extensions.LogReport(), TensorboardReport(), *more]
    chainer.training.Trainer(updater, (1, "iteration"), str(out), all_of_them).run()


def run_gan(out, *more):
    def update(gen, dis):
        fake = gen.target(X)
        gen.update(lambda: F.sum(dis.target(fake)))
        dis.update(lambda: F.sum(dis.target(fake.array)))

    run_custom(out, {"gen": L.Linear(3, 4), "dis": L.Linear(4, 1)}, update, *more)


def histogram_tags(out):
    return {v.tag for e in read_events(out / "tb") for v in e.summary.value if v.HasField("histo")}


def graph(out):
    (data,) = [event.graph_def for event in read_events(out / "tb") if event.graph_def]
    nodes = GraphDef.FromString(data).node
    by_name = {node.name: node for node in nodes}
    assert len(by_name) == len(nodes)
    assert all(source.split(":")[0] in by_name for node in nodes for source in node.input)
    return by_name


@pytest.mark.parametrize("extension", [ParameterHistograms, ModelGraph])
def test_without_a_tensorboard_report_it_fails_before_training(out, extension):
    trainer = make_trainer(out, 1, extension())
    with pytest.raises(ValueError, match=f"{extension.__name__} needs a TensorboardReport"):
        trainer.run()
    assert trainer.updater.iteration == 0


def test_weights_gradients_and_norms_each_epoch_even_when_added_later(out):
    train(out, 5, snapshot=5)
    trainer = train(out, 12, ParameterHistograms(), TensorboardReport(), resume=5)
    weight = trainer.updater.get_optimizer("main").target.predictor.l1.W
    for name, array in (("data", weight.array), ("grad", weight.grad)):
        tag = f"main/predictor/l1/W/{name}"
        assert steps(out / "tb", tag) == [8, 12]
        histogram = values(out / "tb", tag)[-1][1].histo
        assert (histogram.num, histogram.min, histogram.max) == (15, array.min(), array.max())
        assert scalars(out / "tb")[f"{tag}/norm"][-1][1] == pytest.approx(
            np.linalg.norm(array), 1e-5
        )


def test_every_optimizer_is_covered_and_filtered(out):
    run_gan(out, ParameterHistograms(include="*/W", gradients=False, norms=False))
    assert histogram_tags(out) == {"gen/W/data", "dis/W/data"}
    assert not any("norm" in tag for tag in scalars(out / "tb"))


def test_a_given_link_without_weights_or_gradients_yet(out):
    net, stranger = Net(), chainer.ChainList(L.Linear(2, 2, nobias=True), L.Linear(2, nobias=True))
    train(
        out,
        4,
        TensorboardReport(),
        ParameterHistograms(net.l2),
        ParameterHistograms(stranger),
        net=net,
    )
    own = {f"main/predictor/l2/{name}/{part}" for name in "Wb" for part in ("data", "grad")}
    assert histogram_tags(out) == own | {"ChainList/0/W/data"}


def test_non_finite_values_are_counted_and_named_once(out):
    net = Net()
    poison = at(4, lambda: net.l2.b.array.fill(np.nan), priority=200)
    with caught() as messages:
        train(out, 8, TensorboardReport(), ParameterHistograms(), poison, net=net)
    assert len(messages) == 1 and "in main/predictor/l2/b/data." in messages[0]
    assert scalars(out / "tb")["main/predictor/l2/b/data/non_finite"] == [(4, 2), (8, 2)]
    assert scalars(out / "tb")["main/predictor/l2/b/grad/non_finite"] == [(8, 2)]


def test_the_graph_is_the_forward_pass_nested_by_link(out):
    trainer = make_trainer(out, 2, TensorboardReport())
    batches = chainer.iterators.SerialIterator(dataset(), 8, repeat=False)
    trainer.extend(
        extensions.Evaluator(batches, L.Classifier(Net())),
        trigger=(1, "iteration"),
        priority=999,
        **({"call_before_training": True} if CHAINER >= 7 else {}),
    )
    trainer.extend(ModelGraph(), trigger=(9, "epoch"))
    trainer.run()
    nodes, net = graph(out), "main/predictor"
    assert {name: list(node.input) for name, node in nodes.items() if node.input} == {
        f"{net}/l1/LinearFunction": ["inputs/input", f"{net}/l1/W", f"{net}/l1/b"],
        f"{net}/ReLU": [f"{net}/l1/LinearFunction"],
        f"{net}/l2/LinearFunction": [f"{net}/ReLU", f"{net}/l2/W", f"{net}/l2/b"],
        "main/SoftmaxCrossEntropy": [f"{net}/l2/LinearFunction", "inputs/input_1"],
        "main/Accuracy": [f"{net}/l2/LinearFunction", "inputs/input_1"],
    }
    attributes = nodes[f"{net}/ReLU"].attr
    assert [dim.size for dim in attributes["_output_shapes"].list.shape[0].dim] == [2, 5]
    assert (attributes["dtype"].s, nodes["inputs/input_1"].attr["dtype"].s) == (
        b"float32",
        b"int32",
    )


def test_a_gan_has_one_graph_with_shared_parameters(out):
    run_gan(out, ModelGraph())
    nodes = graph(out)
    for name in ("dis/LinearFunction", "dis/LinearFunction_1"):
        assert nodes[name].input == ["gen/LinearFunction", "dis/W", "dis/b"]


def test_an_rnn_keeps_its_edges_through_unchain_backward_and_its_own_call(out):
    class Cell(chainer.Chain):
        def __init__(self):
            super().__init__()
            with self.init_scope():
                self.linear = L.Linear(3, 6, nobias=True)

        def __call__(self, h):
            return F.tanh(F.split_axis(self.linear(h), 2, axis=1)[1])

    def update(main):
        h = X
        for _ in range(2):
            h = main.target(h)
            h.unchain_backward()

    run_custom(out, {"main": Cell()}, update, ModelGraph())
    nodes = graph(out)
    assert nodes["main/Tanh"].input == ["main/SplitAxis:1"]
    assert nodes["main/linear/LinearFunction_1"].input == ["main/Tanh", "main/linear/W"]


def test_any_dtype_and_ten_thousand_nodes(out):
    def update(main):
        for dtype in ["e", "d", "?", "B", "D"]:
            F.transpose(np.ones((1, 2), dtype))
        h = main.target(X)
        for _ in range(10_000):
            h = F.relu(h)

    run_custom(out, {"main": L.Linear(3)}, update, ModelGraph())
    nodes = graph(out)
    assert collections.Counter(node.op for node in nodes.values())["ReLU"] == 10_000
    assert nodes["update/ReLU_9999"].input == ["update/ReLU_9998"]
    assert nodes["update/Transpose_4"].attr["dtype"].s == b"complex128"


def test_a_resumed_run_has_one_graph(out):
    for options in ({}, {"resume": 1}, {"resume": 2}):
        train(out, 3, TensorboardReport(), ModelGraph(), snapshot=1, **options)
        assert "main/predictor/ReLU" in graph(out)
    train(out, 3, TensorboardReport("main/loss"), ModelGraph(), resume=2)
    assert "main/predictor/ReLU" in graph(out)
    train(out, 3, TensorboardReport(tensorboard_out="new/tb"), ModelGraph(), resume=2)
    assert "main/predictor/ReLU" in graph(out / "new")


def test_the_hook_is_there_for_one_update_and_gone_after_an_error(out):
    counts = []
    hook = lambda *_: counts.append(len(chainer.get_function_hooks()))  # noqa: E731
    train(out, 3, TensorboardReport(), ModelGraph(), hook=hook)
    assert counts == [1, 0, 0]
    with pytest.raises(KeyboardInterrupt):
        train(out, 3, TensorboardReport(), ModelGraph(), hook=lambda *_: throw(KeyboardInterrupt))
    assert not chainer.get_function_hooks()


def test_the_sums_that_a_backward_pass_makes_are_not_in_the_graph(out):
    def update(main):
        h = main.target(X)
        main.update(lambda: F.sum(F.concat([F.relu(h), F.tanh(h)])))

    run_custom(out, {"main": L.Linear(3, 3)}, update, ModelGraph())
    functions = {node.op for node in graph(out).values()} - {"Input", "Parameter"}
    assert functions == {"LinearFunction", "ReLU", "Tanh", "Concat", "Sum"}

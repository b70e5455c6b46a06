"""Histograms, the graph, and `report` on an iteration with nothing due."""

from __future__ import annotations

import functools
from typing import Any

import chainer_tb

import chainer
import numpy as np
import tensorboardX
from tensorboardX.proto.event_pb2 import Event

from measure import Replay, idle_trainer, peak_megabytes, scratch, seconds, show

SIZE = 10_000_000


def run() -> None:
    _histogram()
    _resnet()
    _idle_report()
    small, large = (seconds(functools.partial(_trace, nodes)) for nodes in (1_000, 10_000))
    show("an update of 10,000 functions under ModelGraph", large, "s")
    show("against 1,000", large / small, "x", most=12)


def _trace(nodes: int) -> None:
    def forward() -> None:
        h = np.ones(3, np.float32)
        for _ in range(nodes):
            h = chainer.functions.relu(h)

    with scratch() as out:
        extensions = Replay([]), chainer_tb.TensorboardReport(), chainer_tb.ModelGraph()
        idle_trainer(out, 1, *extensions, work=forward).run()


def _encode(data: Any) -> bytes:
    return chainer_tb.Histogram(data)._encode("h")


def _histogram() -> None:
    draw = np.random.RandomState(0)
    normal = draw.randn(SIZE).astype(np.float32)
    with scratch() as out:
        writer = tensorboardX.SummaryWriter(str(out), comet_config={"disabled": True})
        theirs = seconds(lambda: writer.add_histogram("h", normal, 0))
        writer.close()
    ours = seconds(lambda: _encode(normal), repeat=10)
    least = 15 if np.__version__.startswith("1.") else 5
    show("histogram of 10 million float32", ours * 1e3, "ms")
    show("faster than add_histogram by", theirs / ours, "x", least=least)
    show("against a plain copy", ours / seconds(normal.copy, repeat=10), "x")
    show("its extra memory", peak_megabytes(lambda: _encode(normal)), "MB", most=16)
    cases = {"normal": normal, "narrow": 1 + normal / 1000, "Cauchy": draw.standard_cauchy(SIZE)}
    for name, data in cases.items():
        data = data.astype(np.float32)
        histogram = Event.FromString(_encode(data)).summary.value[0].histo
        below = np.cumsum([0, *histogram.bucket]) / SIZE
        read = np.interp([0.25, 0.5, 0.75], below, [histogram.min, *histogram.bucket_limit])
        true = np.quantile(data.astype(float), [0.25, 0.5, 0.75])
        error = 100 * np.abs(read - true).max() / (true[2] - true[0])
        show(f"worst quartile of {name} data, of the interquartile range", error, "%", most=2)


def _resnet() -> None:
    model = chainer.links.ResNet50Layers(pretrained_model=None)
    arrays = [parameter.array for parameter in model.params()]
    ours = seconds(lambda: [_encode(array) for array in arrays])
    millions = sum(array.size for array in arrays) / 1e6
    show(
        f"histograms of ResNet-50: {len(arrays)} arrays, {millions:.1f} million values",
        ours * 1e3,
        "ms",
    )
    show("against a plain copy", ours / seconds(lambda: [array.copy() for array in arrays]), "x")


def _idle_report() -> None:
    """A call and its share of the check at the end of the iteration, which here has 20 keys."""
    pixels = chainer.Variable(np.zeros((3, 8, 8), np.float32))
    keys = [f"key_{number}" for number in range(20)]

    def cost(report: Any) -> float:
        def train() -> None:
            with scratch() as out:
                extension = chainer_tb.TensorboardReport(triggers={"*": (10**9, "iteration")})
                work = lambda: [report(key, trainer.updater.link) for key in keys]  # noqa: E731
                trainer: Any = idle_trainer(out, 5000, Replay([]), extension, work=work)
                trainer.run()

        return seconds(train) / 5000 / len(keys)

    idle = cost(lambda key, link: None)
    ours = cost(lambda key, link: chainer_tb.report({key: chainer_tb.Image(pixels)}, link)) - idle
    variable = cost(lambda key, link: chainer.report({key: pixels}, link)) - idle
    number = cost(lambda key, link: chainer.report({key: 1.0}, link)) - idle
    show("a throttled report of an Image", ours * 1e6, "us")
    show("against chainer.report of the same Variable", ours / variable, "x", most=3)
    show("against chainer.report of a float", ours / number, "x", most=3)

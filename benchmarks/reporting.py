"""Histograms, the graph, and `report` on an iteration with nothing due."""

from __future__ import annotations

import contextlib
import itertools
from pathlib import Path
from typing import Any, Callable, Iterator

import chainer_tb

import chainer
import numpy as np
import tensorboardX
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from measure import (
    Replay,
    growth,
    idle_trainer,
    in_turns,
    peak_megabytes,
    ratio,
    scratch,
    seconds,
    show,
    timed,
)

SIZE = 10_000_000


def run() -> None:
    _histogram()
    _resnet()
    _idle_report()
    large, times = growth(lambda nodes: timed(_trace, nodes)(), 10_000, rounds=3)
    show("an update of 10,000 functions under ModelGraph", large, "s")
    show("against 1,000", times, "x", most=12)


def _trace(nodes: int) -> None:
    def forward() -> None:
        h = np.ones(3, np.float32)
        for _ in range(nodes):
            h = chainer.functions.relu(h)

    with scratch() as out:
        extensions = Replay([]), chainer_tb.TensorboardReport(), chainer_tb.ModelGraph()
        idle_trainer(out, 1, *extensions, work=forward).run()


@contextlib.contextmanager
def _writing() -> Iterator[tuple[Path, Callable[..., None]]]:
    """A run's folder, and a function that writes the histograms of arrays to it."""
    with scratch() as out, chainer_tb.Writer(out) as writer:
        steps = itertools.count(1)

        def write(*arrays: Any) -> None:
            writer.write(
                {str(n): chainer_tb.Histogram(a) for n, a in enumerate(arrays)}, next(steps)
            )

        yield out, write


def _histogram() -> None:
    draw = np.random.RandomState(0)
    normal = draw.randn(SIZE).astype(np.float32)
    with scratch() as out:
        writer = tensorboardX.SummaryWriter(str(out), comet_config={"disabled": True})
        theirs = seconds(lambda: writer.add_histogram("h", normal, 0))
        writer.close()
    with _writing() as (_, write):
        ours = seconds(lambda: write(normal), repeat=10)
        show("histogram of 10 million float32", ours * 1e3, "ms")
        show("against a plain copy", ours / seconds(normal.copy, repeat=10), "x")
        show("faster than add_histogram by", theirs / ours, "x")
        show("its extra memory", peak_megabytes(lambda: write(normal)), "MB", most=16)
    cases = {
        "normal": normal,
        "narrow": 1 + normal / 1000,
        "Cauchy": draw.standard_cauchy(SIZE),
        "sorted": np.sort(draw.exponential(size=SIZE)),
        "channel-striped": (normal.reshape(-1, 64) + draw.randn(64) * 3).ravel(),
    }
    for name, data in cases.items():
        data = data.astype(np.float32)
        with _writing() as (out, write):
            write(data)
            (histogram,) = EventAccumulator(str(out)).Reload().Histograms("0")
        histogram = histogram.histogram_value
        below = np.cumsum([0, *histogram.bucket]) / SIZE
        read = np.interp([0.25, 0.5, 0.75], below, [histogram.min, *histogram.bucket_limit])
        true = np.quantile(data.astype(float), [0.25, 0.5, 0.75])
        error = 100 * np.abs(read - true).max() / (true[2] - true[0])
        show(f"worst quartile of {name} data, of the IQR", error, "%")


def _resnet() -> None:
    model = chainer.links.ResNet50Layers(pretrained_model=None)
    draw = np.random.RandomState(0)  # As after training: no array is constant.
    arrays = [draw.randn(*each.shape).astype(np.float32) for each in model.params()]
    # Copies of the separate arrays would take half the time whenever the heap has room for them.
    joined = np.concatenate([array.ravel() for array in arrays])
    with _writing() as (_, write):
        ours, copying = in_turns(timed(write, *arrays), timed(joined.copy), rounds=15)
    millions = sum(array.size for array in arrays) / 1e6
    show(
        f"histograms of ResNet-50: {len(arrays)} arrays, {millions:.1f} million values",
        min(ours) * 1e3,
        "ms",
    )
    show("against a plain copy", ratio(ours, copying), "x")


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
    show("against chainer.report of the same Variable", ours / variable, "x")
    show("against chainer.report of a float", ours / number, "x")

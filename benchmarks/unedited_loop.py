"""What `chainer-tb run` adds to each update of an MNIST loop that has no Trainer."""

from __future__ import annotations

import os
import statistics
import time
import types
from pathlib import Path
from typing import Any

from chainer_tb._chainer.loops.loop_watch import LoopWatch  # Only the command makes one.

import chainer
import chainer.links as L
import numpy as np

from measure import in_turns, scratch, show
from mnist import mnist_data, time_arithmetic_into, timed_arithmetic, train_mnist

#: The first updates open the run and trace the graph, and are left out.
_FIRST, _TURN, _BATCH = 100, 20, 100
_WRAPPED = chainer.FunctionNode, chainer.Variable, chainer.Parameter, chainer.GradientMethod


def run() -> None:
    with timed_arithmetic():
        for name, units, rounds in ("a small model", 8, 200), ("the MNIST model", 500, 60):
            whole, added = _measure(units, rounds)
            show(f"an update of {name}", 1000 * whole, "ms")
            show("  added to it", 1000 * added, "ms")
            show("  as a share", 100 * added / whole, "%")


def _measure(units: int, rounds: int) -> tuple[float, float]:
    """The seconds of a plain update, and those added. One loop runs with and without, in turns."""
    np.random.seed(0)
    images, labels = chainer.dataset.concat_examples(mnist_data.bundled()[0][:_BATCH])
    arithmetic = np.zeros(1)
    wholes: list[float] = []
    count = types.SimpleNamespace(iteration=0)
    time_arithmetic_into(arithmetic, types.SimpleNamespace(updater=count))

    def turn(methods: dict[tuple[type, str], Any], updates: int = _TURN) -> float:
        """Matrix products and Adam would add only noise."""
        for (owner, name), method in methods.items():
            setattr(owner, name, method)
        arithmetic[0], start = 0, time.perf_counter()
        for _ in range(updates):
            optimizer.update(model, images, labels)
        wholes.append((time.perf_counter() - start) / updates)
        return float(wholes[-1] - arithmetic[0] / updates)

    with scratch() as out:
        before, watch = _methods(), _watch(out)
        ours = {key: each for key, each in _methods().items() if each is not before[key]}
        plain = {key: before[key] for key in ours}
        model = L.Classifier(train_mnist.MLP(units))
        optimizer = chainer.optimizers.Adam().setup(model)
        turn(ours, _FIRST)
        without, watched = in_turns(lambda: turn(plain), lambda: turn(ours), rounds=rounds)
        if not list(out.glob("tb/*tfevents*")) or watch.is_over:
            raise RuntimeError("The loop was not recorded.")
        watch.give_way()
    return statistics.mean(wholes[1::2]), statistics.mean(watched) - statistics.mean(without)


def _methods() -> dict[tuple[type, str], Any]:
    return {(owner, name): each for owner in _WRAPPED for name, each in vars(owner).items()}


def _watch(out: Path) -> LoopWatch:
    settings: dict[str, Any] = {"is_rank_zero": True, "launch": [os.getpid(), 0]}
    flags = dict.fromkeys(
        ["view", "histograms", "profile", "non_finite", "every", "images", "learning"]
    )
    script = types.SimpleNamespace(settings={**settings, **flags}, note_training=lambda: None)
    return LoopWatch(script, lambda: {"out": str(out)})

"""What `chainer-tb run` adds to each update of an MNIST loop that has no Trainer."""

from __future__ import annotations

import functools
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

#: The first updates are each written at once, and are left out.
_FIRST, _UPDATES, _BATCH = 100, 300, 100


def run() -> None:
    small = in_turns(*(functools.partial(_update, 8, each) for each in (False, True)), rounds=15)
    show("added to an update of a small model", 1000 * _added(*small), "ms")
    with timed_arithmetic():
        plain, watched, whole = in_turns(
            lambda: _update(500, is_watched=False),
            lambda: _update(500, is_watched=True),
            lambda: _update(500, is_watched=False, counts_arithmetic=True),
        )
    share = _added(plain, watched) / statistics.median(whole)
    show("added to the MNIST example's model", 100 * share, "%")


def _added(plain: list[float], watched: list[float]) -> float:
    return statistics.median(after - before for before, after in zip(plain, watched))


def _update(units: int, is_watched: bool, counts_arithmetic: bool = False) -> float:
    """The mean seconds of an update. Matrix products and Adam would add only noise."""
    np.random.seed(0)
    images, labels = chainer.dataset.concat_examples(mnist_data.bundled()[0][:_BATCH])
    times, arithmetic = np.zeros(_UPDATES), np.zeros(_UPDATES)
    count = types.SimpleNamespace(iteration=0)
    time_arithmetic_into(arithmetic, types.SimpleNamespace(updater=count))
    with scratch() as out:
        watch = _watch(out) if is_watched else None
        model = L.Classifier(train_mnist.MLP(units))
        optimizer = chainer.optimizers.Adam().setup(model)
        for count.iteration in range(_UPDATES):
            start = time.perf_counter()
            optimizer.update(model, images, labels)
            times[count.iteration] = time.perf_counter() - start
        if watch is not None:
            if not list(out.glob("tb/*tfevents*")) or watch.is_over:
                raise RuntimeError("The loop was not recorded.")
            watch.give_way()
    return float(np.mean((times if counts_arithmetic else times - arithmetic)[_FIRST:]))


def _watch(out: Path) -> LoopWatch:
    settings: dict[str, Any] = {"is_rank_zero": True, "launch": [os.getpid(), 0]}
    flags = dict.fromkeys(["view", "histograms", "profile", "non_finite", "every", "images"])
    script = types.SimpleNamespace(settings={**settings, **flags}, note_training=lambda: None)
    return LoopWatch(script, lambda: {"out": str(out)})

"""Timing, memory and the table of results that the benchmarks share."""

from __future__ import annotations

import concurrent.futures
import contextlib
import gc
import io
import itertools
import json
import random
import runpy
import statistics
import sys
import tempfile
import threading
import time
import tracemalloc
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

import chainer_tb  # noqa: F401

import chainer
import numpy as np
import tensorboardX

missed: list[str] = []


def seconds(action: Callable[[], object], repeat: int = 3) -> float:
    """The best of a few runs."""
    times = []
    for _ in range(repeat):
        gc.collect()
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def in_turns(*measures: Callable[[], float], rounds: int = 5) -> list[list[float]]:
    """The results of each measure. They take turns, so a slow spell of the machine hits all."""
    results = [[measure() for measure in measures] for _ in range(rounds)]
    return [list(column) for column in zip(*results)]


def timed(action: Callable[..., object], *args: Any) -> Callable[[], float]:
    """A measure for `in_turns`."""
    return lambda: seconds(lambda: action(*args), repeat=1)


def ratio(first: Sequence[float], second: Sequence[float]) -> float:
    """The median ratio of two measures within a round."""
    return statistics.median(a / b for a, b in zip(first, second))


def growth(measure: Callable[[int], float], size: int, rounds: int = 5) -> tuple[float, float]:
    """The measure at `size`, and its ratio to that at a tenth of the size.

    The small size runs ten times a round. Otherwise it would more often miss a slow spell.
    """

    def small() -> float:
        return statistics.mean(measure(size // 10) for _ in range(5))

    before, large, after = in_turns(small, lambda: measure(size), small, rounds=rounds)
    return statistics.median(large), ratio(large, [(a + b) / 2 for a, b in zip(before, after)])


def train_in_turns(trainers: dict[str, Any], turn: int, stop: int) -> dict[str, list[float]]:
    """Runs trainers on threads, `turn` iterations at a time. Returns the time of each turn.

    Their order changes each round, and they all draw the same random numbers.
    """
    order, names = random.Random(0), list(trainers)
    queue = iter(
        [name for _ in range(stop // turn + 1) for name in order.sample(names, len(names))]
    )
    may_go = {name: threading.Semaphore(0) for name in names}
    times: dict[str, list[float]] = {name: [] for name in names}

    def pass_the_turn() -> None:
        for name in itertools.islice(queue, 1):
            may_go[name].release()

    def train(name: str) -> None:
        trainer, started = trainers[name], 0.0
        first = trainer.updater.iteration

        def wait_for_turn(_: object) -> bool:
            nonlocal started
            done = trainer.updater.iteration - first
            if done % turn == 0:
                if done:
                    times[name].append(time.perf_counter() - started)
                    pass_the_turn()
                may_go[name].acquire()
                np.random.seed(done)
                started = time.perf_counter()
            return bool(done == stop)

        trainer.stop_trigger = wait_for_turn
        with chainer.using_config("debug", "debug" in name):
            trainer.run()
        pass_the_turn()

    pass_the_turn()
    with concurrent.futures.ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(train, names))
    return times


def peak_megabytes(action: Callable[[], object]) -> float:
    """The most that Python and NumPy allocate during `action`."""
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def show(name: str, value: float, unit: str, most: float | None = None) -> None:
    """Give `most` only for what the processor does not decide: bytes, memory and growth."""
    verdict = ""
    if most is not None:
        verdict = f"{'meets' if value <= most else 'MISSES'} at most {most:g}"
        if not value <= most:
            missed.append(name)
    print(f"{name:<66}{value:>9.3g} {unit:<4}{verdict}", flush=True)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, and silence."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        yield Path(folder)


def command(*words: object) -> None:
    """Runs chainer-tb in this process, so that Python's start-up is not counted."""
    sys.argv = ["chainer-tb", *map(str, words)]
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            runpy.run_module("chainer_tb")
    except SystemExit as ended:
        if ended.code:
            raise RuntimeError(f"{sys.argv} failed") from None


def make_log(count: int, keys: int) -> list[dict[str, Any]]:
    """Entries with `keys` keys besides `iteration`."""
    draw = random.Random(0).random
    names = [f"main/metric_{number}" for number in range(keys - 2)]
    return [
        {
            **{name: draw() for name in names},
            "epoch": i // 100,
            "iteration": i,
            "elapsed_time": i / 8,
        }
        for i in range(1, count + 1)
    ]


def write_log(path: Path, count: int) -> None:
    path.parent.mkdir()
    path.write_text(json.dumps(make_log(count, keys=9), indent=4))


def add_scalars(folder: Path, log: list[dict[str, Any]]) -> None:
    """Writes a log with tensorboardX."""
    writer = tensorboardX.SummaryWriter(str(folder), comet_config={"disabled": True})
    for entry in log:
        for key, value in entry.items():
            if key != "iteration":
                writer.add_scalar(key, value, entry["iteration"])
    writer.close()


class IdleUpdater(chainer.training.Updater):
    """Trains nothing, so that only the extensions take time."""

    def __init__(self, work: Callable[[], object] = lambda: None) -> None:
        self.iteration = self.epoch = 0
        self.link = chainer.links.Linear(1, 1, initialW=np.ones((1, 1)))
        self._optimizer = chainer.optimizers.SGD().setup(self.link)
        self._work = work

    def get_all_optimizers(self) -> dict[str, Any]:
        return {"main": self._optimizer}

    def update(self) -> None:
        self._work()
        self.iteration += 1

    def finalize(self) -> None:
        pass

    def serialize(self, serializer: Any) -> None:
        self.iteration = serializer("iteration", self.iteration)


class Replay(chainer.training.Extension):
    """Stands in for a LogReport: its log is the start of a ready one, an entry an iteration."""

    name = "LogReport"
    trigger = staticmethod(lambda trainer: True)

    def __init__(self, entries: list[dict[str, Any]], already: int = 0) -> None:
        self._entries = entries
        self.log = entries[:already]

    def __call__(self, trainer: Any) -> None:
        self.log += self._entries[len(self.log) : trainer.updater.iteration]


def idle_trainer(
    out: Path, iterations: int, *extensions: Any, work: Callable[[], object] = lambda: None
) -> Any:
    trainer = chainer.training.Trainer(IdleUpdater(work), (iterations, "iteration"), out=str(out))
    trainer.stop_trigger = lambda trainer: trainer.updater.iteration >= iterations
    for extension in extensions:
        trainer.extend(extension)
    return trainer

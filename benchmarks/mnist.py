"""What our extensions take of the MNIST example's training."""

from __future__ import annotations

import concurrent.futures
import contextlib
import random
import statistics
import sys
import threading
import time
from pathlib import Path
from typing import Any, Iterator

import chainer_tb

import chainer
import numpy as np

from measure import scratch, seconds, show


def run() -> None:
    rounds = [(_share(chainer_tb.TensorboardReport()), _share(_Nothing())) for _ in range(7)]
    ours, nothing = map(statistics.median, zip(*rounds))
    show("share of training in TensorboardReport", ours - nothing, "%", most=0.3)
    views = chainer_tb.ParameterHistograms(), chainer_tb.ModelGraph()
    both = _share(chainer_tb.TensorboardReport(), *views) - ours
    show("in ParameterHistograms and ModelGraph", both, "%")
    _diagnosis()


def _diagnosis() -> None:
    """These also work inside the update, so whole iterations are timed against each other.

    Each iteration counts with its best time of several rounds, so a pause of the machine drops
    out, and work that only some iterations do stays in.
    """
    rounds = [_iteration_times(random.Random(seed)) for seed in range(7)]
    total = {name: sum(map(min, *(each[name] for each in rounds))) for name in rounds[0]}
    plain = total.pop("plain")
    for (name, taken), most in zip(total.items(), (1, 15, None, None)):
        show(f"added by {name}", 100 * (taken / plain - 1), "%", most=most)


def _iteration_times(order: random.Random) -> dict[str, list[float]]:
    """The trainers run on threads and take turns, an iteration each, so noise treats all alike.

    They start from the same weights and draw the same batches, since the time of the arithmetic
    depends on the numbers. Their order changes each round, so that no place in it counts.
    """
    kinds: dict[str, list[Any]] = {
        "plain": [],
        "ProfileReport": [chainer_tb.ProfileReport()],
        "NonFiniteReport": [chainer_tb.NonFiniteReport()],
        "Chainer's debug mode": [],
        "nothing, as a control": [],
    }
    names = order.sample(list(kinds), len(kinds))
    turns = {name: threading.Semaphore(name == names[0]) for name in kinds}
    times: dict[str, list[float]] = {name: [] for name in kinds}

    def train(name: str, trainer: Any) -> None:
        stop, started = trainer.stop_trigger, [0.0]

        def take_turns(trainer: Any) -> bool:
            is_done = bool(stop(trainer))
            if trainer.updater.iteration:
                times[name].append(time.perf_counter() - started[0])
                turns[names[(names.index(name) + 1) % len(names)]].release()
            if not is_done:
                turns[name].acquire()
            np.random.seed(trainer.updater.iteration)
            started[0] = time.perf_counter()
            return is_done

        trainer.stop_trigger = take_turns
        with chainer.using_config("debug", "debug" in name):
            trainer.run()

    with scratch() as out, concurrent.futures.ThreadPoolExecutor(len(kinds)) as pool:
        trainers = [
            _trainer(out / name, chainer_tb.TensorboardReport(), *kinds[name]) for name in names
        ]
        list(pool.map(train, names, trainers))
    return times


def _trainer(out: Path, *more: Any) -> Any:
    """The MNIST example's trainer, silent, and with `more` as the only extensions of ours."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
    import train_mnist

    np.random.seed(0)
    trainer = train_mnist.plain_trainer(train_mnist.parse_args(["--out", str(out)]))
    for extension in more:
        trainer.extend(extension)
    return trainer


class _Nothing(chainer.training.Extension):
    """What `_share` finds here is the cost of Chainer's own scope, and of the stopwatch."""

    def __call__(self, trainer: Any) -> None:
        pass


def _share(*more: Any) -> float:
    """The percentage of the MNIST example's training that extensions of ours take.

    It times their public methods, and the start and end of the trainer's scope, which they wrap.
    """
    spent = [0.0]

    def timed(method: Any) -> Any:
        def wrapper(*args: Any) -> Any:
            start = time.perf_counter()
            try:
                return method(*args)
            finally:
                spent[0] += time.perf_counter() - start

        return wrapper

    def time_the_scope(trainer: Any) -> None:
        scope = trainer.reporter.scope

        @contextlib.contextmanager
        def timed_scope(observation: dict[str, Any]) -> Iterator[None]:
            context = timed(scope)(observation)
            timed(context.__enter__)()
            yield
            timed(context.__exit__)(None, None, None)

        trainer.reporter.scope = timed_scope

    for extension in more:
        kind = type(extension)
        ways = "initialize", "__call__", "serialize", "finalize"
        extension.__class__ = type(
            kind.__name__, (kind,), {w: timed(getattr(kind, w)) for w in ways}
        )
    with scratch() as out:
        trainer = _trainer(out, *more)
        last = chainer.training.make_extension(priority=-999, initializer=time_the_scope)
        trainer.extend(last(lambda trainer: None), name="stopwatch")
        total = seconds(trainer.run, repeat=1)
    return 100 * spent[0] / total

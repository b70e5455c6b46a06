"""What our extensions take of the MNIST example's training."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import statistics
import sys
import threading
import time
from pathlib import Path
from typing import Any, Iterator, Sequence
from unittest import mock

import chainer_tb
from chainer_tb._chainer.unedited.saved_images import SavedImages  # Only the command adds it.

import chainer
import numpy as np
from chainer.functions.connection import linear
from chainer.optimizers import adam

from measure import in_turns, scratch, seconds, show, train_in_turns

#: The iterations of an epoch, of the example's whole run, and of one round of measuring.
_EPOCH, _RUN, _ROUND = 40, 400, 80
_ROUNDS = 10

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
mnist_data, train_mnist = map(importlib.import_module, ("mnist_data", "train_mnist"))
vars(mnist_data)["bundled"] = functools.lru_cache(maxsize=None)(mnist_data.bundled)


def run() -> None:
    with scratch() as folder:
        for number in range(10_000):
            (folder / f"image{number:08}.png").touch()
        os.sync()
        alone, with_images = in_turns(
            lambda: _share(chainer_tb.TensorboardReport()),
            lambda: _share(chainer_tb.TensorboardReport(), SavedImages([f"{folder}/*.png"])),
            rounds=3,
        )
    ours = statistics.median(alone)
    show("share of training in TensorboardReport", ours - _share(_Nothing()), "%")
    views = chainer_tb.ParameterHistograms(), chainer_tb.ModelGraph()
    both = _share(chainer_tb.TensorboardReport(), *views) - ours
    show("in ParameterHistograms and ModelGraph", both, "%")
    show("in --images, with 10,000 old files", statistics.median(with_images) - ours, "%")
    _diagnosis()
    _learning()


def _diagnosis() -> None:
    """These also work inside the update, so whole iterations are timed against a plain trainer's.

    Iterations that do the same work form a group, and each counts with the median difference of
    its group. So a pause of the machine drops out, and work that only some iterations do stays in.
    """
    kinds: dict[str, list[Any]] = {
        "ProfileReport": [chainer_tb.ProfileReport],
        "NonFiniteReport": [chainer_tb.NonFiniteReport],
        "Chainer's debug mode": [],
        "nothing, as a control": [],
    }
    rounds = [_iteration_times({**kinds, "plain": []}) for _ in range(_ROUNDS)]
    times = {name: np.array([each[name] for each in rounds]) for name in rounds[0]}

    def groups(iterations: int) -> Any:
        """ProfileReport traces some of the first iterations, and ends a window with each epoch."""
        numbers = np.arange(1, iterations + 1)
        return np.where(numbers <= 6, numbers, np.where(numbers % _EPOCH, 0, -1))

    def total(name: str) -> float:
        more = times[name] - times["plain"]
        return float(sum(np.median(more[:, groups(_ROUND) == each]) for each in groups(_RUN)))

    whole = float(np.median(times["whole"].sum(axis=1))) * _RUN / _ROUND
    added = {name: total(name) / whole for name in kinds}
    show("an iteration", 1000 * whole / _RUN, "ms")
    for name in kinds:
        show(f"added by {name}", 100 * abs(added[name]), "%")
    against = added["NonFiniteReport"] / added["Chainer's debug mode"]
    show("NonFiniteReport against the debug mode", against, "x")


def _learning() -> None:
    """It works in a few iterations and in the first validations, so whole runs are compared."""
    kinds: dict[str, list[Any]] = {"ours": [chainer_tb.LearningReport], "plain": []}
    rounds = [_iteration_times(kinds, _RUN, idle=["_Snapshot"]) for _ in range(5)]
    more = np.array([each["ours"] - each["plain"] for each in rounds])
    numbers = np.arange(1, _RUN + 1)
    is_single = (numbers <= 5) | (numbers & (numbers - 1) == 0) | np.isin(numbers, [15, 40, 80])
    groups = np.where(is_single, numbers, -1 * (numbers < _EPOCH) - 2 * (numbers % _EPOCH == 0))
    added = sum(np.median(more[:, groups == each]) for each in groups)
    whole = np.median([each["whole"].sum() for each in rounds])
    show("added by LearningReport", 100 * added / whole, "%")


def _iteration_times(
    kinds: dict[str, list[Any]],
    stop: int = _ROUND,
    idle: Sequence[str] = ("validation", "_Snapshot"),
) -> dict[str, Any]:
    """The trainers start from the same weights, since the time of arithmetic depends on them.

    Validation, snapshots, matrix products and Adam's arithmetic take long, and none of the measured
    code runs inside them. They would add only noise to a difference, so only "whole" counts them.
    """
    with scratch() as out:
        trainers, left_out = {}, {}
        for name, more in {**kinds, "whole": []}.items():
            ours = (kind() for kind in (chainer_tb.TensorboardReport, *more))
            trainers[name] = trainer = _trainer(out / name, *ours)
            left_out[name] = np.zeros(stop + 1)
            start = functools.partial(time_arithmetic_into, left_out[name])
            nothing = {"__call__": lambda self, trainer: None, "initialize": staticmethod(start)}
            for other in () if name == "whole" else idle:
                extension = trainer.get_extension(other)
                extension.__class__ = type(other, (type(extension),), nothing)
        with timed_arithmetic():
            times = train_in_turns(trainers, turn=1, stop=stop)
    return {name: times[name] - left_out[name][:stop] for name in times}


#: Each trainer runs on a thread of its own.
_thread = threading.local()


def time_arithmetic_into(spent: Any, trainer: Any) -> None:
    _thread.spent, _thread.updater = spent, trainer.updater


@contextlib.contextmanager
def timed_arithmetic() -> Iterator[None]:
    def timed(method: Any) -> Any:
        def wrapper(*args: Any) -> Any:
            start = time.perf_counter()
            result = method(*args)
            if hasattr(_thread, "spent"):
                # Validation comes after the count has risen.
                _thread.spent[_thread.updater.iteration - (not chainer.config.train)] += (
                    time.perf_counter() - start
                )
            return result

        return wrapper

    with contextlib.ExitStack() as stack:
        for kind, name in (
            (linear.LinearFunction, "forward"),
            (linear.LinearGradData, "forward"),
            (linear.LinearGradWeight, "forward"),
            (adam.AdamRule, "update_core_cpu"),
        ):
            stack.enter_context(mock.patch.object(kind, name, timed(getattr(kind, name))))
        yield


def _trainer(out: Path, *more: Any) -> Any:
    """The MNIST example's trainer, silent, and with `more` as the only extensions of ours."""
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

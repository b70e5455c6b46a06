"""The usual paths, side by side with the commit that the variable BASE names. It needs git."""

from __future__ import annotations

import functools
import importlib
import itertools
import math
import os
import shutil
import subprocess
import sys
import timeit
from pathlib import Path
from typing import Any, Callable, Sequence

import chainer_tb

import chainer
import numpy as np

from measure import Replay, idle_trainer, in_turns, make_log, ratio, scratch, show, timed, write_log

#: A smaller slowdown passes. Two copies of one commit already differ by a few percent.
_NOISE = 1.1
_LOG = make_log(10_000, keys=20)
#: Takes the package and an empty folder, and returns its time.
_Case = Callable[[Any, Path], float]


def run() -> None:
    if not os.environ.get("BASE"):
        print("Skipped. To compare with a commit, run: make bench BASE=REF")
        return
    #: Each has the public name that it needs, which an old commit may lack.
    cases: dict[str, tuple[str, _Case]] = {
        "entries as events": (
            "TensorboardReport",
            lambda tb, out: _train(tb.TensorboardReport(), out),
        ),
        "entries as CSV": ("CSVReport", lambda tb, out: _train(tb.CSVReport(), out)),
        "Writer.write of a number": (
            "Writer",
            lambda tb, out: timed(_loop, tb, out, 0, 10_000, 1)(),
        ),
        "Writer.write of a text": ("Writer", _texts),
        "histograms": ("Writer", _histograms),
        "a Writer that writes once": ("Writer", _short_writer),
        "a resume from a snapshot": ("TensorboardReport", _resume),
        "a resume by step, with one key": ("Writer", functools.partial(_restart, 10_000, 1)),
        "a resume by step, with 20 keys": ("Writer", functools.partial(_restart, 500, 20)),
        "small updates under NonFiniteReport": ("NonFiniteReport", _non_finite),
        "read": ("read", _read),
        "compare of 100 logs": ("compare", _compare),
    }
    with scratch() as folder:
        base = _import_commit(os.environ["BASE"], folder)
        for name, (needed, case) in cases.items():
            if hasattr(base, needed):
                both = (functools.partial(_in_scratch, case, tb) for tb in (chainer_tb, base))
                ours, theirs = in_turns(*both, rounds=501 if case is _short_writer else 15)
                show(f"{name}, against BASE", ratio(ours, theirs), "x")
                show(f"{name}, at least", _least_ratio(ours, theirs), "x", _NOISE)
            else:
                print(f"{name}: BASE has no {needed}")


def _least_ratio(first: Sequence[float], second: Sequence[float]) -> float:
    """The lower end of the median's confidence interval, so that a slow spell fails nothing."""
    ratios = sorted(a / b for a, b in zip(first, second))
    return ratios[int((len(ratios) - 2.33 * math.sqrt(len(ratios))) / 2)]


def _import_commit(name: str, folder: Path) -> Any:
    """The package imports itself by relative names, so it works under another name."""
    command = ["git", "archive", "--prefix=base_tb/", f"{name}:chainer_tb"]
    archive = subprocess.check_output(command, cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
    sys.path.append(str(folder))
    return importlib.import_module("base_tb")


def _in_scratch(case: _Case, tb: Any) -> float:
    with scratch() as out:
        return case(tb, out)


def _train(extension: Any, out: Path) -> float:
    return timed(idle_trainer(out, 3_000, Replay(_LOG), extension).run)()


def _loop(tb: Any, out: Path, start: int, stop: int, keys: int) -> None:
    with tb.Writer(out) as writer:
        for step, key in itertools.product(range(start, stop), map(str, range(keys))):
            writer.write({key: 0.5}, step)


def _texts(tb: Any, out: Path) -> float:
    with tb.Writer(out) as writer:
        return timed(lambda: [writer.write({"a": tb.Text("a")}, i) for i in range(1, 2000)])()


def _short_writer(tb: Any, out: Path) -> float:
    return timeit.timeit(lambda: _loop(tb, out / "run", 1, 2, 1), number=1)


def _resume(tb: Any, out: Path) -> float:
    trainers = [idle_trainer(out, 0, Replay(_LOG, len(_LOG)), tb.TensorboardReport()) for _ in "ab"]
    trainers[0].run()
    chainer.serializers.save_npz(str(out / "snapshot"), trainers[0])
    chainer.serializers.load_npz(str(out / "snapshot"), trainers[1])
    return timed(trainers[1].run)()


def _restart(steps: int, keys: int, tb: Any, out: Path) -> float:
    """In a copy, since a process need not read a run again that it wrote itself."""
    _loop(tb, out / "run", 0, steps, keys)
    shutil.copytree(out / "run", out / "copy")
    return timed(_loop, tb, out / "copy", steps - 50, steps, keys)()


def _histograms(tb: Any, out: Path) -> float:
    data = np.random.RandomState(0).randn(1_000_000).astype(np.float32)
    values = {str(size): tb.Histogram(data[:size]) for size in (100, 10_000, len(data))}
    with tb.Writer(out) as writer:
        return timed(lambda: [writer.write(values, step) for step in range(1, 30)])()


def _non_finite(tb: Any, out: Path) -> float:
    def work() -> None:
        chainer.functions.sum(trainer.updater.link(np.ones((1, 1), np.float32))).backward()

    extensions = Replay([]), tb.TensorboardReport(), tb.NonFiniteReport()
    trainer: Any = idle_trainer(out, 300, *extensions, work=work)
    return timed(trainer.run)()


def _read(tb: Any, out: Path) -> float:
    idle_trainer(out, 0, Replay(_LOG, len(_LOG)), chainer_tb.TensorboardReport()).run()
    return timed(tb.read, out)()


def _compare(tb: Any, out: Path) -> float:
    for number in range(100):
        write_log(out / str(number) / "log", 20)
    return timed(lambda: tb.compare(out, "epoch", direction="max"))()

"""The paths that write and resume, side by side with the last release. It needs git."""

from __future__ import annotations

import functools
import importlib
import itertools
import shutil
import subprocess
import sys
import timeit
from pathlib import Path
from typing import Any, Callable

import chainer_tb

import chainer

from measure import Replay, idle_trainer, in_turns, make_log, ratio, scratch, show, timed

RELEASE = "2023c883acbd04092bbba290d9f73a08f10ea87c"
_LOG = make_log(10_000, keys=20)


def run() -> None:
    #: Each takes the package and an empty folder, and returns its time.
    cases: dict[str, Callable[[Any, Path], float]] = {
        "entries as events": lambda tb, out: _entries(tb.TensorboardReport(), out),
        "entries as CSV": lambda tb, out: _entries(tb.CSVReport(), out),
        "Writer.write of a number": lambda tb, out: timed(_loop, tb, out, 0, 10_000, 1)(),
        "Writer.write of a text": _texts,
        "a Writer that writes once": _short_writer,
        "a resume from a snapshot": _resume,
        "a resume by step, with one key": functools.partial(_restart, 10_000, 1),
        "a resume by step, with 20 keys": functools.partial(_restart, 500, 20),
    }
    with scratch() as folder:
        released = _import_release(folder)
        for name, case in cases.items():
            rounds = 1000 if case is _short_writer else 11
            both = (functools.partial(_in_scratch, case, tb) for tb in (chainer_tb, released))
            times = in_turns(*both, rounds=rounds)
            show(f"{name}, against the release", ratio(*times), "x", most=1)


def _import_release(folder: Path) -> Any:
    """The package imports itself by relative names, so it works under another name."""
    command = ["git", "archive", "--prefix=released_tb/", f"{RELEASE}:chainer_tb"]
    archive = subprocess.check_output(command, cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)
    sys.path.append(str(folder))
    return importlib.import_module("released_tb")


def _in_scratch(case: Callable[[Any, Path], float], tb: Any) -> float:
    with scratch() as out:
        return case(tb, out)


def _entries(extension: Any, out: Path) -> float:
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

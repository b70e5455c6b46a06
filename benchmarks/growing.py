"""Things that could grow with the square of their size, at ten times the size."""

from __future__ import annotations

import functools
import itertools
import json
import resource
import tempfile
import time
from pathlib import Path
from typing import Callable

import chainer_tb

import numpy as np
import psutil

from measure import Replay, command, growth, idle_trainer, make_log, scratch, seconds, show, timed


def run() -> None:
    #: Each has its measure, its large size, and its rounds. Bytes need only one.
    cases: dict[str, tuple[Callable[[Path, int], float], int, int]] = {
        "bytes of events, when each entry brings a chart": (_new_keys, 500, 1),
        "bytes of CSV set aside, with a resume every 10 entries": (_csv_resumes, 500, 1),
        "bytes written for 1,000 embeddings": (_embeddings, 1000, 1),
        "time with 2,000 names in entries": (_many_names, 2000, 3),
        "time to convert 20,000 joined arrays with trailing commas": (_joined_arrays, 20_000, 5),
        "time of a Writer for each of 300 epochs": (_writer_for_each_epoch, 300, 5),
        "the same with keys at step 0": (functools.partial(_writer_for_each_epoch, at_0=2), 300, 5),
        "time of add_scalars for 5,000 keys, one at a time": (_one_key_at_a_time, 5000, 5),
        "time to replace 1,000 texts at step 0 between numbers": (_texts_at_step_0, 1000, 5),
        "time to restart a loop that writes 1,000 keys one by one": (_many_keys, 1000, 3),
    }
    for name, (measure, size, rounds) in cases.items():
        show(name, growth(functools.partial(_in_scratch, measure), size, rounds)[1], "x", most=12)
    _full_disk()


def _in_scratch(measure: Callable[[Path, int], float], size: int) -> float:
    with scratch() as out:
        return measure(out, size)


def _size(folder: Path, pattern: str) -> int:
    return sum(path.stat().st_size for path in folder.rglob(pattern))


def _new_keys(out: Path, count: int) -> float:
    log = [{"iteration": i, f"train/{i:03}": 1.0, f"test/{i:03}": 1.0} for i in range(1, count + 1)]
    idle_trainer(out, count, Replay(log), chainer_tb.TensorboardReport()).run()
    return _size(out, "*tfevents*")


def _csv_resumes(out: Path, count: int) -> float:
    log = make_log(count + 12, keys=5)
    for start in range(0, count + 1, 10):
        trainer = idle_trainer(out, start + 12, Replay(log, start), chainer_tb.CSVReport())
        trainer.updater.iteration = start
        trainer.run()
    return _size(out, "*set-aside*")


def _many_names(out: Path, count: int) -> float:
    log = make_log(5, keys=count)

    def train() -> None:
        extensions = chainer_tb.TensorboardReport(list(log[0])), chainer_tb.CSVReport(list(log[0]))
        idle_trainer(Path(tempfile.mkdtemp(dir=out)), 5, Replay(log), *extensions).run()

    return seconds(train, repeat=1)


def _embeddings(out: Path, count: int) -> float:
    before = psutil.Process().io_counters().write_chars
    with chainer_tb.Writer(out) as writer:
        for step in range(1, count + 1):
            writer.write({"z": chainer_tb.Embedding([[1.0, 2.0]])}, step)
    return float(psutil.Process().io_counters().write_chars - before)


def _joined_arrays(out: Path, count: int) -> float:
    (out / "log").write_text("".join(f"[{json.dumps(e)},]\n" for e in make_log(count, keys=5)))
    return seconds(lambda: command("convert", out, "--out", tempfile.mkdtemp(dir=out)), repeat=1)


def _writer_for_each_epoch(out: Path, epochs: int, at_0: int = 0) -> float:
    firsts: list[dict[str, object]] = [{"parameters": 123}, {"settings": chainer_tb.Text("a")}]

    def train() -> None:
        for epoch in range(epochs):
            with chainer_tb.Writer(out) as writer:
                for values in firsts[:at_0]:
                    writer.write(values, 0)
                for step in range(100):
                    writer.write({"loss": 0.5}, epoch * 100 + step)

    return timed(train)()


def _one_key_at_a_time(out: Path, count: int) -> float:
    def add() -> None:
        with chainer_tb.SummaryWriter(out) as writer:
            for number in range(count):
                writer.add_scalars("ap", {f"class{number}": 0.5}, 1)

    return timed(add)()


def _texts_at_step_0(out: Path, count: int) -> float:
    def start(first: int) -> None:
        with chainer_tb.Writer(out) as writer:
            for number in range(count):
                writer.write({f"example{number}": chainer_tb.Text(first)}, 0)
                writer.write({"score": 0.5}, first + number)

    start(1)
    return timed(start, count + 1)()


def _many_keys(out: Path, count: int) -> float:
    def start(first: int) -> None:
        with chainer_tb.Writer(out) as writer:
            for step, number in itertools.product(range(first, 11), range(count)):
                writer.write({f"key{number}": 0.5}, step)

    start(1)
    return timed(start, 6)()


def _full_disk() -> None:
    """An iteration while no file can grow, with little waiting and with much."""
    sound = chainer_tb.Audio(np.zeros(500_000, np.int16))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    times = []

    def work() -> None:
        times.append(time.perf_counter())
        if len(times) == 2:
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        if 300 < len(times) <= 360:
            chainer_tb.report({"sound": sound})

    extensions = (
        Replay(make_log(5000, keys=20)),
        chainer_tb.TensorboardReport(),
        chainer_tb.CSVReport(),
    )
    with scratch() as out:
        try:
            idle_trainer(out, 5000, *extensions, work=work).run()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    early, late = (np.median(np.diff(part)) for part in (times[100:300], times[-200:]))
    show("an iteration on a full disk, with 60 MB and 5,000 entries waiting", late * 1e3, "ms")
    show("against one with 200 entries waiting", late / early, "x", most=3)

"""Things that could grow with the square of their size, at ten times the size."""

from __future__ import annotations

import json
import resource
import tempfile
import time
from pathlib import Path
from typing import Callable

import chainer_tb

import numpy as np
import psutil

from measure import Replay, command, idle_trainer, make_log, scratch, seconds, show


def run() -> None:
    cases: dict[str, tuple[Callable[[Path, int], float], int]] = {
        "bytes of events, when each entry brings a chart": (_new_keys, 500),
        "bytes of CSV set aside, with a resume every 10 entries": (_csv_resumes, 500),
        "time with 2,000 names in entries": (_many_names, 2000),
        "bytes written for 1,000 embeddings": (_embeddings, 1000),
        "time to convert 20,000 joined arrays with trailing commas": (_joined_arrays, 20_000),
    }
    for name, (measure, size) in cases.items():
        with scratch() as small, scratch() as large:
            ratio = measure(large, size) / measure(small, size // 10)
        show(name, ratio, "x", most=12)
    _full_disk()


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

    return seconds(train)


def _embeddings(out: Path, count: int) -> float:
    before = psutil.Process().io_counters().write_chars
    with chainer_tb.Writer(out) as writer:
        for step in range(1, count + 1):
            writer.write({"z": chainer_tb.Embedding([[1.0, 2.0]])}, step)
    return float(psutil.Process().io_counters().write_chars - before)


def _joined_arrays(out: Path, count: int) -> float:
    (out / "log").write_text("".join(f"[{json.dumps(e)},]\n" for e in make_log(count, keys=5)))
    return seconds(lambda: command("convert", out, "--out", tempfile.mkdtemp(dir=out)))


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
    early, late = times[300] - times[100], times[-1] - times[-201]
    show("an iteration on a full disk, with 60 MB and 5,000 entries waiting", late * 5, "ms")
    show("against one with 200 entries waiting", late / early, "x", most=3)

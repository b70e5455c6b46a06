"""Resuming over long logs and over a gigabyte of sounds."""

from __future__ import annotations

import functools
import os
import shutil
from pathlib import Path
from typing import Any

import chainer_tb

import chainer
import numpy as np

from measure import (
    Replay,
    growth,
    idle_trainer,
    in_turns,
    make_log,
    peak_megabytes,
    ratio,
    scratch,
    seconds,
    show,
    timed,
)


def run() -> None:
    with scratch() as out:
        logs = {count: make_log(count, keys=20) for count in (10_000, 100_000)}
        for count, log in logs.items():
            _train(out / str(count), log, [count])
            _loop(out / f"loop {count}", 0, count)
        long, times = growth(lambda n: timed(_resume, out / str(n), n, logs[n])(), 100_000)
        show("resume over 100,000 entries", long, "s")
        show("the same, against 10,000", times, "x", most=12)
        long, times = growth(lambda n: _by_step(out / f"loop {n}", n), 100_000)
        show("resume by step over 100,000 writes of one number", long, "s")
        show("the same, against 10,000", times, "x", most=12)
    _gigabyte()


def _resume(out: Path, iteration: int, log: list[dict[str, Any]]) -> None:
    trainer = idle_trainer(out, iteration, Replay(log, iteration), chainer_tb.TensorboardReport())
    chainer.serializers.load_npz(out / f"snapshot_iter_{iteration}", trainer)
    trainer.run()


def _train(out: Path, log: list[dict[str, Any]], snapshots: list[int], **options: Any) -> None:
    trainer = idle_trainer(out, len(log), Replay(log), chainer_tb.TensorboardReport(), **options)
    trainer.extend(
        chainer.training.extensions.snapshot(), trigger=lambda t: t.updater.iteration in snapshots
    )
    trainer.run()


def _loop(out: Path, start: int, stop: int) -> None:
    with chainer_tb.Writer(out) as writer:
        for step in range(start, stop):
            writer.write({"loss": 0.5}, step)


def _by_step(run: Path, count: int) -> float:
    """In a copy, since a process need not read a run again that it wrote itself."""
    with scratch() as out:
        shutil.copytree(run, out / "copy")
        return timed(_loop, out / "copy", count - 100, count)()


def _gigabyte() -> None:
    sound = chainer_tb.Audio(np.zeros(500_000, np.int16))  # A megabyte that is quick to encode.
    log = make_log(1000, keys=5)

    def read() -> None:
        for path in out.glob("tb/*tfevents*"):
            with path.open("rb") as file:
                while file.read(1 << 20):
                    pass

    with scratch() as out:
        _train(out, log, [10, 900, 950, 1000], work=lambda: chainer_tb.report({"sound": sound}))
        size = sum(path.stat().st_size for path in out.glob("tb/*tfevents*"))
        reading = seconds(read)
        show(f"reading {size / 1e9:.2f} GB of sounds from the page cache", reading, "s")
        latest = ratio(*in_turns(timed(_resume, out, 1000, log), timed(read)))
        show("resume from the last snapshot, against reading", latest, "x")
        show("its peak memory", peak_megabytes(lambda: _resume(out, 1000, log)), "MB", most=16)
        if hasattr(os, "posix_fadvise"):
            _evict(out)
            cold = seconds(read, repeat=1)
            show("reading from the disk", cold, "s")
            _evict(out)
            moving = seconds(lambda: _resume(out, 950, log), repeat=1)
            show("resume from the disk that sets 5% aside, against that", moving / cold, "x")
        # These also write and sync what they move, so the disk decides.
        for name, iteration in (
            ("sets 5% aside", 900),
            ("sets 89% aside", 10),
            ("brings 99% back", 1000),
        ):
            moving = seconds(functools.partial(_resume, out, iteration, log), repeat=1)
            show(f"resume that {name}, against reading", moving / reading, "x")


def _evict(out: Path) -> None:
    for path in out.glob("tb/*tfevents*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

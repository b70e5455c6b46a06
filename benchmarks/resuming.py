"""Resuming over long logs and over a gigabyte of images."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

import chainer_tb

import chainer
import numpy as np

from measure import Replay, idle_trainer, make_log, peak_megabytes, scratch, seconds, show


def run() -> None:
    short, long = (_scalars(count) for count in (10_000, 100_000))
    show("resume over 100,000 entries", long, "s")
    show("the same, against 10,000", long / short, "x", most=12)
    short, long = (_by_step(count) for count in (10_000, 100_000))
    show("resume by step over 100,000 writes of one number", long, "s")
    show("the same, against 10,000", long / short, "x", most=12)
    _images()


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


def _scalars(count: int) -> float:
    log = make_log(count, keys=20)
    with scratch() as out:
        _train(out, log, [count])
        return seconds(lambda: _resume(out, count, log))


def _by_step(count: int) -> float:
    def loop(start: int) -> None:
        with chainer_tb.Writer(out) as writer:
            for step in range(start, count):
                writer.write({"loss": 0.5}, step)

    with scratch() as out:
        loop(0)
        return seconds(lambda: loop(count - 100))


def _images() -> None:
    # Noise does not compress, so each picture is a megabyte.
    noise = chainer_tb.Image(np.random.RandomState(0).randint(0, 256, (3, 580, 580), np.uint8))
    log = make_log(1000, keys=5)

    def read() -> None:
        for path in out.glob("tb/*tfevents*"):
            with path.open("rb") as file:
                while file.read(1 << 20):
                    pass

    with scratch() as out:
        _train(out, log, [10, 900, 950, 1000], work=lambda: chainer_tb.report({"noise": noise}))
        size = sum(path.stat().st_size for path in out.glob("tb/*tfevents*"))
        reading = seconds(read)
        show(f"reading {size / 1e9:.2f} GB of images from the page cache", reading, "s")
        latest = seconds(lambda: _resume(out, 1000, log))
        show("resume from the last snapshot, against reading", latest / reading, "x", most=3)
        show("its peak memory", peak_megabytes(lambda: _resume(out, 1000, log)), "MB", most=16)
        if hasattr(os, "posix_fadvise"):
            _evict(out)
            cold = seconds(read, repeat=1)
            show("reading from the disk", cold, "s")
            _evict(out)
            moving = seconds(lambda: _resume(out, 950, log), repeat=1)
            show(
                "resume from the disk that sets 5% aside, against that", moving / cold, "x", most=3
            )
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

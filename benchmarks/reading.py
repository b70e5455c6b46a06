"""`read` and `compare`, beside tbparse."""

from __future__ import annotations

from pathlib import Path

import chainer_tb

import numpy as np
import tbparse

from measure import (
    Replay,
    add_scalars,
    command,
    idle_trainer,
    make_log,
    peak_megabytes,
    scratch,
    seconds,
    show,
    write_log,
)


def run() -> None:
    for whose, write, least in (("our", _write_ours, 25), ("tensorboardX's", _write_theirs, 10)):
        with scratch() as folder:
            write(folder / "short", 10_000)
            write(folder / "long", 100_000)
            short, long = (_reading(folder / name) for name in ("short", "long"))
            peer = seconds(lambda: tbparse.SummaryReader(str(folder / "long")).scalars, repeat=1)
        show(f"reading 100,000 entries of 20 keys from {whose} files", long, "s")
        show("faster than tbparse by", peer / long, "x", least=least)
        show("against 10,000 entries", long / short, "x", most=12)
    with scratch() as folder:
        noise = np.random.RandomState(0).randint(0, 256, (3, 1300, 1300), np.uint8)
        with chainer_tb.Writer(folder) as writer:
            for step in range(200):
                writer.write({"loss": 0.5, "picture": chainer_tb.Image(noise)}, step)
        size = sum(path.stat().st_size for path in folder.iterdir()) / 1e9
        memory = peak_megabytes(lambda: chainer_tb.read(folder))
        show(f"peak memory over {size:.1f} GB of pictures", memory, "MB", most=100)
    with scratch() as folder:
        for number in range(1000):
            write_log(folder / f"run_{number}" / "log", 100)
        for what in ("logs", "runs"):
            taken = seconds(lambda: command("compare", folder, "--by", "main/metric_0"), repeat=1)
            show(f"comparing 1,000 {what} of 100 entries", taken, "s", most=10)
            command("convert", folder)


def _reading(folder: Path) -> float:
    return seconds(lambda: chainer_tb.read(folder), repeat=5)


def _write_ours(folder: Path, count: int) -> None:
    log = Replay(make_log(count, keys=20), already=count)
    idle_trainer(folder, 0, log, chainer_tb.TensorboardReport()).run()


def _write_theirs(folder: Path, count: int) -> None:
    add_scalars(folder, make_log(count, keys=20))

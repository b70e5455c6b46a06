"""`compare` of many runs, of many keys and of many hyperparameters."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Callable
from unittest import mock

import chainer_tb

from measure import (
    Replay,
    command,
    growth,
    idle_trainer,
    in_turns,
    make_log,
    ratio,
    scratch,
    show,
    timed,
)


def run() -> None:
    with scratch() as folder:
        log = Replay(make_log(100, keys=9), already=100)
        idle_trainer(folder / "0", 0, log, chainer_tb.TensorboardReport(hparams={"lr": 1})).run()
        for number in range(1, 2000):
            shutil.copytree(folder / "0", folder / str(number))
        ours, files = in_turns(timed(_compare, folder), timed(_read_files, folder))
    show("comparing 2,000 runs of 100 entries", min(ours), "s")
    show("against only reading their files", ratio(ours, files), "x")
    with scratch() as folder:
        for keys in 1000, 10_000:
            with chainer_tb.Writer(folder / str(keys)) as writer:
                for step in range(200_000 // keys):
                    writer.write({f"main/metric_{n}": 0.5 for n in range(keys)}, step)
        functions: list[Callable[[Path], object]] = [chainer_tb.read, _compare]
        for name, function in zip(("read", "compare"), functions):
            many, few = in_turns(
                timed(function, folder / "10000"), timed(function, folder / "1000")
            )
            show(
                f"{name} of 200,000 points under 10,000 keys, against 1,000", ratio(many, few), "x"
            )
    with scratch() as folder, mock.patch.dict(os.environ, COLUMNS="120"):
        for count, value in (400, 0), (400, 1), (4000, 0), (4000, 1):
            hparams = {f"h{number}": value for number in range(count)}
            with chainer_tb.Writer(folder / f"{count}/{value}", hparams=hparams) as writer:
                writer.write({"loss": 1}, 1)
        _, times = growth(lambda count: timed(command, "compare", folder / str(count))(), 4000)
    show("a terminal table of 4,000 hyperparameters, against 400", times, "x", most=12)


def _compare(folder: Path) -> None:
    chainer_tb.compare(folder, "main/metric_0", direction="max")


def _read_files(top: Path) -> None:
    for folder, _, names in os.walk(top):
        for name in names:
            with open(os.path.join(folder, name), "rb") as file:
                file.read()

"""Writing log entries, as events and as CSV, and writing from a loop."""

from __future__ import annotations

import statistics
from typing import Any

import chainer_tb

from measure import (
    Replay,
    add_scalars,
    idle_trainer,
    in_turns,
    make_log,
    ratio,
    scratch,
    show,
    timed,
    train_in_turns,
)


def run() -> None:
    log = make_log(100_000, keys=20)
    _against_add_scalar(log[:5_000])
    _long_logs(log)
    _loop()


def _against_add_scalar(log: list[dict[str, Any]]) -> None:
    """Ours runs ten times a round, so that both sides meet as many slow spells of the machine."""

    def train(already: int, *extensions: Any) -> None:
        for _ in range(10):
            with scratch() as out:
                more = (extension() for extension in extensions)
                idle_trainer(out, len(log) - already, Replay(log, already), *more).run()

    tenth, at_once, one_by_one, idle = in_turns(
        timed(_add_scalars, log[: len(log) // 10]),
        timed(train, len(log), chainer_tb.TensorboardReport),
        timed(train, 0, chainer_tb.TensorboardReport),
        timed(train, 0),
        rounds=9,
    )
    added = [with_it - without for with_it, without in zip(one_by_one, idle)]
    name = "5,000 entries of 20 keys, one an iteration: faster than add_scalar"
    show(name, 100 * ratio(tenth, added), "x")
    show("the same entries at once", 100 * ratio(tenth, at_once), "x")


def _long_logs(log: list[dict[str, Any]]) -> None:
    """What an extension adds to an iteration, with few entries before it and with many."""
    kinds = chainer_tb.TensorboardReport, chainer_tb.CSVReport
    with scratch() as out:
        trainers = {"idle": idle_trainer(out, 0, Replay(log))}
        for kind in kinds:
            for already in 0, 90_000:
                name = f"{kind.__name__} {already}"
                trainers[name] = idle_trainer(out / name, 0, Replay(log, already), kind())
                trainers[name].updater.iteration = already
        times = train_in_turns(trainers, turn=200, stop=10_000)
    for kind in kinds:
        short, long = (
            [(a - b) / 200 for a, b in zip(times[f"{kind.__name__} {already}"], times["idle"])]
            for already in (0, 90_000)
        )
        show(f"{kind.__name__}: an entry, of 10,000", statistics.median(short) * 1e6, "us")
        show("an entry of 100,000, against that", ratio(long, short), "x", most=1.25)


def _loop() -> None:
    def write() -> None:
        with scratch() as out, chainer_tb.Writer(out) as writer:
            for step in range(50_000):
                writer.write({"loss": 0.5}, step)

    log = [{"iteration": i, "loss": 0.5} for i in range(5_000)]
    tenth, ours = in_turns(timed(_add_scalars, log), timed(write), rounds=11)
    show("Writer.write of one number", statistics.median(ours) / 50_000 * 1e6, "us")
    show("faster than add_scalar by", 10 * ratio(tenth, ours), "x")


def _add_scalars(log: list[dict[str, Any]]) -> None:
    with scratch() as out:
        add_scalars(out, log)

"""Writing log entries, as events and as CSV."""

from __future__ import annotations

import functools
from typing import Any, Callable

import chainer_tb

from measure import Replay, add_scalars, idle_trainer, make_log, scratch, seconds, show


def run() -> None:
    log = make_log(100_000, keys=20)
    some = log[:5_000]
    theirs = seconds(
        lambda: _add_scalars(some),
    )
    ours = seconds(lambda: _train(some, chainer_tb.TensorboardReport, backlog=True))
    show(
        "5,000 entries of 20 keys at once: faster than add_scalar by", theirs / ours, "x", least=60
    )
    ours = _costs(chainer_tb.TensorboardReport, some)[0] * len(some)
    show("the same, one entry an iteration", theirs / ours, "x", least=80)
    for extension in (chainer_tb.TensorboardReport, chainer_tb.CSVReport):
        short, long = _costs(extension, log[:10_000], log)
        show(f"{extension.__name__}: an entry, of 10,000", short * 1e6, "us")
        show(
            f"{extension.__name__}: an entry of 100,000 against one of 10,000",
            long / short,
            "x",
            most=1.25,
        )
    _loop()


def _add_scalars(log: list[dict[str, Any]]) -> None:
    with scratch() as out:
        add_scalars(out, log)


def _train(log: list[dict[str, Any]], extension: Callable[[], Any] | None, backlog: bool) -> None:
    with scratch() as out:
        extensions = [
            Replay(log, len(log) if backlog else 0),
            *([extension()] if extension else []),
        ]
        idle_trainer(out, 0 if backlog else len(log), *extensions).run()


def _costs(extension: Callable[[], Any], *logs: list[dict[str, Any]]) -> list[float]:
    """What the extension adds to an iteration of a trainer that logs every iteration.

    Short logs are repeated and the timings take turns, so that noise treats all alike.
    """
    longest = max(map(len, logs))

    def sample(log: list[dict[str, Any]], used: Callable[[], Any] | None) -> float:
        train = functools.partial(_train, log, used, backlog=False)
        return sum(seconds(train, repeat=1) for _ in range(longest // len(log))) / longest

    rounds = [[sample(log, used) for log in logs for used in (extension, None)] for _ in range(5)]
    best = [min(samples) for samples in zip(*rounds)]
    return [with_it - without for with_it, without in zip(best[::2], best[1::2])]


def _loop() -> None:
    def ours() -> None:
        with scratch() as out, chainer_tb.Writer(out) as writer:
            for step in range(count):
                writer.write({"loss": 0.5}, step)

    count = 100_000
    theirs, own = _in_turns(
        lambda: _add_scalars([{"iteration": i, "loss": 0.5} for i in range(count)]), ours
    )
    show("Writer.write of one number", own / count * 1e6, "us")
    show("faster than add_scalar by", theirs / own, "x", least=5)


def _in_turns(*actions: Callable[[], object]) -> list[float]:
    return [
        min(times) for times in zip(*([seconds(a, repeat=1) for a in actions] for _ in range(3)))
    ]

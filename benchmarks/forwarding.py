"""Writing log entries, as events and as CSV."""

from __future__ import annotations

import contextlib
import functools
import io
import sys
import time
from pathlib import Path
from typing import Any, Callable

import chainer_tb

import tensorboardX

from measure import Replay, idle_trainer, make_log, scratch, seconds, show


def run() -> None:
    log = make_log(100_000, keys=20)
    some = log[:5_000]
    theirs = seconds(lambda: _add_scalars(some), repeat=1)
    ours = seconds(lambda: _train(some, chainer_tb.TensorboardReport, backlog=True))
    show(
        "5,000 entries of 20 keys at once: faster than add_scalar by", theirs / ours, "x", least=60
    )
    ours = _costs(chainer_tb.TensorboardReport, some)[0] * len(some)
    show("the same, one entry an iteration", theirs / ours, "x", least=60)
    for extension in (chainer_tb.TensorboardReport, chainer_tb.CSVReport):
        short, long = _costs(extension, log[:10_000], log)
        show(f"{extension.__name__}: an entry, of 10,000", short * 1e6, "us")
        show(
            f"{extension.__name__}: an entry of 100,000 against one of 10,000",
            long / short,
            "x",
            most=1.25,
        )
    _mnist()


def _add_scalars(log: list[dict[str, Any]]) -> None:
    with scratch() as out:
        writer = tensorboardX.SummaryWriter(str(out), comet_config={"disabled": True})
        for entry in log:
            for key, value in entry.items():
                if key != "iteration":
                    writer.add_scalar(key, value, entry["iteration"])
        writer.close()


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


def _mnist() -> None:
    """Times every way into each extension while the example trains."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
    import train_mnist

    spent = {"TensorboardReport": 0.0, "ParameterHistograms": 0.0, "ModelGraph": 0.0}
    ways = "initialize finalize serialize _before_iteration _after_iteration __call__"

    def timed(name: str, method: Any) -> Any:
        @functools.wraps(method)
        def wrapper(*args: Any, **kwargs: Any) -> None:
            start = time.perf_counter()
            method(*args, **kwargs)
            spent[name] += time.perf_counter() - start

        return wrapper

    with scratch() as out, contextlib.redirect_stdout(io.StringIO()):
        trainer = train_mnist.build_trainer(train_mnist.parse_args(["--out", str(out)]))
        for name in ("PrintReport", "ProgressBar"):
            del trainer._extensions[name]
        for name in spent:
            extension = trainer.get_extension(name)
            kind = type(extension)
            methods = {w: timed(name, getattr(kind, w)) for w in ways.split() if hasattr(kind, w)}
            extension.__class__ = type(name, (kind,), methods)
        total = seconds(trainer.run, repeat=1)
    for name, time_spent in spent.items():
        most = 1 if name == "TensorboardReport" else None
        show(
            f"MNIST example: share of training in {name}", 100 * time_spent / total, "%", most=most
        )

"""A snapshot from a signal handler that returns, as before pre-emption."""

import itertools
import os
import signal
import sys

from chainer_tb import CSVReport, ForwardLog, TensorboardReport, Text, report

import chainer
import pytest
from chainer.training import extensions

from tests._chainer.test_destinations import numbers
from tests.support.events import curves_of, scalars, steps
from tests.support.training import at, before_our_line, load, make_trainer


class Job:
    """Reports in every iteration, and validates in the fourth."""

    def __init__(self, out, registered, stop):
        self.out, self.sent = out, []
        self.log = extensions.LogReport(trigger=(1, "iteration"), log_name=None)
        ours = [
            TensorboardReport(log_report=self.log, triggers={"rare": (4, "iteration")}),
            CSVReport(log_report=self.log),
            ForwardLog(lambda entry: self.sent.append(entry["iteration"]), log_report=self.log),
        ]
        more = [self.log] * registered + ours
        self.trainer = make_trainer(out, stop, *more, log=None, validate=True, hook=self.hook)

    def hook(self, net, x, y):
        report({"text": Text("a"), "rare": Text("b"), "is training": chainer.config.train})

    def check(self):
        stop = self.trainer.updater.iteration
        curves = scalars(self.out / "tb")
        assert curves.pop("is training") == [(i, i != 4) for i in range(1, stop + 1)]
        assert curves == curves_of(self.log.log)
        assert steps(self.out / "tb", "text") == list(range(1, stop + 1))
        assert steps(self.out / "tb", "rare") == [4]
        assert numbers(self.out / "progress.csv") == self.log.log


@pytest.fixture
def on_signal():
    earlier = signal.getsignal(signal.SIGUSR1)
    yield lambda action: signal.signal(signal.SIGUSR1, lambda number, frame: action())
    signal.signal(signal.SIGUSR1, earlier)


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("registered", [True, False])
def test_a_snapshot_before_any_of_our_lines_is_exact_live_and_resumed(
    tmp_path, on_signal, registered, monkeypatch
):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # Only for speed.
    for count in itertools.count(1):
        out = tmp_path / str(count)
        job, snapshot = Job(out, registered, 5), out / "snapshot_iter_signal"
        on_signal(lambda: chainer.serializers.save_npz(str(snapshot), job.trainer, False))  # noqa: B023
        trace = before_our_line(count, lambda: os.kill(os.getpid(), signal.SIGUSR1), repeats=False)
        job.trainer.extend(at(3, lambda: sys.settrace(trace), priority=-999))  # noqa: B023
        job.trainer.extend(at(5, lambda: sys.settrace(None), priority=999))
        try:
            job.trainer.run()
        finally:
            sys.settrace(None)
        if not snapshot.exists():
            break
        job.check()
        assert job.sent == [1, 2, 3, 4, 5] and "validation/main/loss" in job.log.log[3]

        resumed = Job(out, registered, 6)
        load(resumed.trainer, "signal")
        # A snapshot in an update has moved the iterator, and with it the end of the epoch.
        resumed.trainer._extensions["validation"].trigger = lambda t: t.updater.iteration == 4
        resumed.trainer.run()
        resumed.check()
    assert count > 300

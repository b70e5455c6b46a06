"""The one extension that writes events."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Iterable, Literal

import chainer
from chainer.training import Trainer
from chainer.training.extensions import LogReport

from .._compat import internals
from .._events.lock import FolderLock
from .._files import check_writable, local_path
from .._run import environment
from .._run.charts import ChartsArgument, check_charts
from .._run.configuration import Configuration, plain_hparams
from .._run.curves import Curves
from .._run.run import Run
from .._run.snapshots import State
from .._trainer import reporting
from .._trainer.throttle import Throttle, TriggersArgument
from .._values.render import Rendered, render
from .log_reader import LogReader


class TensorboardReport(LogReader):
    """Writes a LogReport's entries, and all that `chainer_tb.report` gets, for TensorBoard.

    After a resume from any trainer snapshot, the charts hold exactly the points of the log.

    Args:
        entries: The log keys to write, as names or glob patterns. By default, every numeric
            key except the step.
        log_report: The name of a LogReport, or an instance. An instance that is not
            registered with the trainer is called and saved by this extension.
        tensorboard_out: The run's folder, relative to the trainer's `out`.
        step: The log key on the x axis: ``"iteration"`` or ``"epoch"``.
        triggers: Throttles reported values: a trigger for each kind of value or key pattern.
        hparams: A dict, `argparse.Namespace` or dataclass for the HParams dashboard.
        charts: More charts for the Custom Scalars dashboard, by title: a list of keys for
            lines, or a tuple ``(value, lower, upper)`` for a band. False turns it off.
        enabled: Whether to write. By default, only rank 0 of a ChainerMN job does.

    Example::

        trainer.extend(extensions.LogReport())
        trainer.extend(chainer_tb.TensorboardReport())
    """

    def __init__(
        self,
        entries: str | Iterable[str] | None = None,
        log_report: str | LogReport = "LogReport",
        tensorboard_out: str | os.PathLike[str] = "tb",
        *,
        step: Literal["iteration", "epoch"] = "iteration",
        triggers: TriggersArgument = None,
        hparams: object = None,
        charts: ChartsArgument = None,
        enabled: bool | None = None,
    ) -> None:
        super().__init__(entries, log_report, enabled)
        if step not in ("iteration", "epoch"):
            raise ValueError(f'step must be "iteration" or "epoch", not {step!r}.')
        self._out = local_path(tensorboard_out, "tensorboard_out")
        self._step = step
        self._throttle = Throttle(triggers)
        self._hparams = None if hparams is None else plain_hparams(hparams)
        self._charts = check_charts(charts)
        self._folder = Path()
        self._inbox: reporting.Inbox = {}
        self._polled_at: int | None = None
        self._run: Run | None = None

    def _prepare(self, trainer: Trainer) -> None:
        self._folder = (local_path(trainer.out, "The trainer's out") / self._out).absolute()
        # Only a test: the trainer calls no `finalize` if a later `initialize` fails.
        with contextlib.suppress(OSError):
            FolderLock(self._folder).release()
        check_writable(self._folder, "tensorboard_out")
        reporting.set_inbox(trainer, self._inbox, is_open=True)

    def _start(self) -> None:
        self._open_run()

    def _open_run(self) -> Run:
        if self._run is not None and self._run.interrupted:
            # Ctrl-C struck in the middle of a write. A resume from here finds what is missing.
            self._state = self._run.state()
            self._close_run()
        if self._run is None:
            curves = Curves(self._selection, self._step, self._charts, self._warn)
            sections = {}
            if self._hparams is not None:
                sections = {"hparams": self._hparams, **environment.describe()}
            log = self._source.log
            self._run = Run(
                self._folder, self._state, log, curves, Configuration(sections), self._warn
            )
            self._run.forward(log, self._trainer.elapsed_time)
        return self._run

    def _close_run(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.close()

    def _forward(self) -> None:
        run, log = self._open_run(), self._source.log
        if run.forwarded < len(log):
            run.forward(log, self._trainer.elapsed_time)

    def _settle(self) -> None:
        super()._settle()
        iteration = self._trainer.updater.iteration
        if self._has_updated() and self._polled_at != iteration:
            self._polled_at = iteration
            self._throttle.poll(self._trainer, self._warn)
        if self._inbox:
            due = [item for item in self._inbox.items() if self._throttle.admit(*item)]
            self._inbox.clear()
            if due:
                self._forward()
                with reporting.muted():
                    rendered = [self._render(key, value) for key, value in due]
                self._open_run().add(iteration, [value for value in rendered if value])

    def _render(self, key: str, value: object) -> Rendered | None:
        run = self._open_run()
        if run.logs(key) or (run.would_log(key) and self._source.will_log(key, self._trainer)):
            problem = "the log has the same key, and the log wins. Report it under another key"
        elif isinstance(value, reporting.UnknownObserver):
            problem = (
                "its observer is not known to the reporter. Pass a link of the model, or call "
                "trainer.reporter.add_observer"
            )
        else:
            try:
                return render(key, value)
            except Exception as error:
                problem = str(error) if type(error) is ValueError else repr(error)
        self._warn(("value", key), f"The reported value {key!r} is skipped: {problem}.")
        return None

    def _checkpoint(self) -> None:
        self._forward()
        run = self._open_run()
        run.sync()
        self._state = run.state()

    def _save_more(self, serializer: chainer.Serializer) -> State:
        return {"throttle": self._throttle.save(serializer)}

    def _load_more(self, deserializer: chainer.Deserializer, saved: State) -> None:
        self._throttle.load(deserializer, saved.get("throttle", {}))

    def _abandon(self) -> None:
        self._inbox.clear()
        self._polled_at = None
        self._close_run()

    def _finish(self, failed: bool) -> None:
        if failed and self._run is None:
            return  # It could not start, and would only fail again.
        try:
            if self._has_updated():
                self._settle()
        finally:
            self._checkpoint()

    def _release(self) -> None:
        super()._release()
        reporting.set_inbox(self._trainer, self._inbox, is_open=False)


def require_reports(trainer: Trainer, extension: object) -> list[TensorboardReport]:
    """The trainer's TensorboardReports, for an extension that produces values for them."""
    reports = [e for e in internals.extensions_of(trainer) if isinstance(e, TensorboardReport)]
    if not reports:
        raise ValueError(
            f"{type(extension).__name__} needs a TensorboardReport to write for it. Add "
            "trainer.extend(chainer_tb.TensorboardReport())."
        )
    return reports

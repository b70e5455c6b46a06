"""The extension that gives a trainer's log, and what is reported, to a `Recorder`."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any, Callable, Iterable

import chainer
from chainer.training import Trainer
from chainer.training.extensions import LogReport

from ..._base.files import local_path
from ..._base.script_end import Ending
from ..._base.selection import Selection
from ..._base.warnings import WarnOnce, sparing
from ..._record import status
from ..._record.crash_page import crash_page
from ..._record.curves import Curves
from ..._record.dashboards.charts import ChartsArgument, check_charts
from ..._record.dashboards.hparams import plain_hparams
from ..._record.log_policy import LogPolicy
from ..._record.open_run import is_unused
from ..._record.recorder import Recorder
from ..._record.state import RunState
from ..._record.store.folder import RunFolder
from ..compat import internals
from ..trainer.failed_start import WatchedExtension
from ..trainer.folder_choice import FolderChoice
from ..trainer.log_follower import LogFollower, Sink
from ..trainer.log_source import LogSource
from ..trainer.loop import Loop
from ..trainer.pruning import unlogged_scores
from ..trainer.reported_values import ReportedValues
from ..trainer.settings import Settings
from ..trainer.snapshot_notes import SnapshotNotes
from ..trainer.throttle import Throttle, TriggersArgument


class TensorboardReport(WatchedExtension):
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
        hparams: A dict, `argparse.Namespace` or dataclass for the HParams dashboard. By
            default, the optimizers' settings, the batch size and the number of parameters.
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
        step: str = "iteration",
        triggers: TriggersArgument = None,
        hparams: object = None,
        charts: ChartsArgument = None,
        enabled: bool | None = None,
    ) -> None:
        if step not in ("iteration", "epoch"):
            raise ValueError(f'step must be "iteration" or "epoch", not {step!r}.')
        selection = Selection(entries)
        folder = FolderChoice(local_path(tensorboard_out, "tensorboard_out"))
        settings = Settings(plain_hparams({} if hparams is None else hparams), hparams is None)
        curves = Curves(selection, step, WarnOnce())
        sink = TensorboardSink(folder, curves, settings, Throttle(triggers), check_charts(charts))
        super().__init__(LogFollower(sink, LogSource(log_report), selection, enabled))


def require_report(trainer: Trainer, extension: object) -> TensorboardReport:
    """The trainer's first, for an extension that only produces values."""
    for each in internals.extensions_of(trainer).values():
        if isinstance(each, TensorboardReport):
            return each
    raise ValueError(
        f"{type(extension).__name__} needs a TensorboardReport to write for it. Add "
        "trainer.extend(chainer_tb.TensorboardReport())."
    )


class TensorboardSink(Sink):
    """Has a Recorder while the trainer runs. Before and after, it has only the run's state."""

    _recorder: Recorder
    _notes: SnapshotNotes | None = None
    _is_running = False
    #: The sink is open, but its folder is chosen only after the first update.
    _is_waiting = False

    def __init__(
        self,
        folder: FolderChoice,
        curves: Curves,
        settings: Settings,
        throttle: Throttle,
        charts: ChartsArgument = None,
    ) -> None:
        self._folder, self._curves, self._settings, self._charts = folder, curves, settings, charts
        self._warn = WarnOnce()
        self._reported = ReportedValues(throttle, self._warn)
        self._state = RunState()

    def prepare(self, loop: Loop, source: LogSource, enabled: bool) -> None:
        folder = self._folder.prepare(loop.trainer.out, enabled)
        self._loop, self._source = loop, source
        self._last_scores: list[dict[str, Any]] = []
        self._settings.record(loop.trainer)
        self._make_recorder(folder, enabled)

    def open(self) -> None:
        if self._folder.held:  # A snapshot was loaded during training, which must not stop.
            self._recorder.open(must=False)
        elif self._recorder.is_enabled:
            known = self._state.history, self._settings.hparams()
            is_lazy = not self._settings.is_complete
            self._is_waiting = is_lazy and self._folder.needs_parameter_count(*known)
            if not self._is_waiting:
                self._take_folder(self._open)
        if self._recorder.is_enabled and self._notes is None:
            self._notes = SnapshotNotes(self._loop.trainer, lambda: self._recorder)
        self._reported.catch_up(self._current(sync=False))

    def forward(self) -> None:
        if not self._is_waiting:
            self._recorder.update()
        self._reported.notice_mistakes()

    def end_iteration(self) -> None:
        if not self._settings.is_complete and self._loop.has_updated:
            self._settings.record(self._loop.trainer, has_updated=True)
            self._configure()
            self._stop_waiting()
            self._recorder.update(lambda run: run.append(-1, []))  # A new file for live readers.
        elif self._reported.inbox:
            self._stop_waiting()
        self._reported.end_iteration()

    def save(self, serializer: chainer.Serializer, may_write: bool) -> dict[str, Any]:
        if may_write:
            self._stop_waiting()
        state = self._current(sync=may_write) if self._is_running else self._state
        saved = self._reported.save(serializer, state, self._is_running)
        return {**saved, "recorded": self._settings.recorded}

    def load(self, deserializer: chainer.Deserializer | None, saved: dict[str, Any]) -> None:
        self._state = RunState.from_json(saved.get("place", {}))
        self._reported.load(deserializer, saved)
        if deserializer is None:
            self._settings.forget()
        else:
            self._settings.load(saved.get("recorded"), internals.calling_trainer())
        if self._is_running:
            self._configure()
            self._recorder.restore(self._state)

    def close(self, error: BaseException | None, is_open: bool) -> None:
        loop, is_saved = self._loop, False
        try:
            if self._notes is not None:
                notes, self._notes = self._notes, None
                loop.leave(notes, error)
            with sparing(error):
                self._stop_waiting()
                if not loop.has_started and self._recorder.is_enabled and status.is_failure(error):
                    self._take_folder(functools.partial(self._open_after_failure, error))
                    is_open = self._recorder.has_begun()
            if is_open and not self._settings.is_complete:
                self._recorder.configure(self._settings.hparams())
            if is_open and (error is not None or self._reported.inbox):
                if error is not None and loop.has_updated:
                    with sparing(error):
                        self.end_iteration()
                # What follows is not part of the state, so a resume sets it aside.
                self._state, is_saved = self._current(sync=True), True
                if error is not None and status.is_pruning(error):
                    with sparing(error):
                        self._last_scores = unlogged_scores(loop.trainer, self._source.log)
                self._reported.write_leftovers(crash_page(error))
            if is_open and error is None and self._recorder.is_enabled:
                self._reported.say_unserved()
                self._source.say_if_empty(loop.trainer)
        finally:
            self._reported.detach()
            try:
                self._recorder.close(Ending(error))
            finally:
                if error is None and not is_saved:
                    self._state = self._current(sync=False)
                self._folder.release()
                self._is_running = False
                del self._recorder

    def _take_folder(self, open_run: Callable[[Path], None]) -> None:
        if not self._folder.take(self._state.history, self._settings.hparams(), open_run):
            self._make_recorder(self._recorder.folder, enabled=False)

    def _stop_waiting(self) -> None:
        if self._is_waiting:
            self._is_waiting = False
            self._take_folder(self._open)

    def _open_after_failure(self, error: BaseException | None, folder: Path) -> None:
        """A start that has failed replaces no run, and takes no points off the charts."""
        if is_unused(folder):
            self._open(folder)
        elif RunFolder(folder).has_any(self._state.history):
            status.end(folder, Ending(error))

    def _open(self, folder: Path) -> None:
        if self._state.history and not RunFolder(folder).has_any(self._state.history):
            self._settings.begin_new_run()
            self._configure()
        if folder != self._recorder.folder:
            self._make_recorder(folder, enabled=True)
        self._recorder.open(must=True)

    def _make_recorder(self, folder: Path, enabled: bool) -> None:
        source, curves, trainer = self._source, self._curves, self._loop.trainer
        policy = LogPolicy(curves, self._entries, lambda: trainer.elapsed_time, self._warn)
        self._recorder, self._is_running = Recorder(folder, policy, self._warn, enabled), True
        self._recorder.configure(None, self._charts)
        self._configure()
        self._recorder.restore(self._state)
        self._reported.attach(
            self._loop, self._recorder, lambda k: source.will_log(k, trainer) and curves.writes(k)
        )

    def _entries(self) -> list[dict[str, Any]]:
        return self._source.log + self._last_scores if self._last_scores else self._source.log

    def _configure(self) -> None:
        """TensorBoard believes a run's first hyperparameters, so they wait until all are known."""
        is_complete = self._settings.is_complete
        self.has_more = not is_complete or self._reported.has_work
        self._recorder.configure(self._settings.hparams() if is_complete else None)

    def _current(self, sync: bool) -> RunState:
        return (self._recorder.checkpoint() if sync else self._recorder.state()) or RunState()

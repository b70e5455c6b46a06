"""The extension that gives a trainer's log, and what is reported, to a `Recorder`."""

from __future__ import annotations

import dataclasses
import os
import traceback
from pathlib import Path
from typing import Any, Callable, Iterable

import chainer
from chainer.training import Trainer
from chainer.training.extensions import LogReport

from ..._base.files import local_path, token
from ..._base.names import CRASH_PAGE
from ..._base.selection import Selection
from ..._base.warnings import WarnOnce, sparing
from ..._record import status
from ..._record.curves import Curves
from ..._record.dashboards.charts import ChartsArgument, check_charts
from ..._record.dashboards.hparams import plain_hparams
from ..._record.log_policy import LOG_WINS, LogPolicy
from ..._record.recorder import Recorder
from ..._record.state import RunState
from ..._record.store.folder import RunFolder
from ..._record.values.render import KINDS, skip
from ..._record.values.text import Text
from ..._record.writers import sharing
from ..compat import internals
from ..trainer import reporting
from ..trainer.folder_choice import FolderChoice
from ..trainer.log_follower import LogExtension, LogFollower, Sink
from ..trainer.log_source import LogSource
from ..trainer.loop import Loop
from ..trainer.settings import Settings
from ..trainer.snapshot_notes import SnapshotNotes
from ..trainer.throttle import Throttle, TriggersArgument
from ..trainer.triggers import say_unfired


class TensorboardReport(LogExtension):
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
        out = tensorboard_out
        if not isinstance(out, FolderChoice):
            out = FolderChoice(local_path(out, "tensorboard_out"))
        if not isinstance(hparams, Settings):
            hparams = Settings(plain_hparams({} if hparams is None else hparams), hparams is None)
        curves = Curves(selection, step, WarnOnce())
        sink = TensorboardSink(out, curves, Throttle(triggers), hparams)
        sink.charts = check_charts(charts)
        source = log_report if isinstance(log_report, LogSource) else LogSource(log_report)
        super().__init__(LogFollower(sink, source, selection, enabled))


def require_report(trainer: Trainer, extension: object) -> TensorboardReport:
    """The trainer's first, for an extension that only produces values."""
    for each in internals.extensions_of(trainer):
        if isinstance(each, TensorboardReport):
            return each
    raise ValueError(
        f"{type(extension).__name__} needs a TensorboardReport to write for it. Add "
        "trainer.extend(chainer_tb.TensorboardReport())."
    )


class TensorboardSink(Sink):
    """Has a Recorder while the trainer runs. Before and after, it has only the run's state."""

    charts: ChartsArgument = None
    _recorder: Recorder
    _notes: SnapshotNotes | None = None

    def __init__(
        self, folder_choice: FolderChoice, curves: Curves, throttle: Throttle, settings: Settings
    ) -> None:
        self._settings = settings
        self._folder_choice = folder_choice
        self._curves = curves
        self._throttle = throttle
        self._warn = WarnOnce()
        self._inbox = reporting.Inbox(self._lacks)
        self._state = RunState()
        self._is_running = self._holds_folder = self._awaits_update = False
        self._polled_at: int | None = None
        #: The snapshot was taken before the throttle had seen its iteration.
        self._is_behind = False
        #: The iteration of the last snapshot, and the name of the postscript that it looks for.
        self._postscript = (-1, "")

    def prepare(self, loop: Loop, source: LogSource, enabled: bool) -> None:
        trainer = loop.trainer
        self._out = local_path(trainer.out, "The trainer's out").absolute()
        if enabled:
            self._folder_choice.check(self._out)
        self._loop, self._source, self._enabled = loop, source, enabled
        self._settings.record(trainer)
        self._make_recorder(self._out / self._folder_choice.name)
        reporting.set_inbox(trainer, self._inbox, is_open=True)

    def open(self) -> None:
        trainer = self._loop.trainer
        if self._holds_folder:  # A snapshot was loaded during training, which must not stop.
            self._recorder.open(must=False)
        elif self._enabled and not self._folder_choice.open(
            self._out, self._state.history, self._open_folder
        ):
            self._enabled = False
            self._make_recorder(self._recorder.folder)
        if self._enabled and self._notes is None:
            self._notes = SnapshotNotes(trainer, self._recorder)
        # A postscript has brought the rest of the snapshot's iteration. The throttle follows.
        if self._is_behind:
            self._throttle.poll(trainer, self._warn)
            self._is_behind = False
        iteration, reported = trainer.updater.iteration, self._current(sync=False).reported.items()
        self._throttle.note_served([key for key, (_, step) in reported if step == iteration])

    def forward(self) -> None:
        self._recorder.update()
        for key, value in self._loop.trainer.observation.items():
            if isinstance(value, KINDS):  # A LogReport with `keys` has not looked at it.
                self._inbox.setdefault(key, reporting.WRONG_REPORT)

    def end_iteration(self) -> None:
        if self._awaits_update and self._loop.has_updated:
            self._settings.record(self._loop.trainer, has_updated=True)
            self._configure()
            self._recorder.update(lambda run: run.append(-1, []))  # A new file for live readers.
        if self._throttle:
            trainer = self._loop.trainer
            if self._loop.has_updated and self._polled_at != trainer.updater.iteration:
                self._throttle.poll(trainer, self._warn)
                self._polled_at = trainer.updater.iteration
        if self._inbox:
            iteration = self._loop.trainer.updater.iteration
            if self._write(iteration, self._throttle.admit) and self._postscript[0] == iteration:
                state, name = self._current(sync=True), self._postscript[1]
                self._recorder.update(lambda run: state.write_as_postscript(run.folder.path, name))

    def save(self, serializer: chainer.Serializer, may_write: bool) -> dict[str, Any]:
        state, is_behind = self._state, self._is_behind
        if self._is_running:
            state = self._current(sync=may_write)
            iteration = self._loop.trainer.updater.iteration
            if self._loop.has_updated:
                if self._postscript[0] != iteration:
                    self._postscript = iteration, f"{iteration:08d}-{token()}{token()}.json"
                state = dataclasses.replace(state, postscript=self._postscript[1])
                is_behind = bool(self._throttle) and self._polled_at != iteration
        throttle = self._throttle.save(serializer)
        saved = {"place": state.to_json(), "throttle": throttle, "unpolled": is_behind}
        return {**saved, "recorded": self._settings.recorded}

    def load(self, deserializer: chainer.Deserializer | None, saved: dict[str, Any]) -> None:
        self._state = RunState.from_json(saved.get("place", {}))
        self._is_behind = saved.get("unpolled", False)
        self._polled_at, self._postscript = None, (-1, "")
        self._inbox.clear()
        if deserializer is None:
            self._settings.forget()
        else:
            self._throttle.load(deserializer, saved.get("throttle", {}))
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
            if is_open and self._awaits_update:
                self._recorder.configure(self._settings.hparams())
            if is_open and (error is not None or self._inbox):
                if error is not None and loop.has_updated:
                    with sparing(error):
                        self.end_iteration()
                # What follows is not part of the state, so a resume sets it aside.
                self._state, is_saved = self._current(sync=True), True
                if error is not None and status.is_crash(error):
                    self._inbox[CRASH_PAGE] = reporting.Unthrottled(_page_of(error))
                self._write(loop.step, self._throttle.is_due)
            if is_open and error is None and self._enabled:
                self._say_what_was_never_due()
        finally:
            self._inbox.clear()
            reporting.set_inbox(loop.trainer, self._inbox, is_open=False)
            try:
                self._recorder.close(error)
            finally:
                if error is None and not is_saved:
                    self._state = self._current(sync=False)
                if self._holds_folder:
                    sharing.set_training(self._recorder.folder, False)
                self._is_running = self._holds_folder = False
                del self._recorder

    def _say_what_was_never_due(self) -> None:
        self._throttle.say_unserved(self._lacks)
        trainer, report = self._loop.trainer, self._source.report
        if trainer.updater.iteration and isinstance(report, LogReport) and not report.log:
            say_unfired("LogReport", internals.trigger_of(trainer, report))

    def _make_recorder(self, folder: Path) -> None:
        source, trainer = self._source, self._loop.trainer
        policy = LogPolicy(
            self._curves, lambda: source.report.log, lambda: trainer.elapsed_time, self._warn
        )
        self._recorder, self._is_running = Recorder(folder, policy, self._warn, self._enabled), True
        self._recorder.configure(None, self.charts)
        self._configure()
        self._recorder.restore(self._state)

    def _configure(self) -> None:
        """TensorBoard believes a run's first hyperparameters, so they wait until all are known."""
        self._awaits_update = not self._settings.is_complete
        self.has_more = self._awaits_update or bool(self._throttle) or self._inbox
        hparams = None if self._awaits_update else self._settings.hparams()
        self._recorder.configure(hparams)

    def _open_folder(self, folder: Path) -> None:
        sharing.refuse_writers(folder)  # Another `initialize` may have made one.
        if self._state.history and not RunFolder(folder).has_any(self._state.history):
            self._settings.begin_new_run()
            self._configure()
        if folder != self._recorder.folder:
            self._make_recorder(folder)
        self._recorder.open(must=True)
        self._holds_folder = True
        sharing.set_training(folder, True)

    def _current(self, sync: bool) -> RunState:
        return (self._recorder.checkpoint() if sync else self._recorder.state()) or RunState()

    def _write(self, step: int, admit: Callable[[str, object], bool]) -> bool:
        """Empties the inbox. Returns whether anything was due."""
        due = {
            key: value.value if isinstance(value, reporting.Unthrottled) else value
            for key, value in self._inbox.items()
            if admit(key, value)
        }
        self._inbox.clear()
        if self._enabled and due:
            self._recorder.write({k: v for k, v in due.items() if self._is_sound(k, v)}, step)
        return bool(due)

    def _is_sound(self, key: str, value: object) -> bool:
        if isinstance(value, reporting.Mistake):
            skip(key, value.problem, self._warn)
        elif self._source.will_log(key, self._loop.trainer) and self._curves.writes(key):
            skip(key, LOG_WINS, self._warn)
        else:
            return True
        return False

    def _lacks(self, key: str) -> bool:
        return self._enabled and not self._recorder.has(key)


def _page_of(error: BaseException) -> Text:
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    return Text(text if len(text) <= 200_000 else f"{text[:100_000]}\n...\n{text[-100_000:]}")

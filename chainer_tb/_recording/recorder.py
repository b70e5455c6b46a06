"""The one object that owns a run's folder."""

from __future__ import annotations

import atexit
import sys
import threading
import time
import weakref
from pathlib import Path
from typing import Any, Callable, Mapping

from .._compat.forks import after_fork
from .._dashboards import environment
from .._dashboards.charts import Charts, ChartsArgument, Drawn
from .._dashboards.configuration import Configuration
from .._store.lock import BusyError
from .._values.render import render
from .._warnings import WarnOnce
from . import status
from .attempts import Attempts, UnfinishedError
from .pending import Pending
from .policy import Policy, Write
from .run import Run
from .state import RunState


class Recorder:
    """Writes a run, survives the disk's failures, and gives the state for a snapshot.

    It opens the folder at the first write. Threads may share it.

    Attributes:
        lock: Held during each call.
    """

    def __init__(self, folder: Path, policy: Policy, warn: WarnOnce, enabled: bool = True) -> None:
        self.folder = folder
        self.lock = threading.RLock()
        self._policy = policy
        self._warn = warn
        self._enabled, self._is_forked = enabled, False
        self._hparams: dict[str, Any] | None = None
        self._configuration: Configuration | None = None
        self._charts = Charts()
        self._run: Run | None = None
        self.restore(None)
        _recorders.add(self)

    def restore(self, state: RunState | None) -> None:
        """Begins a new start at `state`. None continues from what the folder holds."""
        with self.lock:
            self._close_run()
            self._state, self._was_open, self._is_closed = state, False, False
            self._pending = Pending()
            self._attempts = Attempts(self.folder, self._reopen_later, self._warn)
            self._attempts.fatal = (BusyError,)  # Until the folder has been ours.
            self._policy.restart(state)

    def configure(self, hparams: dict[str, Any] | None, charts: ChartsArgument = None) -> None:
        """Replaces the hyperparameters and the charts, at the next write. None leaves either."""
        with self.lock:
            if hparams is not None:
                self._hparams, self._configuration = hparams, None
            if charts is not None:
                self._charts = Charts(charts, self._charts.drawn)
            self._check_at = 0.0

    def add_hparams(self, hparams: dict[str, Any]) -> None:
        with self.lock:
            self.configure({**(self._hparams or {}), **hparams})
            self.update()

    def add_charts(self, drawn: Drawn) -> None:
        with self.lock:
            self._charts.drawn.update(drawn)
            if self._run is not None:
                self._run.tags.layout.is_stale = True
            self.update(lambda run: run.append(-1, []))

    def open(self) -> None:
        """Opens the folder now, and raises if it cannot."""
        with self.lock:
            self._attempts.fatal = (Exception,)
            try:
                self.update()
            except (OSError, UnfinishedError) as error:
                raise OSError(
                    getattr(error, "errno", None),
                    f"Cannot prepare the folder {self.folder}: {error}. Nothing is lost. Free "
                    "some space or make the folder writable",
                ) from error

    def write(self, values: Mapping[str, Any], step: int | None, when: float | None = None) -> None:
        """Converts and writes values. Those that the disk refuses wait for a later call."""
        if not self._enabled:
            if self._is_forked:
                self._warn(
                    "fork", f"A forked process cannot write to {self.folder}. Its parent can."
                )
            return
        write = step, time.time() if when is None else float(when), render(values, self._warn)
        with self.lock:
            if self._is_closed:
                self.restore(None)
            if self._pending.steps:
                self._pending.add(write)
                self.update()
            elif not self._attempts.run(self._work, True, self._policy.write, write):
                self._pending.add(write)
                self.update(force=True)  # The numbers may fit without the other values.
            elif self._pending.steps:  # A signal handler wrote in the meantime.
                self.update()

    def update(self, then: Callable[[Run], None] | None = None, force: bool = False) -> None:
        """Writes the log's new entries and all that waits, and after that calls `then`."""

        def drain(run: Run, _: None) -> None:
            failure = self._pending.drain(run, self._policy, force)
            if failure is not None and run.is_deleted():
                raise failure
            if failure is not None:
                self._attempts.warn(failure)
            if then is not None:
                then(run)

        with self.lock:
            if self._enabled and not self._is_closed:
                self._check_at = 0.0 if force else self._check_at
                self._attempts.run(self._work, force, drain, None)

    def checkpoint(self) -> RunState | None:
        """Syncs everything to the disk, and returns the state."""
        with self.lock:
            self.update(self._sync, force=True)
            return self.state()

    def flush(self) -> None:
        """Syncs everything to the disk, but does not open a folder for nothing."""
        if self._was_open or self._pending.steps or self._state or self._hparams is not None:
            self.checkpoint()

    def state(self) -> RunState | None:
        """What a snapshot needs to come back to now. A signal handler may ask at any moment."""
        if self._run is None:
            return self._state
        state = self._run.state()
        state.complete = not (self._attempts.is_busy or self._attempts.has_failed)
        self._policy.describe(state)
        return state

    def has(self, key: str) -> bool:
        """Whether a value was written under `key`, or waits to be. The log does not count."""
        is_written = self._run is not None and key in self._run.tags.reported
        return is_written or key in self._pending.steps

    def close(self, error: BaseException | None) -> None:
        """Ends the start. `error` is what ended the run, if anything did."""
        with self.lock:
            if self._is_closed or self._attempts.is_reentered():
                return
            has_plans = error is None and (self._state or self._hparams is not None)
            try:
                if self._was_open or self._pending.steps or has_plans:
                    self.update(lambda run: self._sync(run, is_last=True), force=True)
                if self._run is not None:
                    status.write(self.folder, status.after(error))
            finally:
                self._pending.report_losses(self.folder, self._policy.count_unwritten())
                self._pending = Pending()
                self._state, self._is_closed = self.state(), True
                self._close_run()

    def close_at_exit(self) -> None:
        """Many loops never close. An uncaught exception is in `sys.last_value` by now."""
        if self._run is not None or self._pending.steps:
            self.close(None if hasattr(sys, "ps1") else getattr(sys, "last_value", None))

    def disown(self) -> None:
        """Stops writing in a forked child, which shares the parent's open files."""
        self.lock = threading.RLock()  # Another thread may have held it.
        self._is_forked, self._enabled = self._enabled or self._is_forked, False
        self.restore(self.state())

    def _work(self, job: Callable[[Run, Any], None], argument: Write | None) -> None:
        run = self._run
        if run is None or time.monotonic() > self._check_at:
            run = self._checked_run()
        try:
            self._policy.catch_up(run)
            job(run, argument)
        except OSError:
            if not run.is_deleted():
                raise
            self._check_at = 0.0
            self._work(job, argument)

    def _checked_run(self) -> Run:
        """The run, open and configured. Once a second, this notices a deleted folder."""
        if self._run is not None and self._run.is_deleted():
            self._reopen_later()
        if self._configuration is None:
            sections = {} if self._hparams is None else environment.describe(self._hparams)
            self._configuration = Configuration(sections)
        if self._run is None:
            run = Run(self.folder, self._charts, self._warn)
            try:
                run.announce()
                self._policy.open(run, self._state, self._configuration)
            except BaseException:
                run.close()
                raise
            status.write(self.folder, status.UNFINISHED)
            self._run, self._was_open, self._attempts.fatal = run, True, ()
        self._run.configure(self._configuration, self._charts)
        self._check_at = time.monotonic() + 1
        return self._run

    def _sync(self, run: Run, is_last: bool = False) -> None:
        self._policy.flush(run)
        if is_last and run.tags.layout.is_stale:
            run.append(-1, [], can_wait=False)
        run.appender.sync()

    def _reopen_later(self) -> None:
        """Closes the run, so that the next write opens it again from what the files hold."""
        run, state = self._run, self.state()
        if run is None or state is None:
            return
        is_deleted = run.is_deleted()
        if is_deleted:
            run.recreate()
            left = [file for file in state.history if run.folder.file(file[0]).exists()]
            if left != state.history:  # The log has to fill the gaps, so it is drawn anew.
                state.history, state.settings = left, None
        self._pending.recover(run)
        state.complete, self._state = False, state
        self._close_run()
        if is_deleted:
            self._warn(
                "deleted",
                f"{self.folder} was deleted or moved during the run. It is made again, with the "
                "curves of the log and all that the newest event files held.",
            )

    def _close_run(self) -> None:
        run, self._run, self._check_at = self._run, None, 0.0
        if run is not None:
            run.close()


_recorders: weakref.WeakSet[Recorder] = weakref.WeakSet()
atexit.register(lambda: list(map(Recorder.close_at_exit, list(_recorders))))
after_fork(_recorders, Recorder.disown)

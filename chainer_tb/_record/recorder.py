"""The one object that owns a run's folder."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import threading
import time
from pathlib import Path
from typing import Any, Callable, Mapping

from .._base.masking import learn_surroundings
from .._base.names import CRASH_PAGE
from .._base.process_hooks import after_fork
from .._base.script_end import Ending, at_exit, watch
from .._base.warnings import WarnOnce
from . import status
from .attempts import DONE, RUNNING, Attempts, UnfinishedError, warn_of_failure
from .crash_page import add_crash_page, has_only_crash_page
from .dashboards import environment
from .dashboards.charts import Charts, ChartsArgument, Drawn
from .dashboards.configuration import Configuration, hparams_in
from .open_run import Run, is_unused
from .pending import Action, Pending
from .policy import Policy
from .state import RunState
from .store.lock import BusyError
from .tags import Tag
from .values.base import Values
from .values.render import render


class Stage(enum.Enum):
    """A start goes from NEW through BEGUN to CLOSED. The other two stages are final."""

    NEW = "This start has not opened the folder yet."
    BEGUN = "This start has opened the folder. After a failure, the next write opens it again."
    CLOSED = "The start has ended."
    DISABLED = "It was told not to write."
    FORKED = "This is a forked child, and the folder is its parent's."


_NEW, _BEGUN, _CLOSED, _DISABLED, _FORKED = Stage  # Looking up a member of an enum is slow.
_WRITING, _OFF = (_NEW, _BEGUN), (_DISABLED, _FORKED)


class Recorder:
    """Writes a run, survives the disk's failures, and gives the state for a snapshot.

    It opens the folder at the first write. Threads may share it.

    Args:
        before_opening: Raises OSError for as long as the folder must not be opened.

    Attributes:
        lock: Held during each call.
        complete_hparams: Takes those that were given, and returns those to write.
    """

    def __init__(
        self,
        folder: Path,
        policy: Policy,
        warn: WarnOnce,
        enabled: bool = True,
        before_opening: Callable[[], None] = lambda: None,
    ) -> None:
        self.folder = folder
        self.lock = threading.RLock()
        self.complete_hparams: Callable[[Any], dict[str, Any] | None] = lambda given: given
        self._policy = policy
        self._warn = warn
        self._before_opening = before_opening
        self._stage = _NEW if enabled else _DISABLED
        self._run: Run | None = None
        #: The run of the last start, which the next can reuse if the files have not changed.
        self._suspended: Run | None = None
        self._pending = Pending()
        self.reset()
        learn_surroundings()  # A text may repeat a password from the command line.
        watch()
        at_exit[self] = Recorder._close_at_exit
        after_fork(self, Recorder._disown)

    def reset(self) -> None:
        """Forgets the hyperparameters and the charts, and begins a start without a snapshot."""
        self._hparams: dict[str, Any] | None = None
        self._configuration: Configuration | None = None
        self._charts = Charts()
        self.restore(None)

    def restore(self, state: RunState | None) -> None:
        """Begins a new start at `state`. None continues from what the folder holds."""
        with self.lock:
            with contextlib.suppress(OSError, BusyError):
                self._reopen_later()
            self._close_run()
            self._state, self._stage = state, self._stage if self._stage in _OFF else _NEW
            self._pending = self._pending.up_to({} if state is None else state.waiting)
            self._attempts = Attempts(self._reopen_later, self._on_failure)
            self._policy.restart()

    def configure(self, hparams: dict[str, Any] | None, charts: ChartsArgument = None) -> None:
        """Replaces the hyperparameters and the charts, at the next write. None leaves either."""
        with self.lock:
            if hparams is not None:
                self._hparams, self._configuration = hparams, None
            if charts is not None:
                self._charts = Charts(charts, self._charts.drawn)
            self._check_at = 0.0

    def add_hparams(self, hparams: dict[str, Any]) -> None:
        """Adds to the hyperparameters of this start, or else to those that the run has."""
        with self.lock:
            earlier = hparams_in(self.folder) if self._hparams is None else self._hparams
            self.configure({**(earlier or {}), **hparams})
            self.update()

    def add_charts(self, drawn: Drawn) -> None:
        with self.lock:
            self._charts.drawn.update(drawn)
            if self._run is not None:
                self._run.tags.layout.is_stale = True
            self.update(lambda run: run.append(-1, []))

    def open(self, must: bool) -> None:
        """Opens the folder now. If that fails, it raises if it `must` open, and else warns."""
        with self.lock:
            try:
                if must and self._stage is _NEW:
                    self._open_run()
            except (OSError, UnfinishedError) as error:
                raise OSError(
                    getattr(error, "errno", None),
                    f"Cannot prepare the folder {self.folder}: {error}. Nothing is lost. Free "
                    "some space or make the folder writable",
                ) from error
            if self._stage is _NEW:
                self._stage = _BEGUN
            self.update()

    def write(
        self, values: Mapping[str, Any], step: int | None, when: float | None = None
    ) -> Values:
        """Converts, writes and returns values. Those that the disk refuses wait."""
        if self._stage in _OFF:
            return {}
        write = step, time.time() if when is None else float(when), render(values, self._warn)
        with self.lock:
            if self._stage is _CLOSED:  # By the exit handler.
                self.restore(None)
            if self._pending.has_items:
                self._pending.add(write)
                self.update()
            elif not self._attempts.run(self._work, True, self._policy.write, write):
                self._pending.add(write)
                self.update(force=True)  # The numbers may fit without the other values.
            elif self._pending.has_items:  # A signal handler wrote in the meantime.
                self.update()
            if self._policy.is_flush_due:
                self.update(self._policy.flush)
        return write[2]

    def enqueue(self, action: Action) -> None:
        """Makes the next call do `action`, after the writes that already wait."""
        with self.lock:
            self._pending.add_action(action)

    def update(self, then: Action | None = None, force: bool = False) -> None:
        """Writes the log's new entries and all that waits, and after that calls `then`."""
        with self.lock:
            if self._stage in _WRITING:
                if force:
                    self._check_at = 0.0
                job = self._drain if then or self._pending.has_items else None
                self._attempts.run(self._work, force, job, (then, force))

    def checkpoint(self) -> RunState | None:
        """Syncs everything to the disk, and returns the state."""
        with self.lock:
            self.update(self._sync, force=True)
            return self.state()

    def flush(self) -> None:
        """Syncs everything to the disk, but does not open a folder for nothing."""
        if self.has_begun() or self._state or self._hparams is not None:
            self.checkpoint()

    def state(self) -> RunState | None:
        """What a snapshot needs to come back to now. A signal handler may ask at any moment."""
        state = self._state if self._run is None else self._describe(self._run)
        if not self._pending.steps:
            return state
        state = state or RunState(by_step=True)
        return dataclasses.replace(state, waiting={**state.waiting, **self._pending.steps})

    @property
    def is_enabled(self) -> bool:
        return self._stage is not _DISABLED

    @property
    def used_at(self) -> float:
        """When it last wrote or tried to, by `time.monotonic`."""
        return self._attempts.started

    def has_begun(self) -> bool:
        """Whether this start has written anything, or has tried to."""
        return self._stage is _BEGUN or self._pending.has_items

    def is_reentered(self) -> bool:
        """Whether the caller is a signal handler that has interrupted a write."""
        return self._attempts.state is RUNNING

    def tags(self) -> Mapping[str, Tag]:
        """What the open run holds, apart from the log."""
        return {} if self._run is None else self._run.tags.reported

    def has(self, key: str) -> bool:
        """Whether a value was written under `key`, or waits to be. The log does not count."""
        return key in self.tags() or key in self._pending.steps

    def close(self, ending: Ending) -> None:
        """Ends the start."""
        error = ending.error
        with self.lock:
            if self._stage not in _WRITING or self.is_reentered():
                return
            has_plans = error is None and (self._state or self._hparams is not None)
            try:
                if self.has_begun() or has_plans:
                    self.update(lambda run: self._sync(run, is_last=True), force=True)
                if self._run is not None:
                    self._run.end_status(ending)
                elif error is not None:
                    self._note_early_failure(error)
            finally:
                entries = self._policy.count_unwritten() if self._attempts.has_failed else 0
                self._pending.report_losses(self.folder, entries)
                self._pending = Pending()
                self._state, self._stage = self.state(), _CLOSED
                if self._run is not None and self._state is not None and self._state.complete:
                    self._suspended, self._run = self._run, None
                    self._suspended.suspend()
                self._close_run()

    def fail_closed_run(self, error: BaseException, first: Configuration | None = None) -> None:
        """Opens the folder only for its status and crash page. A new run gets `first` as well."""
        with contextlib.suppress(OSError, BusyError, UnfinishedError):  # noqa: SIM117
            with contextlib.closing(Run(self.folder, self._charts, self._warn)) as run:
                status.end(self.folder, Ending(error))
                if not run.restore(None, first or None):
                    run.recount(for_loop=True)
                if CRASH_PAGE in run.tags.reported:
                    run.drop(lambda key, step: key == CRASH_PAGE)
                add_crash_page(run, error)

    def _close_at_exit(self, ending: Ending) -> None:
        """A Trainer on a daemon thread may still be running, and then it has not finished."""
        if self._run is not None or self._pending.has_items:
            self.close(Ending(ending.error, is_seen=False))

    def _disown(self) -> None:
        """Stops writing in a forked child, which shares the parent's open files."""
        self.lock = threading.RLock()  # Another thread may have held it.
        self._stage = _DISABLED if self._stage is _DISABLED else _FORKED
        self._state, self._pending = self.state(), Pending()
        self._close_run()

    def _note_early_failure(self, error: BaseException) -> None:
        """A start that never wrote has a status too, unless the folder is another run's."""
        with contextlib.suppress(OSError):
            is_free = is_unused(self.folder) or has_only_crash_page(self.folder)
            if is_free and (status.is_failure(error) or status.is_pruning(error)):
                self.fail_closed_run(error, self._configured())

    def _on_failure(self, error: Exception) -> None:
        if self._stage is _NEW and isinstance(error, BusyError):
            raise error  # The folder is another run's, so waiting would not help.
        warn_of_failure(self.folder, self._warn, error)

    def _work(self, job: Callable[[Run, Any], None] | None, argument: object) -> None:
        run = self._run
        if run is None or self._attempts.started >= self._check_at:
            run = self._checked_run()
        try:
            self._policy.catch_up(run)
            if job is not None:
                job(run, argument)
        except OSError:
            if not run.is_deleted():
                raise
            self._check_at = 0.0
            self._work(job, argument)

    def _drain(self, run: Run, options: tuple[Action | None, bool]) -> None:
        then, force = options
        failure = self._pending.drain(run, self._policy, force)
        if failure is not None:
            if run.is_deleted():
                raise failure
            self._on_failure(failure)
        if then is not None:
            then(run)

    def _checked_run(self) -> Run:
        """The run, open and configured. Once a second, this notices a deleted folder."""
        if self._run is not None and self._run.is_deleted():
            self._reopen_later()
        run = self._run or self._open_run()
        run.configure(self._configured(), self._charts)
        self._check_at = time.monotonic() + 1
        return run

    def _open_run(self) -> Run:
        configuration = self._configured()
        self._before_opening()
        run, self._suspended = self._suspended, None
        if run is None or self._state is not None or not run.resume():
            run = Run(self.folder, self._charts, self._warn)
        try:
            run.announce()
            self._policy.open(run, self._state, configuration)
        except BaseException:
            run.close()
            raise
        self._run, self._stage = run, _BEGUN
        return run

    def _configured(self) -> Configuration:
        if self._configuration is None:
            hparams = self.complete_hparams(self._hparams)
            sections = {} if hparams is None else environment.describe(hparams)
            self._configuration = Configuration(sections)
        return self._configuration

    def _describe(self, run: Run) -> RunState:
        state = run.state()
        state.complete = self._attempts.state is DONE and not self._attempts.has_failed
        self._policy.describe(state)
        return state

    def _sync(self, run: Run, is_last: bool = False) -> None:
        self._policy.flush(run)
        if is_last and run.tags.layout.is_stale:
            run.append(-1, [], can_wait=False)
        run.appender.sync()

    def _reopen_later(self) -> None:
        """Closes the run, so that the next write opens it again from what the files hold."""
        run = self._run
        if run is None:
            return
        run.finish_revision()
        state = self._describe(run)
        is_deleted = run.is_deleted()
        if is_deleted:
            run.recreate()
            left = [file for file in state.history if run.folder.file(file[0]).exists()]
            if left != state.history:
                state.history = left
                self._policy.forget_history(state)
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

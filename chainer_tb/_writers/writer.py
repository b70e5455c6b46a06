"""The one object that owns a run's folder and goes into a snapshot."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
import traceback
import weakref
from types import FrameType
from typing import Any, Callable, Mapping

import chainer

from .._dashboards import environment
from .._dashboards.charts import ChartsArgument, check_charts
from .._dashboards.configuration import Configuration
from .._dashboards.hparams import plain_hparams
from .._files import Retry, local_path
from .._numbers import whole_step
from .._recording import snapshots, status
from .._recording.log_policy import LogPolicy
from .._recording.run import Run, check_folder
from .._recording.state import RunState
from .._recording.step_policy import StepPolicy
from .._recording.waiting import Waiting
from .._store.lock import BusyError
from .._values.render import render
from .._warnings import WarnOnce, sparing


class Writer:
    """Writes a run for TensorBoard from your own loop, and keeps it exact through restarts.

    Making one changes nothing on disk. If a snapshot is loaded into it, the folder goes back to
    that moment. If not, it resumes by step: a write that meets an earlier start's point of its
    key, at its step or later, takes the run back to just before that point.

    Args:
        path: The run's folder.
        hparams: A dict, `argparse.Namespace` or dataclass for the HParams dashboard. Without it,
            the run keeps those that it has.
        charts: More charts for the Custom Scalars dashboard, as for `TensorboardReport`.
        enabled: Whether to write. Under ChainerMN, pass ``comm.rank == 0``.

    Example::

        with chainer_tb.Writer("result/tb", hparams=args) as writer:
            for step in range(start, stop):
                writer.write({"loss": loss, "input": chainer_tb.Image(x)}, step)
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        hparams: object = None,
        charts: ChartsArgument = None,
        enabled: bool = True,
    ) -> None:
        if enabled not in (True, False):
            raise TypeError(f"enabled must be True or False, not {enabled!r}.")
        self._folder = local_path(path, "path").absolute()
        self._hparams = None if hparams is None else plain_hparams(hparams)
        self._charts: Any = check_charts(charts)
        self._enabled = enabled
        self._warn = WarnOnce()
        #: Where the run opens. None is wherever the folder stands.
        self._state: RunState | None = None
        #: How it goes on from there: as a loop's run, or as a trainer's.
        self._rule: StepPolicy | LogPolicy = StepPolicy(True, self._warn)
        self._run: Run | None = None
        self._waiting = Waiting()
        self._lock = threading.RLock()
        #: The call that is changing the run. Only an exception leaves it set.
        self._busy: FrameType | None = None
        self._retry: Retry | None = None
        self._look_at = 0.0
        self._was_open = self._is_closed = self._is_forked = False
        if enabled:
            check_folder(self._folder, "path")
        _writers.add(self)

    def write(self, values: Mapping[str, Any], step: int) -> None:
        """Writes `values` at `step`. They have reached the operating system when this returns.

        Args:
            values: By key: numbers, 0-d arrays and Variables, values such as `Image`, and links,
                which give the histograms and norms of their parameters.
            step: A whole number from 0 up. Each key has its own axis, on which it should rise.
        """
        if not (type(values) is dict or isinstance(values, Mapping)):
            raise TypeError(f"values must be a dict from key to value, not {values!r:.60}.")
        whole = whole_step(step)
        if whole is None:
            raise ValueError(f"step must be a whole number from 0 up, not {step!r:.60}.")
        self._write(values, whole)

    def serialize(self, serializer: chainer.AbstractSerializer) -> None:
        """Saves or loads the run's place, for `save_npz`, `load_npz` or your own `serialize`."""
        if snapshots.is_saving(serializer):
            state = self._checkpoint()
            snapshots.save_state(serializer, {} if state is None else {"place": state.to_json()})
        else:
            saved = snapshots.load_state(serializer)
            if "place" in saved:
                self._start(RunState.from_json(saved["place"]))

    def flush(self) -> None:
        """Makes what was written survive a power cut, too. Saving and closing do the same."""
        if self._was_open or self._waiting or self._state or self._hparams is not None:
            self._checkpoint()

    def close(self) -> None:
        """Lets go of the folder. Writing again after this is a new start."""
        self._close(None)

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with sparing(error):
            self._close(error)

    # The methods from here to `_close` also serve TensorboardReport.

    def _write(self, values: Mapping[str, Any], step: int, when: float | None = None) -> None:
        if self._is_forked:
            self._warn("fork", f"A forked process cannot write to {self._folder}. Its parent can.")
        if not self._enabled:
            return
        rendered = render(values.items(), self._warn)
        with self._lock:
            if self._is_closed:
                self._start(None)
            self._waiting.add(step, when, rendered, self._run)
            self._work()

    def _start(self, state: RunState | None, log: LogPolicy | None = None) -> None:
        """Forgets this start, and makes the run go on from `state`, following `log` if given."""
        with self._lock:
            self._let_go()
            self._waiting.clear()
            self._state, self._was_open, self._is_closed = state, False, False
            self._rule = log or StepPolicy(state is None or state.by_step, self._warn)

    def _work(self, job: Callable[[Run], object] | None = None, must: bool = False) -> None:
        """Opens the run if need be, writes what is new, then does `job`.

        A disk that fails costs a warning, unless the work `must` be done.
        """
        with self._lock:
            if self._busy is not None:
                if self._is_reentered():
                    return
                self._reopen_later()
                self._busy = None
            if self._is_closed or not self._enabled:
                return
            if self._retry is not None and job is None and not self._retry.is_due():
                return
            self._busy, now = sys._getframe(), time.monotonic()
            try:
                run = self._run
                if run is None or job is not None or now > self._look_at:
                    run = self._open()
                    self._look_at = now + 1
                self._rule.catch_up(run)
                while self._waiting:
                    self._waiting.write_first(run, self._rule.write)
                if job is not None:
                    job(run)
                self._busy = self._retry = None
            except (OSError, BusyError) as error:
                if self._run is not None and self._run.is_torn:
                    self._reopen_later()
                self._busy, self._retry = None, Retry()
                self._retry.failed(now)
                if must or (isinstance(error, BusyError) and not self._was_open):
                    self._waiting.clear()
                    raise
                self._warn_about_disk(error)

    def _checkpoint(self) -> RunState | None:
        """Makes all safe on disk, and returns what a snapshot needs to come back to now."""

        def make_safe(run: Run) -> None:
            self._rule.settle(run)
            run.appender.flush(sync=True)

        with self._lock:
            self._work(make_safe)
            return self._describe()

    def _describe(self) -> RunState | None:
        """The same state, without writing. A signal handler may ask at any moment."""
        if self._run is None:
            return self._state
        state = self._run.state()
        state.complete = state.complete and self._busy is None
        self._rule.describe(state)
        return state

    def _last_step(self, key: str) -> int | None:
        """Of a key that the open run has, other than a log's."""
        last = None if self._run is None else self._run.tags.reported.get(key)
        return None if last is None else last[1]

    def _close(self, error: BaseException | None) -> None:
        """`error` is what ended the run, if anything did."""

        def finish(run: Run) -> None:
            self._rule.settle(run)
            run.write_layout()
            run.appender.flush(sync=True)
            run.appender.write_what_fits()
            status.record(self._folder, error)

        with self._lock:
            if self._is_reentered():
                return
            has_plans = error is None and (self._state or self._hparams is not None)
            try:
                if self._was_open or self._waiting or has_plans:
                    self._work(finish)
            finally:
                self._state, self._is_closed = self._describe(), True
                self._waiting.give_up(self._run, self._folder)
                self._let_go()

    def _open(self) -> Run:
        if self._run is not None and self._run.appender.is_gone():
            self._run.put_back()
            self._reopen_later()
            self._warn(
                "gone",
                f"{self._folder} was deleted or moved during the run. It is made again, with the "
                "curves of the log and all that the newest event file held.",
            )
        if self._run is None:
            run = Run(self._folder, self._charts, self._warn, self._warn_about_disk)
            with run.opening():
                self._rule.open(run, self._state, self._configuration())
            self._run, self._was_open = run, True
        return self._run

    def _configuration(self) -> Configuration:
        return Configuration({} if self._hparams is None else environment.describe(self._hparams))

    def _reopen_later(self) -> None:
        """Memory and the files may disagree. Opening the run again finds what they hold."""
        if self._run is not None:
            state = self._describe()
            assert state is not None
            state.complete = False
            left = [file for file in state.history if self._run.folder.file(file[0]).exists()]
            if left != state.history:  # The log has to fill the gaps, so it is drawn anew.
                state.history, state.settings = left, None
            self._state = state
            self._waiting.lose(self._run)
            self._let_go()

    def _let_go(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.close()

    def _is_reentered(self) -> bool:
        """Whether this is a signal handler, and the code that it interrupted is at work."""
        frames = traceback.walk_stack(sys._getframe())
        return self._busy is not None and any(frame is self._busy for frame, _ in frames)

    def _warn_about_disk(self, error: Exception) -> None:
        self._warn(
            "disk",
            f"Cannot write to {self._folder}: {error}. Training goes on, and what was missed will "
            "follow when writing works again.",
        )


_writers: weakref.WeakSet[Writer] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Many loops never close. An uncaught exception is in `sys.last_value` by now."""
    for writer in list(_writers):
        if writer._run is not None or writer._waiting:
            writer._close(None if hasattr(sys, "ps1") else getattr(sys, "last_value", None))


def _disown_all() -> None:
    """A forked child shares the parent's open files, and another thread may have held the lock."""
    for writer in list(_writers):
        writer._lock = threading.RLock()
        writer._state, writer._is_forked = writer._describe(), writer._enabled or writer._is_forked
        writer._enabled = False
        writer._waiting.clear()
        writer._let_go()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_all)

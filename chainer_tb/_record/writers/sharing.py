"""One writer's share of a run."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import weakref
from pathlib import Path
from typing import Any, Mapping

from ..._base.process_hooks import is_forked
from ..._base.warnings import say
from ..dashboards.charts import ChartsArgument
from ..recorder import Recorder
from ..state import RunState
from ..store.lock import BusyError
from .shared_run import SharedRun, folders


class Share:
    """One writer's share of its folder's Recorder. It ends at `close`, or when it is dropped.

    Args:
        argument: The name of the argument that gave `folder`, for messages.
    """

    _shared: SharedRun
    _finalizer: weakref.finalize[Any, Any]
    #: The exception that was already being handled when the share began.
    _earlier_error: BaseException | None

    def __init__(
        self,
        folder: Path,
        argument: str,
        enabled: bool,
        hparams: dict[str, Any] | None = None,
        charts: ChartsArgument = None,
    ) -> None:
        self._folder, self._argument, self._enabled = folder, argument, enabled
        self._hparams, self._charts = hparams, charts
        self._last_state: RunState | None = None
        self._is_open = False
        self._join()

    @property
    def recorder(self) -> Recorder:
        """Using it after `close` opens the share again, as a new writer would."""
        if not self._is_open:
            self._join()
        return self._shared.recorder

    def write(self, values: Mapping[str, Any], step: int | None, when: float | None = None) -> None:
        if not self._is_open:
            self._join()
        self._shared.active[id(self)] = threading.current_thread()
        self._shared.recorder.write(values, step, when)

    def purge(self, step: int) -> None:
        self.recorder.enqueue(functools.partial(self._shared.policy.purge, step=step))
        self.recorder.update()

    def flush(self) -> None:
        if self._is_open:
            self.recorder.flush()

    def checkpoint(self) -> RunState | None:
        return self.recorder.checkpoint() if self._is_open else self._last_state

    def close(self, error: BaseException | None) -> None:
        """`error` is what ended the writer's work, if anything did."""
        recorder = self._shared.recorder
        with recorder.lock:
            if self._is_open and not recorder.is_reentered():
                self._is_open, self._earlier_error = False, None
                self._finalizer.detach()
                self._shared.leave(id(self), error)
                self._last_state = recorder.state()

    def current_error(self) -> BaseException | None:
        """The exception that a ``finally`` or ``except`` block around the caller is running for."""
        error = sys.exc_info()[1]
        is_normal = isinstance(error, (StopIteration, GeneratorExit))  # An iterator's usual end.
        return None if is_normal or error is self._earlier_error else error

    def _join(self) -> None:
        folder = self._folder
        shared = folders.shared_run(folder) if self._enabled else SharedRun(folder, False)
        with shared.recorder.lock:
            if not self._is_open:
                shared.join(id(self), self._argument)
                shared.recorder.configure(self._hparams, self._charts)
                self._shared, self._earlier_error = shared, sys.exc_info()[1]
                self._finalizer = weakref.finalize(self, shared.drop, id(self))
                self._finalizer.atexit = False  # The Recorder's exit handler knows how it ended.
                self._is_open = True


def share_or_own_run(folder: Path, argument: str, enabled: bool) -> Share:
    """In a forked child, a folder that another process holds gives way to a run inside it.

    Scripts for tensorboardX open a writer on one folder in each of their workers.
    """
    if not (is_forked() and enabled):
        return Share(folder, argument, enabled)
    with contextlib.suppress(BusyError):
        share = Share(folder, argument, enabled)
        share.recorder.update()  # Takes the lock, before another worker does.
        return share
    own = folder / f"process-{os.getpid()}"
    say(f"another process is writing to {folder}, so this one's run is {own}")
    return Share(own, argument, enabled)

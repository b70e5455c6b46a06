"""One writer's share of a run."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
import threading
import weakref
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping

from ..._base.process_hooks import after_fork, is_forked
from ..._base.script_end import Ending, ending_so_far, interruption
from ..dashboards.charts import ChartsArgument
from ..recorder import Recorder
from ..state import RunState
from ..store.lock import BusyError
from ..values.base import Values
from .shared_run import SharedRun, folders

#: Each is told of every writer that opens. `chainer-tb run` adds one.
listeners: list[Callable[[Recorder], None]] = []
_numbers = itertools.count()


class Share:
    """One writer's share of its folder's Recorder. It ends at `close`, or when it is dropped.

    Args:
        argument: The name of the argument that gave `folder`, for messages.

    Attributes:
        keys: Those that it has written since it was last opened.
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
        self._is_open = self._is_inherited = False
        self._join()
        after_fork(self, Share._inherit)

    @property
    def recorder(self) -> Recorder:
        """Using it after `close` opens the share again, as a new writer would."""
        if not self._is_open or self._is_inherited:
            self._join()
        return self._shared.recorder

    def write(
        self, values: Mapping[str, Any], step: int | None, when: float | None = None
    ) -> Values:
        if not self._is_open or self._is_inherited:
            self._join()
        self._shared.active[self._number] = threading.current_thread()
        written = self._shared.recorder.write(values, step, when)
        self.keys.update(written)
        return written

    def purge(self, step: int, keys: Iterable[str] | None = None) -> None:
        self.recorder.enqueue(functools.partial(self._shared.policy.purge, step=step, keys=keys))
        self.recorder.update()

    def before_closing(self, last_write: Callable[[], None]) -> None:
        """Calls `last_write` when the run closes, unless an error closes it."""
        self._shared.last_write = last_write

    def flush(self) -> None:
        if self._is_open:
            self._shared.recorder.flush()

    def checkpoint(self) -> RunState | None:
        return self._shared.recorder.checkpoint() if self._is_open else self._last_state

    def is_waiting(self) -> bool:
        """Whether some values wait for the disk."""
        state = self.checkpoint() if self._is_open else None
        return state is not None and bool(state.waiting)

    def close(self, ending: Ending) -> None:
        recorder = self._shared.recorder
        with recorder.lock:
            if self._is_open and not (self._is_inherited or recorder.is_reentered()):
                self._is_open, self._earlier_error = False, None
                self._finalizer.detach()
                self._shared.leave(self._number, ending)
                self._last_state = recorder.state()

    def current_ending(self) -> Ending:
        """What a call of `close` means. It may be in a ``finally`` block or a signal handler."""
        error = sys.exc_info()[1]
        is_normal = isinstance(error, (StopIteration, GeneratorExit))  # An iterator's usual end.
        if error is None or is_normal or error is self._earlier_error:
            error = interruption(None) or ending_so_far().error
        return Ending(error)

    def _inherit(self) -> None:
        """In a forked child, the run and its ending are the parent's."""
        self._is_inherited = self._enabled
        self._finalizer.detach()

    def _join(self) -> None:
        if self._is_inherited:  # The parent may still write, even if it has not yet.
            self._folder = folders.own_folder_in(self._folder)
            self._is_open = self._is_inherited = False
        folder = self._folder
        shared = folders.shared_run(folder) if self._enabled else SharedRun(folder, False)
        for listener in listeners:
            listener(shared.recorder)
        with shared.recorder.lock:
            if not self._is_open:
                self._number = next(_numbers)
                shared.join(self._number, self._argument)
                shared.recorder.configure(self._hparams, self._charts)
                self._shared, self.keys = shared, shared.writers[self._number]
                self._earlier_error = sys.exc_info()[1]
                self._finalizer = weakref.finalize(self, shared.drop, self._number)
                self._finalizer.atexit = False  # Our own exit handler knows how it ended.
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
    return Share(folders.own_folder_in(folder), argument, enabled)

"""Who holds a folder in this process. The lock file keeps other processes out.

Every `Writer` and `SummaryWriter` on a folder shares one Recorder. A `TensorboardReport` holds
its folder alone.
"""

from __future__ import annotations

import collections
import errno
import functools
import gc
import threading
import weakref
from pathlib import Path
from typing import MutableMapping

from ..._base.process_hooks import after_fork
from ..._base.warnings import WarnOnce, sparing
from ..open_run import check_folder
from ..recorder import Recorder
from ..step_policy import StepPolicy
from ..store.lock import BusyError

_WAY_OUT = "give it another folder, or pass its values to chainer_tb.report"


class SharedRun:
    """A folder's Recorder, and the writers that use it. A writer is known by a number."""

    def __init__(self, folder: Path, enabled: bool) -> None:
        self._warn = WarnOnce()
        self.policy = StepPolicy(self._warn)
        self.recorder = Recorder(folder, self.policy, self._warn, enabled, self._yield_to_trainer)
        self.writers: set[int] = set()
        #: The writers that were made or have written in this start, and on which thread.
        self.active: dict[int, threading.Thread] = {}
        self._enabled = enabled
        self._error: BaseException | None = None

    def join(self, writer: int, argument: str) -> None:
        recorder = self.recorder
        with recorder.lock:
            if not self.writers:
                if self._enabled and recorder.folder not in folders.training:
                    check_folder(recorder.folder, argument)
                self._warn.forget()
                recorder.reset()
            if not self._has_other_threads():
                self.active, self._error = {}, None
                if recorder.has_begun():
                    recorder.enqueue(self.policy.begin)
            self.writers.add(writer)
            self.active[writer] = threading.current_thread()

    def leave(self, writer: int, error: BaseException | None) -> None:
        recorder = self.recorder
        with recorder.lock, sparing(error):
            self.writers.discard(writer)
            was_active = self.active.pop(writer, None) is not None
            self._error = self._error or error
            if not self.writers:
                error, self._error = self._error, None
                folders.keep_in_memory(self)
                recorder.close(error)
            elif recorder.has_begun():
                if was_active and not self.active:  # The others are left over, as in a notebook.
                    error, self._error = self._error, None
                    recorder.enqueue(functools.partial(self.policy.end_training, error=error))
                recorder.checkpoint()

    def drop(self, writer: int) -> None:
        """A writer that is dropped has finished. If it never wrote, it changes nothing."""
        with self.recorder.lock:
            if self.writers == {writer} and not self.recorder.has_begun():
                self.recorder.reset()
            self.leave(writer, None)

    def _has_other_threads(self) -> bool:
        """Writers side by side are one start. The main thread does not wait for ended threads."""
        this = threading.current_thread()
        others = (thread for thread in list(self.active.values()) if thread is not this)
        return any(this is not threading.main_thread() or other.is_alive() for other in others)

    def _yield_to_trainer(self) -> None:
        """Raising at the writer would stop training, so its values wait as on a full disk."""
        if self.recorder.folder in folders.training:
            cause = f"a TensorboardReport holds it while training runs. For this writer, {_WAY_OUT}"
            raise OSError(errno.EBUSY, cause)


class _Folders:
    """The folders that this process writes to."""

    def __init__(self) -> None:
        #: Every folder written so far, also by the parent of a forked process.
        self._used: set[Path] = set()
        self._forget_holders()
        after_fork(self, _Folders._forget_holders)

    def _forget_holders(self) -> None:
        self._lock = threading.RLock()
        self._runs: MutableMapping[Path, SharedRun] = weakref.WeakValueDictionary()
        self._recently_closed: collections.deque[SharedRun] = collections.deque(maxlen=32)
        self.training: set[Path] = set()

    def shared_run(self, folder: Path) -> SharedRun:
        with self._lock:
            self._used.add(folder)
            return self._runs.get(folder) or self._runs.setdefault(folder, SharedRun(folder, True))

    def keep_in_memory(self, run: SharedRun) -> None:
        """Keeps a closed run, so that a new writer for each epoch need not read it again."""
        if run not in self._recently_closed:
            self._recently_closed.append(run)

    def refuse_writers(self, folder: Path) -> None:
        """Raises if a writer has the folder that a `TensorboardReport` needs."""
        if self._has_writers(folder):
            gc.collect()  # Only this tells a writer in use from one that is garbage in a cycle.
        if self._has_writers(folder):
            raise BusyError(
                f"A Writer or SummaryWriter is open on {folder}, which TensorboardReport needs for "
                f"itself. Close the writer before training, {_WAY_OUT}."
            )

    def set_training(self, folder: Path, is_training: bool) -> None:
        """Notes whether a `TensorboardReport` holds `folder`."""
        (self.training.add if is_training else self.training.discard)(folder.resolve())
        self._used.add(folder.resolve())

    def was_used(self, folder: Path) -> bool:
        return folder.resolve() in self._used

    def _has_writers(self, folder: Path) -> bool:
        shared = self._runs.get(folder.resolve())
        return shared is not None and bool(shared.writers)


folders = _Folders()

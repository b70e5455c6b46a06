"""Who holds a folder in this process. The lock file keeps other processes out.

Every `Writer` and `SummaryWriter` on a folder shares one Recorder. A `TensorboardReport` holds
its folder alone.
"""

from __future__ import annotations

import collections
import contextlib
import errno
import functools
import gc
import os
import threading
import time
import weakref
from pathlib import Path
from typing import Callable, MutableMapping

from ..._base.files import Stamp, new_folder, numbered, stamp_of
from ..._base.process_hooks import after_fork
from ..._base.script_end import UNSEEN, Ending, at_exit, at_thread_error, ending_so_far
from ..._base.warnings import WarnOnce, say, sparing
from .. import status
from ..open_run import check_folder
from ..recorder import Recorder
from ..step_policy import StepPolicy
from ..store.lock import BusyError

_WAY_OUT = "give it another folder, or pass its values to chainer_tb.report"


class SharedRun:
    """A folder's Recorder, and the writers that use it. A writer is known by a number.

    Attributes:
        writers: The open writers, each with the keys that it has written.
        active: The writers that were made or have written in this start, and on which thread.
        made_at: When this process made its first writer on the folder, by `time.monotonic`.
    """

    def __init__(self, folder: Path, enabled: bool) -> None:
        self._warn = WarnOnce()
        self.policy = StepPolicy(self._warn, self._keys_of_open_writers)
        self.recorder = Recorder(folder, self.policy, self._warn, enabled, self._yield_to_trainer)
        self.writers: dict[int, set[str]] = {}
        self.active: dict[int, threading.Thread] = {}
        self.last_write: Callable[[], None] | None = None
        self._enabled = enabled
        #: The first error among the writers of this start.
        self._error: BaseException | None = None
        #: What each writer had written when this start began.
        self._keys_before: dict[int, frozenset[str]] = {}
        self._closed_keys: set[str] = set()
        self.made_at, self._was_closed = time.monotonic(), False
        #: If a writer for each epoch has just closed: its thread, and the status file that it left.
        self._between_epochs: threading.Thread | None = None
        self._status_left: Stamp | None = None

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
                self._keys_before = {each: frozenset(keys) for each, keys in self.writers.items()}
                if recorder.has_begun():
                    recorder.enqueue(self.policy.begin)
            self.writers[writer] = set()
            self.active[writer] = threading.current_thread()

    def leave(self, writer: int, ending: Ending) -> None:
        recorder = self.recorder
        with recorder.lock, sparing(ending.error):
            keys = self.writers.pop(writer, set())
            self._closed_keys |= keys
            was_active = self.active.pop(writer, None) is not None
            self._error = self._error or ending.error
            if not self.writers:
                self._close(ending)
            elif recorder.has_begun():
                # As in a notebook, the others are left over if this one has written their keys.
                others = (not each or each & keys for each in self.writers.values())
                if was_active and not self.active and all(others):
                    self._end_training(ending)
                    self._error = None
                recorder.checkpoint()

    def drop(self, writer: int) -> None:
        """The script has let go of a writer. If that never wrote, it changes nothing."""
        with self.recorder.lock:
            ending = self._own_ending(ending_so_far())
            is_unused = self.writers.keys() == {writer} and not self.recorder.has_begun()
            if is_unused and not ending.error:
                self.recorder.reset()
            self.leave(writer, ending)

    def end_process(self, ending: Ending) -> None:
        """Closes what the script left open, as many loops do."""
        with self.recorder.lock:
            ending, thread = self._own_ending(ending), self._between_epochs
            if self.writers and (self.recorder.has_begun() or ending.error):
                self._close(ending)
            if thread and (thread is threading.main_thread() or thread.is_alive()):
                self._fail_between_epochs(ending)

    def end_thread(self, ending: Ending) -> None:
        """The current thread is dying of an error. Others may go on with its writer."""
        this = threading.current_thread()
        if this in list(self.active.values()) and not self._has_successor():
            with self.recorder.lock:
                self._error = self._error or ending.error
                if self.recorder.has_begun():
                    self._end_training(ending)
                    self.recorder.update()
        if self._between_epochs is this:
            self._fail_between_epochs(self._own_ending(ending))

    def _close(self, ending: Ending) -> None:
        error, self._error = self._error or ending.error, None
        last_write, self.last_write = self.last_write, None
        if last_write is not None and error is None:
            last_write()
        has_begun = self.recorder.has_begun()
        if has_begun and error is not None:
            self.recorder.update(functools.partial(self.policy.note_crash, error=error))
        folders.keep_in_memory(self)
        self.recorder.close(Ending(error, ending.is_seen))
        if ending.error and not has_begun:  # The next epoch failed before its first write.
            self._fail_between_epochs(ending)
        elif has_begun:
            is_reopened = self._was_closed and error is None and self.policy.has_continued()
            self._between_epochs, self._was_closed = None, True
            if is_reopened:
                self._between_epochs = threading.current_thread()
                self._status_left = stamp_of(self.recorder.folder / status.NAME)

    def _end_training(self, ending: Ending) -> None:
        ending = Ending(self._error, ending.is_seen)
        self.recorder.enqueue(functools.partial(self.policy.end_training, ending=ending))

    def _fail_between_epochs(self, ending: Ending) -> None:
        """Another process may have resumed the run since, and then its status stays."""
        is_as_left = self._status_left == stamp_of(self.recorder.folder / status.NAME)
        if ending.error and self._between_epochs and is_as_left:
            self.recorder.fail_closed_run(ending.error)

    def _own_ending(self, ending: Ending) -> Ending:
        """What the ending of the script or of a thread proves about this run."""
        is_elsewhere = self.active and threading.main_thread() not in list(self.active.values())
        if ending is UNSEEN or (is_elsewhere and ending.error is None) or self._has_successor():
            return UNSEEN
        return ending

    def _has_successor(self) -> bool:
        """Whether the script has moved on to another trial: a later run with some of our keys."""
        later = [run for run in folders.runs() if run.made_at > self.recorder.used_at > 0]
        return any(not run.written_keys().isdisjoint(self.written_keys()) for run in later)

    def written_keys(self) -> set[str]:
        """All that this process has written here."""
        return self._closed_keys.union(*self.writers.values())

    def _keys_of_open_writers(self) -> frozenset[str]:
        still_open = (keys for each, keys in self._keys_before.items() if each in self.writers)
        return frozenset().union(*still_open)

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
        at_exit[self] = _Folders._end_process
        at_thread_error.append(self._end_thread)

    def _forget_holders(self) -> None:
        self._lock = threading.RLock()
        self._runs: MutableMapping[Path, SharedRun] = weakref.WeakValueDictionary()
        self._recently_closed: collections.deque[SharedRun] = collections.deque(maxlen=32)
        self._own: dict[Path, Path] = {}
        self.training: set[Path] = set()

    def shared_run(self, folder: Path) -> SharedRun:
        with self._lock:
            self._used.add(folder)
            return self._runs.get(folder) or self._runs.setdefault(folder, SharedRun(folder, True))

    def runs(self) -> list[SharedRun]:
        with self._lock:
            return list(self._runs.values())

    def own_folder_in(self, folder: Path) -> Path:
        """The run of this forked process, inside one that another process has."""
        with self._lock:
            if folder not in self._own:
                own = self._own[folder] = new_folder(numbered(f"{folder}/process-{os.getpid()}"))
                say(f"another process has {folder}, so this one's run is {own}")
            return self._own[folder]

    def keep_in_memory(self, run: SharedRun) -> None:
        """Keeps a closed run, so that a new writer for each epoch need not read it again."""
        with contextlib.suppress(ValueError):
            self._recently_closed.remove(run)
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

    def forget(self, folder: Path) -> None:
        """Its run is deleted."""
        self._used.discard(folder.resolve())

    def _end_process(self, ending: Ending) -> None:
        for run in self.runs():
            run.end_process(ending)

    def _end_thread(self, ending: Ending) -> None:
        for run in self.runs():
            run.end_thread(ending)

    def _has_writers(self, folder: Path) -> bool:
        shared = self._runs.get(folder.resolve())
        return shared is not None and bool(shared.writers)


folders = _Folders()

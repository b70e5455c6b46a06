"""One live writer to a folder."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import weakref
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_TRIES = 40
_PAUSE_SECONDS = 0.05


class FolderBusyError(RuntimeError):
    """Another writer holds the folder."""


class FolderLock:
    """A lock that the operating system drops when its process ends, however it ends."""

    def __init__(self, folder: Path) -> None:
        self._file = (folder / ".chainer_tb.lock").open("ab", buffering=0)
        _held.add(self)
        # A worker that was forked a moment ago, or a conversion, lets go very soon.
        for _ in range(_TRIES):
            if self._try():
                return
            time.sleep(_PAUSE_SECONDS)
        self.release()
        raise FolderBusyError(
            f"Another run is writing to {folder}. Stop it, or give this run its own folder."
        )

    def _try(self) -> bool:
        try:
            if sys.platform != "win32":
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:
            pass  # A file system without locks: writing matters more than the guard.
        return True

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()


_held: weakref.WeakSet[FolderLock] = weakref.WeakSet()


def _drop_inherited_locks() -> None:
    """A forked iterator worker can outlive a killed run, and must not keep its lock."""
    for lock in list(_held):
        lock.release()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_drop_inherited_locks)

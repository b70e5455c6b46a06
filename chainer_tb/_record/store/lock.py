"""One live writer to a folder or a file.

This is not `filelock`, which truncates the lock file even when it is refused, and whose release
in a forked child would unlock the parent too.
"""

from __future__ import annotations

import contextlib
import io
import os
import sys
import time
from pathlib import Path

from ..._base.files import token
from ..._base.process_hooks import after_fork

if sys.platform != "win32":
    import fcntl

#: The lock of a run's folder.
LOCK_NAME = ".chainer_tb.lock"

_TRIES = 40
_PAUSE_SECONDS = 0.05


class BusyError(RuntimeError):
    """Another writer holds the lock."""


class Lock:
    """A lock that the operating system drops when its process ends, however it ends.

    Args:
        path: The file that is locked.
        guarded: What a refusal names.
    """

    def __init__(self, path: Path, guarded: Path) -> None:
        self._file = io.FileIO(str(path), "a")
        after_fork(self, Lock.release)  # An iterator's worker can outlive a killed run.
        # A worker that was forked a moment ago, or a conversion, releases it very soon.
        for _ in range(_TRIES):
            if _try(self._file):
                return
            time.sleep(_PAUSE_SECONDS)
        is_shared = self._is_shared()
        self.release()
        raise BusyError(
            f"Another run is writing to {guarded}. Stop it, close its Writer, or give this run "
            "its own folder."
            + (f" If this is a hard-linked copy of a live run, delete {path}." if is_shared else "")
        )

    @classmethod
    def check(cls, path: Path, guarded: Path) -> None:
        """Raises BusyError if the lock is held. Changes nothing."""
        with contextlib.suppress(OSError):
            if path.exists():
                cls(path, guarded).release()

    @classmethod
    def take(cls, path: Path, guarded: Path) -> Lock:
        """Takes the lock, and keeps it from blocking a copy that ``cp -al`` made."""
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = cls(path, guarded)
        if not lock._is_shared():
            return lock
        fresh = path.with_name(f"{path.name}.{token()}")
        own = cls(fresh, guarded)
        os.replace(fresh, path)
        lock.release()
        return own

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()

    def _is_shared(self) -> bool:
        return sys.platform != "win32" and os.fstat(self._file.fileno()).st_nlink > 1


def _try(file: io.FileIO) -> bool:
    try:
        if sys.platform != "win32":
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # A file system without locks: writing matters more than the guard.
    return True

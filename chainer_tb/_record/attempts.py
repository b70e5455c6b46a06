"""The one rule for failures. `Recorder` and `CSVReport` both follow it."""

from __future__ import annotations

import inspect
import time
import traceback
from pathlib import Path
from typing import Any, Callable

from .._base.warnings import WarnOnce
from .store.lock import BusyError


class UnfinishedError(Exception):
    """The disk failed half way through a change. Opening the files again finishes it."""


class Backoff:
    """Spaces out attempts that fail slowly, so that they take at most 1% of the time."""

    def __init__(self) -> None:
        self._due_at = 0.0

    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    def note_failure(self, started: float) -> None:
        """`started` is the attempt's `time.monotonic()`."""
        now = time.monotonic()
        self._due_at = now + 100 * (now - started) if now - started > 0.002 else 0.0


class Attempts:
    """Runs each attempt to write to `path`, and decides what its failure means.

    An OSError means that nothing was written. It costs one warning, and the owner tries again
    later. After any other exception, Ctrl-C included, memory and the files may disagree. So the
    next attempt first calls `close`, and the owner opens the files again.

    Attributes:
        is_busy: An attempt is running, or the last one was cut short.
        has_failed: The last attempt met a disk that failed.
        started: When the last attempt began, by `time.monotonic`.
        fatal: The errors that are raised to the caller, and not turned into a warning.
    """

    def __init__(self, path: Path, close: Callable[[], None], warn: WarnOnce) -> None:
        self.is_busy = self.has_failed = False
        self.started = 0.0
        self.fatal: tuple[type[Exception], ...] = ()
        self._path = path
        self._close = close
        self._warn = warn
        self._backoff = Backoff()

    def run(self, work: Callable[..., None], force: bool, *args: Any) -> bool:
        """Calls `work(*args)`, and returns whether it succeeded. `force` ignores the backoff."""
        if self.has_failed and not (force or self._backoff.is_due()):
            return False
        if self.is_busy and self.is_reentered():
            return False
        must_close, self.is_busy, self.started = self.is_busy, True, time.monotonic()
        try:
            if must_close:
                self._close()
                must_close = False
            work(*args)
        except (OSError, BusyError, UnfinishedError) as error:
            self._backoff.note_failure(self.started)
            self.has_failed = True
            self.is_busy = must_close or isinstance(error, UnfinishedError)
            if isinstance(error, self.fatal):
                raise
            self.warn(error)
            return False
        self.is_busy = self.has_failed = False
        return True

    def is_reentered(self) -> bool:
        """Whether the caller is a signal handler that has interrupted an attempt."""
        if not self.is_busy:
            return False
        frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
        # A call of `run` that has set this variable is past its checks, and at work.
        attempts = (frame.f_locals for frame in frames if frame.f_code is Attempts.run.__code__)
        return any(each["self"] is self and "must_close" in each for each in attempts)

    def warn(self, error: Exception) -> None:
        self._warn(
            "disk",
            f"Cannot write to {self._path}: {error}. Training goes on, and what was missed will "
            "follow when writing works again.",
        )

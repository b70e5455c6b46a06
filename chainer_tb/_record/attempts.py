"""The one rule for failures. `Recorder` and `CSVReport` both follow it."""

from __future__ import annotations

import enum
import time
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


class AttemptState(enum.Enum):
    DONE = "The last attempt wrote all or nothing."
    RUNNING = "An attempt is under way, so only a signal handler can be calling."
    CUT_SHORT = "The last attempt stopped half way, so memory and the files may disagree."


DONE, RUNNING, CUT_SHORT = AttemptState  # Looking up a member of an enum is slow.


class Attempts:
    """Runs each attempt to write, and decides what its failure means.

    An OSError means that nothing was written. It goes to `on_failure`, and the owner tries again
    later. Any other exception, Ctrl-C included, cuts the attempt short. The next one then first
    calls `close`, and the owner opens the files again.

    Attributes:
        has_failed: The last attempt met a disk that failed.
        started: When the last attempt began, by `time.monotonic`.
    """

    def __init__(self, close: Callable[[], None], on_failure: Callable[[Exception], None]) -> None:
        self.state, self.has_failed, self.started = DONE, False, 0.0
        self._close = close
        self._on_failure = on_failure
        self._backoff = Backoff()

    def run(self, work: Callable[..., None], force: bool, *args: Any) -> bool:
        """Calls `work(*args)`, and returns whether it succeeded. `force` ignores the backoff."""
        if self.state is RUNNING or (self.has_failed and not (force or self._backoff.is_due())):
            return False
        try:
            return self._attempt(work, args)
        except BaseException:
            if self.state is RUNNING:
                self.state = CUT_SHORT
            raise

    def _attempt(self, work: Callable[..., None], args: tuple[Any, ...]) -> bool:
        must_close, self.state = self.state is CUT_SHORT, RUNNING
        self.started = time.monotonic()
        try:
            if must_close:
                self._close()
                must_close = False
            work(*args)
        except (OSError, BusyError, UnfinishedError) as error:
            self._backoff.note_failure(self.started)
            is_half_done = must_close or isinstance(error, UnfinishedError)
            self.state, self.has_failed = CUT_SHORT if is_half_done else DONE, True
            self._on_failure(error)
            return False
        self.state, self.has_failed = DONE, False
        return True


def warn_of_failure(path: Path, warn: WarnOnce, error: Exception) -> None:
    warn(
        "disk",
        f"Cannot write to {path}: {error}. Training goes on, and what was missed will follow when "
        "writing works again.",
    )

"""Tells from a file's time in which iteration it was written."""

from __future__ import annotations

import bisect
import contextlib
import os
import tempfile
import time
from pathlib import Path


class Timeline:
    """The iterations since all files were last known, and when each ended."""

    def __init__(self, folder: Path) -> None:
        self._steps: list[int] = []
        self._ends: list[float] = []
        # A file server stamps a write with its own clock. A small difference is only its tick.
        self._offset = 0.0
        with contextlib.suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
            stamped = os.fstat(file.fileno()).st_mtime
            if abs(stamped - time.time()) > (0.1 if stamped % 1 else 2):
                self._offset = stamped - time.time()

    def end(self, step: int) -> None:
        self._steps.append(step)
        self._ends.append(time.time() + self._offset)

    def step_at(self, nanoseconds: int) -> int:
        place = bisect.bisect_left(self._ends, nanoseconds / 1e9, hi=len(self._ends) - 1)
        return self._steps[place]

    def forget(self) -> None:
        """All files are known, so any further change belongs to a later iteration."""
        self._steps, self._ends = [], []

"""What has changed in the table of runs, and which of that is worth a message."""

from __future__ import annotations

import time
from typing import Iterable, NamedTuple

from .rows import Row

_NOT_WORTH_A_MESSAGE = ("running", "unfinished", "unknown", "pruned")


class _Seen(NamedTuple):
    status: str
    #: What the status file says, if there is one.
    saved: str | None
    #: As text, since NaN differs from itself.
    best: str
    has_blown_up: bool
    status_time: float
    written_at: float


class News:
    def __init__(self) -> None:
        self._began, self._is_first = time.time(), True
        self._seen: dict[object, _Seen] = {}
        #: When each run had last written, as of its last stall.
        self._stalls: dict[object, float] = {}

    def since_last(self, rows: Iterable[Row]) -> tuple[list[Row], list[Row]]:
        """The rows whose status or best value is new, and those that are worth a message."""
        changed, ended = [], []
        for row in rows:
            main = row.main
            status_time = main.status.time if main.status else main.changed_at
            saved = main.status.word if main.status else None
            new = _Seen(
                row.status, saved, repr(row.best), row.has_blown_up, status_time, main.changed_at
            )
            old = self._seen.get(main.run.folder)
            if old is not None and old.saved and not saved:
                continue  # The status file is missing for a moment while it is replaced.
            self._seen[main.run.folder] = new
            is_ending = new.status not in _NOT_WORTH_A_MESSAGE and self._is_new(row, old, new)
            is_ending |= row.has_blown_up and not (old.has_blown_up if old else not row.is_live)
            if is_ending:
                ended.append(row)
            if is_ending or old is None or old[:4] != new[:4]:
                changed.append(row)
        self._is_first = False
        return changed, ended

    def _is_new(self, row: Row, old: _Seen | None, new: _Seen) -> bool:
        if new.status == "stalled":  # A process may be idle and busy by turns in one silence.
            before, self._stalls[row.path] = self._stalls.get(row.path), new.written_at
            return before != new.written_at
        if old is None:
            is_recent = not self._is_first and row.active_at > self._began
            return row.is_live or is_recent
        # It may have started and ended again since the last look.
        has_run_again = old.status_time != new.status_time and old.written_at != new.written_at
        return old.status != new.status or (has_run_again and new.status != "diverged")

"""Keeps a run's curves equal to a trainer's log. The log wins every key that it charts."""

from __future__ import annotations

import contextlib
import time
from typing import Callable, Sequence

from .._base.numbers import as_number
from .._base.warnings import WarnOnce
from .curves import Curves, Entry
from .dashboards.configuration import Configuration
from .open_run import Run
from .policy import Policy, Write
from .state import RunState
from .values.render import skip

LOG_WINS = "the log has the same key, and the log wins. Report it under another key"

_BATCH = 2000


class LogPolicy(Policy):
    """Resumes a trainer's run from its snapshot, and keeps the steps of every key rising.

    Args:
        curves: The encoder.
        get_log: Gives the log. Loading a snapshot replaces the list.
        get_elapsed: Gives the trainer's `elapsed_time`.
    """

    def __init__(
        self,
        curves: Curves,
        get_log: Callable[[], Sequence[Entry]],
        get_elapsed: Callable[[], float],
        warn: WarnOnce,
    ) -> None:
        self._forwarded = 0
        #: The events of the next entries, and how many entries. They stay until they are written.
        self._encoded: tuple[list[bytes], int] | None = None
        self._curves = curves
        self._get_log = get_log
        self._get_elapsed = get_elapsed
        self._warn = warn

    def open(self, run: Run, state: RunState | None, configuration: Configuration) -> None:
        """Restores `state`, and finds how much of the log the run then holds."""
        log, saved = self._get_log(), state or RunState()
        chosen = saved.read_postscript(run.folder.path) or saved
        is_counted = run.restore(chosen, configuration)
        are_curves_right = (
            saved.forwarded <= len(log)
            and _fingerprint(log, saved.forwarded) == saved.last_entry
            and chosen.settings == self._curves.settings
        )
        is_cut = True
        if chosen.steps and not are_curves_right:
            run.drop(lambda key, step: key in chosen.steps)
        elif chosen.steps and chosen.forwarded > len(log):  # Logged after the snapshot.
            last = {key: step for entry in log for key, step in self._curves.points(entry).items()}
            run.drop(lambda key, step: key in chosen.steps and step > last.get(key, -1))
        else:
            is_cut = False
        if is_counted and not is_cut:
            self._forwarded = min(chosen.forwarded, len(log)) if are_curves_right else 0
        else:
            run.recount()
            run.warn_of_missing(chosen)
            self._forwarded = self._count_written(log, run.tags.logged)
        self._encoded = None
        run.begin_status()
        # Hyperparameters that are still to come go first, or the next START would purge their page.
        if configuration:
            with contextlib.suppress(OSError):
                run.append(-1, [])  # Live readers learn of the resume from a new file.

    def forget_history(self, state: RunState) -> None:
        state.settings = None  # The log has to fill the gaps, so its curves are drawn anew.

    def catch_up(self, run: Run) -> None:
        log = self._get_log()
        while self._forwarded < len(log):
            if self._encoded is None:
                entries = log[self._forwarded : self._forwarded + _BATCH]
                if run.tags.reported:
                    self._claim(run, entries)
                now = time.time()
                events = self._curves.encode(entries, run.tags, now - self._get_elapsed(), now)
                self._encoded = events, len(entries)
            events, count = self._encoded
            run.append(run.tags.highest_logged, events)
            self._forwarded, self._encoded = self._forwarded + count, None

    def write(self, run: Run, write: Write) -> None:
        step, when, values = write
        assert step is not None
        admitted, logged, reported = {}, run.tags.logged, run.tags.reported
        for key, value in values.items():
            last = reported[key].highest if key in reported else -1
            if key in logged:
                skip(key, LOG_WINS, self._warn)
            elif step <= last:
                self._warn(
                    ("repeated step", key),
                    f"{key!r} is already written for iteration {last}, so the value at "
                    f"iteration {step} is skipped. Report it before the snapshot is taken.",
                )
            else:
                admitted[key] = value
        run.add(step, when, admitted)

    def count_unwritten(self) -> int:
        return max(0, len(self._get_log()) - self._forwarded)

    def describe(self, state: RunState) -> None:
        log = self._get_log()
        state.forwarded = min(self._forwarded, len(log))
        state.last_entry = _fingerprint(log, state.forwarded)
        state.settings = self._curves.settings

    def _claim(self, run: Run, entries: Sequence[Entry]) -> None:
        """Sets aside what was reported under keys that the log now has."""
        reported = run.tags.reported.keys()
        shared = [entry for entry in entries if not reported.isdisjoint(entry.keys())]
        taken = {key for entry in shared for key in self._curves.points(entry) if key in reported}
        if taken:
            run.drop(lambda key, step: key in taken)
            run.recount()
            for key in sorted(taken):
                skip(key, LOG_WINS, self._warn)

    def _count_written(self, log: Sequence[Entry], last: dict[str, int]) -> int:
        """How many entries at the start of `log` have nothing to add."""
        for count, entry in enumerate(log):
            if any(last.get(key, -1) < step for key, step in self._curves.points(entry).items()):
                return count
        return len(log)


def _fingerprint(log: Sequence[Entry], count: int) -> str | None:
    """Tells a log from another by the last of its first `count` entries."""
    keys = ("iteration", "elapsed_time")
    return repr([as_number(log[count - 1].get(key)) for key in keys]) if count else None

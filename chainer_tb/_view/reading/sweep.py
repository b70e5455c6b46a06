"""The table of runs, best first. `compare`, `watch` and the Runs tab all show this one."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import difflib
import math
import re
import time
from pathlib import Path
from typing import Any, Callable, Collection, NamedTuple, Sequence

from ..._base.masking import learn_surroundings
from ..._base.warnings import WarnOnce, listed
from ..logfiles.discovery import LOG_NAMES
from . import metrics
from .health import judge
from .rows import Row, hparam_columns, rows_of
from .runs import stored_runs
from .snapshot_search import SnapshotSearch
from .summary import RunSummary

#: The hyperparameters come between these.
FIRST_COLUMNS = ("run", "status", "last_step", "best", "best_step", "last")
LAST_COLUMNS = ("detail", "snapshot", "path")

#: The pause between two looks is this many times the work of one, within these seconds.
_REST, _MIN_PAUSE, _MAX_PAUSE = 35, 1.0, 30.0

#: Hears how many runs are done, of how many.
Progress = Callable[[int, int], None]


class Table(NamedTuple):
    #: None if there is nothing to rank by.
    by: str | None
    direction: str | None
    rows: list[Row]
    #: Every key of the runs, sorted.
    keys: list[str]
    #: Why the runs are not ranked. It is empty if they are, or if they have no scalars yet.
    problem: str
    #: What was guessed, by the option that settles it.
    guesses: dict[str, str]

    @property
    def title(self) -> str:
        if self.by is None:
            return "Not ranked" if self.keys else "Not ranked: no run has a scalar yet"
        first = "lowest" if self.direction == "min" else "highest"
        return f"By {self.by}, {first} first ({self.direction})"

    def hparams(self) -> dict[str, list[Any]]:
        """Those that differ."""
        runs = [row.hparams for row in self.rows]
        return {name: [each.get(name) for each in runs] for name in hparam_columns(runs)}

    def columns(self) -> dict[str, list[Any]]:
        """Of two with one name, the later column gets a prefix."""
        columns = {name: [getattr(row, name) for row in self.rows] for name in FIRST_COLUMNS}
        last = {name: [getattr(row, name) for row in self.rows] for name in LAST_COLUMNS}
        for prefix, more in ("hparams.", self.hparams()), ("run.", last):
            for name, cells in more.items():
                while name in columns:
                    name = prefix + name
                columns[name] = cells
        return columns


class Sweep:
    """The runs under some paths. It takes no lock and writes nothing.

    Attributes:
        pause: How many seconds to wait for the next `refresh`, so as to cost little.
    """

    def __init__(
        self, paths: Sequence[Path], warn: WarnOnce, log_names: Sequence[str] = LOG_NAMES
    ) -> None:
        self._paths, self._warn, self._log_names = paths, warn, log_names
        self._runs: dict[Path, tuple[RunSummary, SnapshotSearch]] = {}
        self.pause = _MIN_PAUSE

    def refresh(self, progress: Progress | None = None) -> None:
        """Finds new runs, and reads what was appended. A path may come and go."""
        began, known, runs = time.process_time(), self._runs, []
        learn_surroundings()
        paths = [path for path in self._paths if path.exists()]
        with contextlib.suppress(FileNotFoundError):
            runs = stored_runs(paths, self._log_names, self._warn) if paths else []
        self._runs = {
            run.folder: known.get(run.folder) or (RunSummary(self._warn), SnapshotSearch())
            for run in runs
        }
        for done, run in enumerate(runs):
            if progress is not None:
                progress(done, len(runs))
            self._runs[run.folder][0].refresh(run)
        rows = rows_of([summary for summary, _ in self._runs.values()])
        self._rows = sorted(rows, key=lambda row: _natural(row.run))
        judge(self._rows)
        if known:  # The first time, it has read everything.
            self.pause = min(max(_MIN_PAUSE, _REST * (time.process_time() - began)), _MAX_PAUSE)

    def table(self, by: str | None = None, direction: str | None = None) -> Table:
        """The runs as they were at the last `refresh`."""
        uses = collections.Counter(tag for row in self._rows for tag in row.tags)
        key, problem, guesses = by, "", {}
        choice = metrics.choose(uses) if by is None else None
        if choice is not None:
            key = choice.tag
            if choice.doubt:
                beside = f", beside {listed(choice.others)}" if choice.others else ""
                guesses["by"] = f"{choice.doubt}. Ranking by {key!r} is a guess{beside}."
        if key is None or not any(row.find(key) for row in self._rows):
            key, direction, problem = None, None, _say_what_there_is(by, uses)
        elif direction is None:
            direction = metrics.direction_of(key, uses)
            if direction is None:
                direction = "max"
                guesses["direction"] = (
                    f"The name {key!r} does not say which direction is better. Putting the "
                    "highest first is a guess."
                )
        rows = [self._ranked(row, key, direction) for row in self._rows]
        sign = 1 if direction == "min" else -1

        def order(row: Row) -> tuple[int, float]:
            best = row.best
            return (2, 0) if best is None else (1, 0) if math.isnan(best) else (0, sign * best)

        return Table(key, direction, sorted(rows, key=order), sorted(uses), problem, guesses)

    def _ranked(self, row: Row, key: str | None, direction: str | None) -> Row:
        curve = None if key is None else row.find(key)
        if key is None or curve is None:
            return row
        best = curve.best(direction)
        row = dataclasses.replace(row, best=math.nan, last=curve.last)
        if best is not None:
            row.best, row.best_step = best
            found = self._runs[row.main.run.folder][1].find(row.main, key, best)
            if found is not None:
                row.snapshot, row.snapshot_step = str(found.path), found.step
        return row


def _natural(name: str) -> list[Any]:
    """Sorts trial2 before trial10."""
    parts = re.split("([0-9]{1,100})", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _say_what_there_is(by: str | None, keys: Collection[str]) -> str:
    if not keys:
        return ""
    problem = "No key is called a loss or a score" if by is None else f"No run has {by!r}"
    close = difflib.get_close_matches(by or "", keys, 5, 0.4) or metrics.leading(keys, 5)
    return f"{problem}. Compare by one such as {listed(close or sorted(keys))}."

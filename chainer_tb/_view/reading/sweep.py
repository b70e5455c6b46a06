"""The table of runs, best first. `compare`, `watch` and the Runs tab all show this one."""

from __future__ import annotations

import collections
import contextlib
import copy
import difflib
import math
import re
import time
from pathlib import Path
from typing import Any, Callable, Collection, NamedTuple, Sequence

from ..._base.masking import learn_surroundings
from ..._base.warnings import KeptWarnings, WarnOnce, listed
from ..logfiles.discovery import LOG_NAMES
from . import metrics
from .code_versions import code_versions
from .health import judge
from .hparam_columns import hparam_columns
from .rows import Row, rows_of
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
    #: The names of the metric. There are none if there is nothing to rank by.
    by: list[str]
    direction: str | None
    rows: list[Row]
    #: Every key of the runs, sorted.
    keys: list[str]
    #: Why the runs are not ranked. It is empty if they are, or if they have no scalars yet.
    problem: str
    #: What was guessed, by the option that settles it.
    guesses: dict[str, str]

    @property
    def metric(self) -> str:
        return " or ".join(self.by)

    @property
    def title(self) -> str:
        if not self.by:
            return "Not ranked" if self.keys else "Not ranked: no run has a scalar yet"
        first = "lowest" if self.direction == "min" else "highest"
        return f"By {self.metric}, {first} first ({self.direction})"

    def hparams(self) -> dict[str, list[Any]]:
        """Those that differ."""
        runs = [row.hparams for row in self.rows]
        return {name: [each.get(name) for each in runs] for name in hparam_columns(runs)}

    def columns(self) -> dict[str, list[Any]]:
        first = {name: [getattr(row, name) for row in self.rows] for name in FIRST_COLUMNS}
        last = {name: [getattr(row, name) for row in self.rows] for name in LAST_COLUMNS}
        codes = code_versions([row.code for row in self.rows])
        code = {"code": codes} if len(set(codes) - {None}) > 1 else {}
        return joined_columns(first, self.hparams(), {**code, **last})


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
        self._warn_of_folders = KeptWarnings(warn)
        self.pause = _MIN_PAUSE

    @property
    def warnings(self) -> list[str]:
        """Those whose cause was still there at the last `refresh`."""
        of_runs = (each for summary, _ in self._runs.values() for each in summary.warnings)
        return [*self._warn_of_folders.messages, *of_runs]

    def refresh(self, progress: Progress | None = None) -> None:
        """Finds new runs, and reads what was appended. A path may come and go."""
        began, known, runs = time.process_time(), self._runs, []
        learn_surroundings()
        paths = [path for path in self._paths if path.exists()]
        self._warn_of_folders.forget()
        with contextlib.suppress(FileNotFoundError):
            runs = stored_runs(paths, self._log_names, self._warn_of_folders) if paths else []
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

    def table(self, by: Sequence[str] = (), direction: str | None = None) -> Table:
        """The runs as of the last `refresh`. Each is ranked by the first key that it has."""
        uses, guesses = _count_uses(self._rows), {}
        choice = None if by else metrics.choose(uses)
        if choice is not None and choice.doubt:
            beside = f", beside {listed(choice.others)}" if choice.others else ""
            guesses["by"] = f"{choice.doubt}. Ranking by {choice.tag!r} is a guess{beside}."
        asked = [choice.tag] if choice else list(dict.fromkeys(by))
        keys = [key for key in asked if any(row.find([key]) for row in self._rows)]
        missing = [key for key in asked if key not in keys]
        problem = "" if keys else _say_what_there_is(missing, uses)
        if keys and missing:
            guesses["by"] = f"No run has {listed(missing)}."
        if keys and direction is None:
            known = [metrics.direction_of(key, uses) for key in keys]
            direction, is_sure = max(known, key=lambda each: each[1])
            if len({each for each, is_sure in known if is_sure}) > 1:
                keys, problem = [], f"{listed(keys)} are not one metric: their directions differ."
            elif not is_sure:
                guesses["direction"] = (
                    f"The name {keys[0]!r} does not say which direction is better. Putting the "
                    f"{'lowest' if direction == 'min' else 'highest'} first is a guess."
                )
        rows = [self._ranked(row, keys, direction) for row in self._rows]
        rows.sort(key=lambda row: best_first(row.best, direction))
        return Table(keys, direction if keys else None, rows, sorted(uses), problem, guesses)

    def _ranked(self, row: Row, keys: list[str], direction: str | None) -> Row:
        row, remarks = copy.copy(row), []
        if any(key in part.retrained for part in row.summaries for key in keys):
            remarks.append("its points from before a retraining do not count")
        row.metric = row.find(keys)
        if row.metric is not None:
            part, tag = row.metric
            row.best, row.last = math.nan, part.tags[tag].last
            best = part.tags[tag].best(direction)
            if best is not None:
                row.best, row.best_step = best
                search = self._runs[part.run.folder][1]
                row.snapshot, remark = search.find(part, tag, direction, row.sound_until)
                remarks.append(remark)
        row.remark = "; ".join(filter(None, remarks))
        return row


def joined_columns(
    first: dict[str, list[Any]], hparams: dict[str, list[Any]], last: dict[str, list[Any]]
) -> dict[str, list[Any]]:
    """Of two with one name, the later column gets a prefix."""
    columns = dict(first)
    for prefix, more in ("hparams.", hparams), ("run.", last):
        for name, cells in more.items():
            while name in columns:
                name = prefix + name
            columns[name] = cells
    return columns


def best_first(value: float | None, direction: str | None) -> tuple[int, float]:
    """A key for sorting. NaN comes after all numbers, and None after that."""
    if value is None or math.isnan(value):
        return 2 if value is None else 1, 0.0
    return 0, value if direction == "min" else -value


def _count_uses(rows: Sequence[Row]) -> dict[str, int]:
    """How many runs have each tag. One that has not got to its first validation has no say."""
    uses = dict.fromkeys((tag for row in rows for tag in row.tags), 0)
    held_out = {
        tag for tag, metric in metrics.metrics_among(uses).items() if not metric.is_training
    }
    settled = [row for row in rows if not (row.is_cut_short and held_out.isdisjoint(row.tags))]
    counted = (pair for row in settled or rows for pair in row.tags.items())
    # An unedited loop may evaluate once before training, from a place that then gets `eval`.
    later = (tag for tag, each in counted if each.last_step or not tag.startswith("eval/"))
    uses.update(collections.Counter(later))
    return uses


def _natural(name: str) -> list[Any]:
    """Sorts trial2 before trial10."""
    parts = re.split("([0-9]{1,100})", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _say_what_there_is(by: list[str], keys: Collection[str]) -> str:
    if not keys:
        return ""
    problem = f"No run has {listed(by)}" if by else "No key is called a loss or a score"
    close = difflib.get_close_matches("".join(by[:1]), keys, 5, 0.4) or metrics.leading(keys, 5)
    return f"{problem}. Compare by one such as {listed(close or sorted(keys))}."

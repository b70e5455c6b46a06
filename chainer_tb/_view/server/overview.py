"""What the board shows of the table of runs, as data for its JavaScript."""

from __future__ import annotations

import json
import math
import sys
import threading
import time
from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from ..._base.cells import short_text
from ..._base.numbers import is_number
from ..._base.warnings import WarnOnce
from ..reading import metrics
from ..reading.rows import Row
from ..reading.sweep import FIRST_COLUMNS, Sweep, Table

#: Older TensorBoards take no more pins.
_MAX_PINS = 10
_MAX_TROUBLES, _MAX_WARNINGS, _MAX_TEXT, _MAX_TABLES = 5, 10, 500, 8


class Loaded(NamedTuple):
    """A run that TensorBoard has loaded."""

    name: str
    #: The tags of our Text pages that it has.
    pages: Sequence[str]


class Overview:
    """Reads the runs only while a page asks for them. Threads may share it.

    Args:
        loaded: Returns what TensorBoard has of each of these folders, if anything.
    """

    def __init__(
        self, paths: Sequence[Path], loaded: Callable[[list[Path]], Mapping[Path, Loaded]]
    ) -> None:
        self._warnings: list[str] = []
        self._sweep, self._loaded = Sweep(paths, WarnOnce(self._warnings.append)), loaded
        self._lock, self._due = threading.Lock(), -math.inf
        self._tables: dict[tuple[str | None, str | None], Table] = {}

    def summary(self) -> dict[str, Any]:
        """What every tab needs: the curves to pin, and the runs that are in trouble."""
        with self._lock:
            table = self._table(None, None)
            troubled = [row for row in table.rows if row.is_in_trouble]
            troubled.sort(key=lambda row: -row.main.changed_at)
            return {
                "runs": len(table.rows),
                "pins": _pins(table),
                "troubled": len(troubled),
                "troubles": self._described(troubled[:_MAX_TROUBLES]),
            }

    def table(self, by: str | None, direction: str | None) -> str:
        """The Runs tab, as JSON. Its cells are those of `compare`."""
        with self._lock:
            table = self._table(by, direction)
            *columns, _ = table.columns().items()  # The path is too long to be a column.
            # The detail and the snapshot come first, since the settings may not fit the window.
            columns[len(FIRST_COLUMNS) : len(FIRST_COLUMNS)] = columns.pop(-2), columns.pop()
            rows = self._described(table.rows)
            for row, *values in zip(rows, *(cells for _, cells in columns)):
                row["cells"] = list(map(_cell, values))
            notes = [table.problem, *table.guesses.values(), *self._warnings[:_MAX_WARNINGS]]
            shown = {
                "title": table.title,
                "by": "".join(table.by) or None,
                "direction": table.direction,
                "keys": table.keys,
                "pins": _pins(table),
                "notes": [*filter(None, notes)],
                "columns": [name for name, _ in columns],
                "rows": rows,
            }
            return json.dumps(shown)

    def _table(self, by: str | None, direction: str | None) -> Table:
        if time.monotonic() >= self._due:
            self._sweep.refresh()
            self._tables, self._due = {}, time.monotonic() + self._sweep.pause
        if (by, direction) not in self._tables:
            if len(self._tables) >= _MAX_TABLES:
                self._tables = {}
            self._tables[by, direction] = self._sweep.table([by] if by else [], direction)
        return self._tables[by, direction]

    def _described(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        loaded = self._loaded([each.run.folder for row in rows for each in row.summaries])
        described = []
        for row in rows:
            folders = (each.run.folder for each in row.summaries)
            runs = [loaded[folder] for folder in folders if folder in loaded]
            described.append(
                {
                    "name": row.run,
                    "path": row.path,
                    "trouble": row.condition[:_MAX_TEXT] if row.is_in_trouble else "",
                    "runs": [each.name for each in runs],
                    "pages": sorted({page for each in runs for page in each.pages}),
                }
            )
        return described


def _pins(table: Table) -> list[str]:
    """The metric that ranks the runs, and then the other losses and scores."""
    tags = {tag for row in table.rows for run in row.summaries for tag in run.tags}
    by = "".join(table.by)
    # The table puts the folder's name before the tags of Keras's runs.
    first = [tag for tag in (by, by.partition("/")[2]) if tag in tags][:1]
    return list(dict.fromkeys([*first, *metrics.leading(tags, _MAX_PINS)]))[:_MAX_PINS]


def _cell(value: Any) -> tuple[str, Any]:
    """Its text, and what to sort it by. JSON has no NaN or Inf, and None sorts last."""
    if value is None or value == "":
        return "", None
    if not is_number(value):
        return short_text(value)[:_MAX_TEXT], short_text(value)[:_MAX_TEXT]
    most = sys.float_info.max
    return short_text(value), None if value != value else float(min(max(value, -most), most))

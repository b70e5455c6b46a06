"""The table and the chart of the Runs tab, as data for its JavaScript."""

from __future__ import annotations

import collections
import math
import sys
from typing import Any, Collection, NamedTuple

import numpy as np

from ..._base.cells import short_text
from ..._base.numbers import is_number
from ..._record.values.base import Array
from ..exporting.bands import Band, band_of
from ..reading import metrics
from ..reading.rows import Row
from ..reading.setting_table import SETTING_COLUMNS, SettingTable
from ..reading.sweep import FIRST_COLUMNS, Table

BY_SETTING = "*"
MAX_TEXT = 500
_MAX_LINES = 50
#: A longer curve is cut into this many parts, and each keeps its extremes.
_PARTS = 400


class _Listed(NamedTuple):
    """A run or a setting."""

    rows: list[Row]
    #: Those that its curve is the mean of.
    counted: list[Row]
    #: "tie" if another has the same score, and "live" if its score may still change.
    marks: list[str]


class Listing:
    """The cells are those of `compare`, or with `group` those of `compare --group`.

    Attributes:
        entries: By their names, best first.
        verdict: It is empty unless the entries are settings.
    """

    def __init__(self, runs: Table, group: str) -> None:
        self.runs, self.verdict, self.title = runs, "", runs.title
        self.notes = [*filter(None, (runs.problem, *runs.guesses.values()))]
        self._settings: SettingTable | None = None
        found = [(row.run, [row], [row], row.best) for row in runs.rows]
        try:
            if group and runs.rows:
                table = self._settings = SettingTable(runs, [] if group == BY_SETTING else [group])
                self.verdict, self.title = table.verdict, table.title
                self.notes += filter(None, [table.guess])
                found = [(s.group.name, s.group.rows, s.counted, s.mean) for s in table.settings]
        except ValueError as error:
            self.notes.append(str(error))
        scores = collections.Counter(score for *_, score in found if score == score)
        self.entries: dict[str, _Listed] = {}
        for name, rows, counted, score in found:
            is_tied = score is not None and scores[score] > 1
            is_live = any(row.is_live or row.status == "unfinished" for row in rows)
            while name in self.entries:  # Two settings may differ past their sixth digit.
                name += "'"
            self.entries[name] = _Listed(rows, counted, ["tie"] * is_tied + ["live"] * is_live)

    def cells(self) -> tuple[list[str], list[list[tuple[str, Any]]]]:
        """The names of the columns, and the cells of each entry. The score is the second."""
        if self._settings is not None:
            columns = list(self._settings.columns().items())
            score = SETTING_COLUMNS.index("mean")
        else:
            *columns, _ = self.runs.columns().items()  # The path is too long to be a column.
            # The detail and the snapshot come first, since the settings may not fit the window.
            columns[len(FIRST_COLUMNS) : len(FIRST_COLUMNS)] = columns.pop(-2), columns.pop()
            score = FIRST_COLUMNS.index("best")
        columns.insert(1, columns.pop(score))
        rows = zip(*(cells for _, cells in columns))
        return [name for name, _ in columns], [list(map(_cell, row)) for row in rows]

    def chart(self, names: Collection[str], key: str) -> dict[str, Any]:
        """The curves of the entries `names`. By default, of the metric if they have that."""
        chosen = [(name, entry) for name, entry in self.entries.items() if name in names]
        keys = {tag for _, entry in chosen for row in entry.rows for tag in row.tags}
        rows = (row for _, entry in chosen for row in entry.rows)
        is_ranked = any(row.metric for row in rows)
        key = key or "".join(self.runs.by if is_ranked else metrics.leading(keys, 1))
        lines = []
        for name, entry in chosen[:_MAX_LINES]:
            found = filter(None, (row.find([key]) for row in entry.counted))
            curves = [part.curve(tag) for part, tag in found]
            lines.append({"name": name, **(_line(band_of(curves)) if curves else {"steps": []})})
        pins = [tag for tag in dict.fromkeys([key, *metrics.leading(keys, 9)]) if tag in keys]
        return {"key": key, "keys": sorted(keys), "pins": pins, "lines": lines, "of": len(chosen)}


def _cell(value: Any) -> tuple[str, Any]:
    """Its text, and what to sort it by. JSON has no NaN or Inf, and None sorts last."""
    if value is None or value == "":
        return "", None
    if not is_number(value):
        return short_text(value)[:MAX_TEXT], short_text(value)
    most = sys.float_info.max
    return short_text(value), None if value != value else float(min(max(value, -most), most))


def _line(band: Band) -> dict[str, Any]:
    """`isPartial` says where only some of the runs have a value."""
    kept = _sample(band.mean)
    mean, std = ([v if math.isfinite(v) else None for v in a[kept].tolist()] for a in band[1:3])
    is_partial = (band.counts < band.counts.max(initial=0))[kept].tolist()
    return {"steps": band.steps[kept].tolist(), "mean": mean, "std": std, "isPartial": is_partial}


def _sample(values: Array) -> Array:
    """The indices to draw. No spike is lost, and no stretch of NaN."""
    if len(values) <= 4 * _PARTS:
        return np.arange(len(values))
    kept, is_finite = {0, len(values) - 1}, np.isfinite(values)
    for part in np.array_split(np.arange(len(values)), _PARTS):
        finite = part[is_finite[part]]
        kept.update(part[~is_finite[part]][:1])
        if len(finite):
            kept.update(finite[[values[finite].argmin(), values[finite].argmax()]])
    return np.array(sorted(kept))

"""The runs under a board's folders, kept current for its pages."""

from __future__ import annotations

import itertools
import math
import threading
import time
import zlib
from pathlib import Path
from typing import Any, Callable, Collection, Mapping, NamedTuple, Sequence

from ..._base.names import PROFILE_PAGE
from ..._base.warnings import WarnOnce
from ..reading import metrics
from ..reading.divergence import next_step_for
from ..reading.rows import Row
from ..reading.sweep import Sweep, Table
from .listing import MAX_TEXT, Listing

#: Older TensorBoards take no more pins.
_MAX_PINS = 10
_MAX_TROUBLES, _MAX_WARNINGS, _MAX_KEPT = 5, 10, 8
#: TensorBoard needs some seconds to find a new run.
_FINDING_SECONDS = 30


class Loaded(NamedTuple):
    """A run that TensorBoard has loaded."""

    name: str
    #: The tags of our Text pages that it has.
    pages: Sequence[str]


class Question(NamedTuple):
    """What the user has chosen in the Runs tab. An empty field stands for the default."""

    by: str = ""
    direction: str = ""
    #: `listing.BY_SETTING`, or the name of a hyperparameter.
    group: str = ""


class Overview:
    """Reads the runs only while a page asks for them. Threads may share it.

    Args:
        loaded: Returns what TensorBoard has of each of these folders, if anything.
    """

    def __init__(
        self, paths: Sequence[Path], loaded: Callable[[list[Path]], Mapping[Path, Loaded]]
    ) -> None:
        self._sweep, self._loaded = Sweep(paths, WarnOnce(lambda _: None)), loaded
        self._lock, self._due = threading.Lock(), -math.inf
        self._listings: dict[Question, Listing] = {}
        #: The troubles of the last summary, each with a number that is higher for a newer one.
        self._troubles: dict[int, int] = {}
        self._counter = itertools.count()

    def summary(self) -> dict[str, Any]:
        """What every tab needs: the curves to pin, and the runs for the banner."""
        with self._lock:
            table = self._listing(Question()).runs
            rows = sorted(table.rows, key=lambda row: row.active_at)
            troubled = {_trouble_id(row): row for row in rows if row.is_in_trouble}
            known = self._troubles
            self._troubles = {each: known.get(each, next(self._counter)) for each in troubled}
            ids = sorted(troubled, key=self._troubles.__getitem__, reverse=True)
            loaded = self._loaded_of(rows)
            links = [(row, _links([row], loaded)) for row in rows]
            profiled = [row for row, each in links if PROFILE_PAGE in each["pages"]]
            since = time.time() - _FINDING_SECONDS
            return {
                "runs": len(rows),
                "missing": sum(row.main.began_at < since for row, e in links if not e["runs"]),
                "pins": _pins(table),
                "troubleIds": ids,
                "troubles": [
                    {"id": each, **_about(troubled[each]), **_links([troubled[each]], loaded)}
                    for each in ids[:_MAX_TROUBLES]
                ],
                "profiled": [row.run for row in profiled[-1:]],
            }

    def table(self, question: Question) -> dict[str, Any]:
        """The Runs tab."""
        with self._lock:
            listing = self._listing(question)
            runs, (columns, cells) = listing.runs, listing.cells()
            loaded = self._loaded_of(runs.rows)
            rows = [
                {
                    "name": name,
                    "cells": each,
                    **_links(entry.rows, loaded),
                    **({} if listing.verdict else _about(entry.rows[0])),
                    "marks": entry.marks,
                }
                for (name, entry), each in zip(listing.entries.items(), cells)
            ]
            return {
                "title": listing.title,
                "verdict": listing.verdict,
                "by": "".join(runs.by) or None,
                "direction": runs.direction,
                "keys": runs.keys,
                "hparams": list(runs.hparams()),
                "pins": _pins(runs),
                "notes": [*listing.notes, *self._sweep.warnings[:_MAX_WARNINGS]],
                "columns": columns,
                "rows": rows,
            }

    def chart(self, question: Question, names: Collection[str], key: str) -> dict[str, Any]:
        with self._lock:
            return self._listing(question).chart(names, key)

    def statuses(self) -> dict[str, str]:
        """By the name that TensorBoard has for each run."""
        with self._lock:
            rows = self._listing(Question()).runs.rows
            loaded = self._loaded_of(rows)
            return {name: row.status for row in rows for name in _links([row], loaded)["runs"]}

    def _listing(self, question: Question) -> Listing:
        if time.monotonic() >= self._due:
            self._sweep.refresh()
            self._listings, self._due = {}, time.monotonic() + self._sweep.pause
        if question not in self._listings:
            if len(self._listings) >= _MAX_KEPT:
                self._listings = {}
            by, direction, group = question
            table = self._sweep.table([by] if by else [], direction or None)
            self._listings[question] = Listing(table, group)
        return self._listings[question]

    def _loaded_of(self, rows: Sequence[Row]) -> Mapping[Path, Loaded]:
        return self._loaded([each.run.folder for row in rows for each in row.summaries])


def _links(rows: Sequence[Row], loaded: Mapping[Path, Loaded]) -> dict[str, Any]:
    """TensorBoard's names for the runs. For a single row, also which of them has each page."""
    folders = (each.run.folder for row in rows for each in row.summaries)
    runs = [loaded[folder] for folder in folders if folder in loaded]
    pages = {page: run.name for run in runs for page in run.pages} if len(rows) == 1 else {}
    return {"runs": [run.name for run in runs], "pages": dict(sorted(pages.items()))}


def _about(row: Row) -> dict[str, Any]:
    has_bad_loss = row.status == "diverged" or row.has_blown_up
    return {
        "name": row.run,
        "path": row.path,
        "trouble": row.condition[:MAX_TEXT] if row.is_in_trouble else "",
        "advice": next_step_for(row),
        # The curve that shows the trouble, where that may not be the one that ranks.
        "loss": "".join(metrics.leading(row.tags, 1)) if has_bad_loss else "",
    }


def _trouble_id(row: Row) -> int:
    """It outlasts a restart of the server, and changes if the run fails once more."""
    start = row.main.status.time if row.main.status and row.status in ("failed", "killed") else 0
    kind = "blown up" if row.has_blown_up and not start else row.status
    if row.finding and row.status in ("running", "unfinished", "finished", "ended"):
        kind = ""  # A finding is the same trouble once the run has ended.
    return zlib.crc32(ascii((row.path, kind, start, row.finding)).encode())


def _pins(table: Table) -> list[str]:
    """The metric that ranks the runs, and then the other losses and scores."""
    tags = {tag for row in table.rows for run in row.summaries for tag in run.tags}
    by = "".join(table.by)
    # The table puts the folder's name before the tags of Keras's runs.
    first = [tag for tag in (by, by.partition("/")[2]) if tag in tags][:1]
    return list(dict.fromkeys([*first, *metrics.leading(tags, _MAX_PINS)]))[:_MAX_PINS]

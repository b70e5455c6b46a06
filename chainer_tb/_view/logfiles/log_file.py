"""A log file as the entries that a LogReport would hold now, and the arguments beside it."""

from __future__ import annotations

import json
import math
import operator
import stat
from pathlib import Path
from typing import Any, NamedTuple

from ..._base.numbers import as_number, whole_step
from ..._base.selection import Selection
from ..._base.warnings import WarnOnce
from ..._record.curves import Curves
from ..._record.dashboards.charts import ChartLayout, Charts
from ..._record.dashboards.hparams import plain_hparams
from ..._record.tags import Tags
from . import parsing, scores
from .parsing import BadFileError, NotALogError

#: Where ChainerUI looks for a run's arguments.
_ARGS_NAMES = ("args", "args.json")
#: ChainerRL's. Beside another log, a file of this name seldom holds JSON.
_SCORES_ARGS = "args.txt"
ARGS_NAMES = (*_ARGS_NAMES, _SCORES_ARGS)

_STEP_KEYS = ("iteration", "epoch")
_ROW = "row number"


class LogFile(NamedTuple):
    entries: list[dict[str, Any]]
    #: The key that holds the step.
    step: str
    #: False if a writer may still be at work on the file.
    is_whole: bool
    #: The key that holds the seconds since the start.
    clock: str = "elapsed_time"

    @property
    def duration(self) -> float:
        """The last entry was written when the file was last changed."""
        times = (as_number(entry.get(self.clock)) for entry in reversed(self.entries))
        return next((time for time in times if time is not None and math.isfinite(time)), 0.0)


def read_log(path: Path, step: str, warn: WarnOnce) -> LogFile:
    """Raises BadFileError or OSError."""
    if scores.is_scores(path):
        return _read_scores(path, warn)
    entries, cut_at = parsing.read_entries(path)
    if any(entries) and not any(type(v) in (int, float) for e in entries for v in e.values()):
        raise NotALogError("entry 1: not a training log: no entry has a number")
    if cut_at is not None:
        warn(
            "cut", f"line {cut_at}: the file is cut off; using its {len(entries)} complete entries"
        )
    if not entries:
        return LogFile([], step, is_whole=False)
    # A null says that there is no value, as a missing key does.
    entries = [
        {k: v for k, v in entry.items() if v is not None} if None in entry.values() else entry
        for entry in entries
    ]
    found = [key for key in _STEP_KEYS if any(whole_step(e.get(key)) is not None for e in entries)]
    if found:
        entries = _drop_abandoned(entries, found[0], warn)
    else:
        entries = [{**entry, _ROW: number} for number, entry in enumerate(entries, 1)]
    used = step if step in found else next(iter(found), _ROW)
    if used != step:
        warn("step", f"no entry has a whole number as {step!r}; using the {used} as the step")
    return LogFile(entries, used, is_whole=cut_at is None)


def _read_scores(path: Path, warn: WarnOnce) -> LogFile:
    entries, cut_at = scores.read_scores(path)
    if cut_at is not None:
        warn("cut", f"line {cut_at}: it has no line end; what may be cut off there is left out")
    if not entries:
        return LogFile([], _ROW, is_whole=False)
    step = next(iter(entries[0]))
    return LogFile(_drop_abandoned(entries, step, warn), step, cut_at is None, "elapsed")


def read_args(log: Path, warn: WarnOnce) -> dict[str, Any] | None:
    """The arguments beside `log`. A bad file costs a warning, not the curves."""
    for path in map(log.with_name, ARGS_NAMES[::-1] if scores.is_scores(log) else _ARGS_NAMES):
        if path.is_file():
            try:
                args = json.loads(parsing.read_text(path))
                if type(args) is dict and not parsing.is_too_deep(args):
                    return plain_hparams(args)
                problem = f"expected a JSON object, nested at most {parsing.MAX_DEPTH} deep"
            except json.JSONDecodeError as error:
                problem = parsing.describe(error)
            except (BadFileError, OSError, RecursionError, ValueError) as error:
                problem = str(error)
            warn(path, f"no hyperparameters from {path}: {problem}")
    return None


def _drop_abandoned(
    entries: list[dict[str, Any]], key: str, warn: WarnOnce
) -> list[dict[str, Any]]:
    """Where the count goes back, a resume replaced the entries from there on."""
    counts: list[Any] = [entry.get(key) for entry in entries]
    if set(map(type, counts)) == {int} and all(map(operator.lt, counts, counts[1:])):
        return entries
    restarts = key == "iteration" and _restarts(entries)
    kept: list[dict[str, Any]] = []
    #: The epoch counts only where the counter restarts.
    places: list[tuple[float, int]] = []
    for number, entry in enumerate(entries, 1):
        last = places[-1] if kept else (-math.inf, -1)
        epoch = as_number(entry.get("epoch")) if restarts else None
        count = whole_step(entry.get(key))
        place = last[0] if epoch is None else epoch, last[1] if count is None else count
        if count is not None and place == last and key != "epoch":
            # Lines of one iteration, such as one for training and one for validation.
            if (entry.keys() & kept[-1].keys()) - {key, *_STEP_KEYS, "elapsed_time"}:
                warn("repeat", f"entry {number}: {key} {count} repeats; keeping the later values")
            kept[-1] = {**kept[-1], **entry}
            continue
        if count is not None and place < last:
            back = f"{key} goes back from {last[1]} to {count}"
            if place[0] < last[0]:
                back = f"epoch goes back from {last[0]:g} to {epoch:g}"
            warn("back", f"entry {number}: {back}; keeping the later ones")
            while kept and places[-1] >= place:
                del kept[-1], places[-1]
        kept.append(entry)
        places.append(place)
    if restarts:
        warn("restart", "iteration does not rise from one epoch to the next; counting on instead")
    return _counted_on(kept) if restarts else kept


def _restarts(entries: list[dict[str, Any]]) -> bool:
    """Whether the epoch ever rises while the iteration does not, which no resume explains."""
    pairs = ((as_number(e.get("epoch")), whole_step(e.get("iteration"))) for e in entries)
    known = [(epoch, count) for epoch, count in pairs if epoch is not None and count is not None]
    return any(a[0] < b[0] and a[1] >= b[1] for a, b in zip(known, known[1:]))


def _counted_on(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Makes `iteration` go on from its last value wherever it starts again."""
    counted, offset, last = [], 0, -1
    for entry in entries:
        count = whole_step(entry.get("iteration"))
        if count is not None:
            if offset + count <= last:
                offset = last + (count == 0)
            last = offset + count
        counted.append(entry if count is None else {**entry, "iteration": last})
    return counted


def encode_log(
    path: Path, selection: Selection, step: str, warn: WarnOnce
) -> tuple[LogFile, list[bytes], Tags]:
    """A log, the events that it calls for, and their tags."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise BadFileError("not a regular file")
    log = read_log(path, step, warn)
    tags, ended = Tags(ChartLayout(Charts(False)), {}, {}), status.st_mtime
    curves = Curves(selection, log.step, warn, log.clock)
    return log, curves.encode(log.entries, tags, ended - log.duration, ended), tags

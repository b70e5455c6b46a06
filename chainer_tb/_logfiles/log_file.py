"""A log file as the entries that a LogReport would hold now, and the arguments beside it."""

from __future__ import annotations

import json
import operator
from pathlib import Path
from typing import Any, NamedTuple

from .._numbers import whole_step
from .._warnings import WarnOnce
from . import parsing
from .parsing import BadFileError, NotALogError

#: Where ChainerUI looks for a run's arguments.
ARGS_NAMES = ("args", "args.json")

_STEP_KEYS = ("iteration", "epoch")
_ROW = "row number"


class LogFile(NamedTuple):
    entries: list[dict[str, Any]]
    #: The key that holds the step.
    step: str
    #: False if a writer may still be at work on the file.
    is_whole: bool


def read_log(path: Path, step: str, warn: WarnOnce) -> LogFile:
    """Raises BadFileError or OSError."""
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


def read_args(folder: Path, warn: WarnOnce) -> dict[str, Any] | None:
    """The arguments in `folder`. A bad file costs a warning, not the curves."""
    for path in (folder / name for name in ARGS_NAMES):
        if path.is_file():
            try:
                args = json.loads(parsing.read_text(path))
                if type(args) is dict and not parsing.is_too_deep(args):
                    return args
                problem = f"expected a JSON object, nested at most {parsing.MOST_DEPTH} deep"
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
    kept: list[dict[str, Any]] = []
    kept_counts: list[int] = []
    for number, entry in enumerate(entries, 1):
        count = whole_step(entry.get(key))
        last = kept_counts[-1] if kept else -1
        if count is not None and count == last and key == "iteration":
            # Lines of one iteration, such as one for training and one for validation.
            if (entry.keys() & kept[-1].keys()) - {*_STEP_KEYS, "elapsed_time"}:
                warn("repeat", f"entry {number}: {key} {count} repeats; keeping the later values")
            kept[-1] = {**kept[-1], **entry}
            continue
        if count is not None and count < last:
            warn(
                "back",
                f"entry {number}: {key} goes back from {last} to {count}; keeping the later ones",
            )
            while kept and kept_counts[-1] >= count:
                del kept[-1], kept_counts[-1]
        kept.append(entry)
        kept_counts.append(last if count is None else count)
    return kept

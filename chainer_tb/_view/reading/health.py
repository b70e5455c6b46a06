"""How a run is doing. It says `running`, `stalled` or `killed` only on evidence of the process."""

from __future__ import annotations

import contextlib
import enum
import math
import re
import time
from typing import Sequence

import psutil

from ..._base import processes as _processes
from ..._base.masking import mask
from ..._base.names import LEARNING_PAGE, NO_FINDING
from ..._record import status
from ..._record.values.text import unescape
from .divergence import blow_up_of, divergence_of
from .rows import Row

#: The shortest stall in seconds: of an idle process, of one that has not yet written a number, and
#: of one that uses the processor, as a first validation or a wait for a GPU does.
_IDLE, _IDLE_AT_START, _BUSY = 60, 600, 3600
#: A process is idle if it uses less than `_IDLE_SHARE` of a core over this many seconds.
_SAMPLE, _IDLE_SHARE = 0.5, 0.03


class _State(enum.Enum):
    """What is known of a run's process."""

    #: The run has ended, or this host cannot tell.
    UNSEEN = enum.auto()
    GONE = enum.auto()
    #: Its id is in use, but this user may not look at the process.
    HIDDEN = enum.auto()
    BUSY = enum.auto()
    IDLE = enum.auto()
    #: As by Ctrl-Z.
    STOPPED = enum.auto()


def judge(rows: Sequence[Row]) -> None:
    """Sets the status of each row, its cause, and whether its process is alive."""
    found = [_process_of(row) for row in rows]
    live = [pair for pair in zip(rows, found) if isinstance(pair[1], psutil.Process)]
    at_rest = _at_rest([each for row, each in live if _is_silent(row, _IDLE) or _is_stopped(each)])
    for row, process in zip(rows, found):
        state = process if isinstance(process, _State) else at_rest.get(process, _State.BUSY)
        row.status, row.cause = _progress(row, state)
        row.is_live = state not in (_State.UNSEEN, _State.GONE)
        divergence = divergence_of(row)
        blow_up = "" if divergence else blow_up_of(row)
        row.status, row.has_blown_up = "diverged" if divergence else row.status, bool(blow_up)
        row.finding = _finding_of(row)
        row.cause = "; ".join(filter(None, (divergence, row.cause, blow_up, row.finding)))


def _finding_of(row: Row) -> str:
    """The first on the page of `LearningReport`, and how many more that has."""
    _, page = row.main.points.pages.get(LEARNING_PAGE, (0, "")) if row.main.points else (0, "")
    facts = list(map(unescape, re.findall("<strong>(.*?)</strong>", page)))
    if facts in ([], [NO_FINDING]):
        return ""
    return mask(facts[0]) + f" (and {len(facts) - 1} more)" * (len(facts) > 1)


def _process_of(row: Row) -> psutil.Process | _State:
    saved = row.main.status
    if saved is None or saved.word != status.UNFINISHED:
        return _State.UNSEEN
    try:
        process = _processes.find(saved.process)
    except LookupError as error:
        return _State.HIDDEN if isinstance(error, _processes.HiddenError) else _State.UNSEEN
    if process is not None:
        return process
    row.main.refresh(row.main.run)  # It may have ended in order since it was read.
    return _State.GONE if row.main.status == saved else _process_of(row)


def _progress(row: Row, state: _State) -> tuple[str, str]:
    saved, step = row.main.status, row.last_step
    if saved is not None and saved.is_pruned:
        return "pruned", f"pruned {_at('after', step)}"
    if saved is not None and saved.word != status.UNFINISHED:
        return saved.word, saved.error and mask(saved.error)  # Earlier releases did not mask it.
    if state is _State.GONE:
        return "killed", f"killed {_at('after', step)}"
    if state is _State.UNSEEN:
        return _unseen_progress(row)
    seconds = time.time() - row.active_at
    silence = f"no write for {duration(seconds)}"
    least = (_IDLE if row.tags else _IDLE_AT_START) if state is _State.IDLE else _BUSY
    if state is _State.HIDDEN and _is_silent(row, least):
        return "silent", f"last write {duration(seconds)} ago"
    if state is _State.STOPPED or _is_silent(row, least):
        work = state.name.lower()
        return "stalled", f"stalled {_at('after', step)}: {silence}, the process is {work}"
    is_late = _is_silent(row, _IDLE)
    return "running", f"running {_at('at', step)}" + (f", {silence}" if is_late else "")


def _unseen_progress(row: Row) -> tuple[str, str]:
    """For a run whose process we cannot see. It may be busy, so it gets a busy one's patience."""
    saved, latest = row.main.status, max(run.written_at for run in row.summaries)
    if latest == -math.inf:
        if saved is None:
            return "unknown", ""
        latest = saved.time
    silence = time.time() - latest
    word = "silent" if silence > _patience(row, _BUSY) else status.UNFINISHED
    return "unknown" if saved is None else word, f"last write {duration(silence)} ago"


def _is_silent(row: Row, least: float) -> bool:
    return time.time() - row.active_at > _patience(row, least)


def _patience(row: Row, least: float) -> float:
    """A long gap counts for less than a short one, since it may have been a night asleep."""
    gap = max(run.points.longest_gap if run.points else 0.0 for run in row.summaries)
    return max(least, min(5 * gap, 2 * gap + _BUSY))


def _is_stopped(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    return False


def _at_rest(processes: list[psutil.Process]) -> dict[psutil.Process, _State]:
    """Those that do no work, and have no child that does."""

    def used(process: psutil.Process) -> float:
        with contextlib.suppress(psutil.Error):
            return _processes.seconds_used(process)
        return math.nan

    before = {each: used(each) for each in processes}
    time.sleep(_SAMPLE if processes else 0)
    idle = (each for each, first in before.items() if used(each) - first < _IDLE_SHARE * _SAMPLE)
    return {each: _State.STOPPED if _is_stopped(each) else _State.IDLE for each in idle}


def _at(word: str, step: int | None) -> str:
    return "before its first entry" if step is None else f"{word} step {step}"


def duration(seconds: float) -> str:
    for unit, size in ("days", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(0.0, seconds):.0f} s"

"""How a run is doing. It says `running`, `stalled` or `killed` only after seeing the process."""

from __future__ import annotations

import contextlib
import math
import time
from typing import Any, Sequence

import psutil

from ..._base import processes as _processes
from ..._base.masking import mask
from ..._base.names import NON_FINITE_PAGE
from ..._record import status
from ..._record.values.text import unescape
from .metrics import metrics_among
from .rows import Row

#: A stall is a silence of this many times the run's longest gap between two writes.
_GAPS = 5
#: The shortest stall in seconds: of an idle process, of one that has not yet written a number, and
#: of one that uses the processor, as a first validation or a wait for a GPU does.
_IDLE, _IDLE_AT_START, _BUSY = 60, 600, 3600
#: A process is idle if it uses less than `_IDLE_SHARE` of a core over this many seconds.
_SAMPLE, _IDLE_SHARE = 0.5, 0.03


def judge(rows: Sequence[Row]) -> None:
    """Sets the status of each row, its cause, and whether its process is alive."""
    processes = [_process_of(row) for row in rows]
    live = (pair for pair in zip(rows, processes) if isinstance(pair[1], psutil.Process))
    idle = _idle_among([process for row, process in live if _is_silent(row, _IDLE)])
    for row, process in zip(rows, processes):
        row.status, row.cause = _progress(row, process, process in idle)
        row.is_live, divergence = isinstance(process, psutil.Process), _divergence(row)
        if divergence:
            row.status, row.cause = "diverged", "; ".join(filter(None, (divergence, row.cause)))


def _process_of(row: Row) -> psutil.Process | str | None:
    """The live process, or "killed". None if the run has ended, or if this host cannot tell."""
    saved = row.main.status
    if saved is None or saved.word != status.UNFINISHED:
        return None
    with contextlib.suppress(LookupError):
        process = _processes.find(saved.process)
        if process is not None:
            return process
        row.main.refresh(row.main.run)  # It may have ended in order since it was read.
        return "killed" if row.main.status == saved else _process_of(row)
    return None


def _progress(row: Row, process: Any, is_idle: bool) -> tuple[str, str]:
    saved, step = row.main.status, row.last_step
    if saved is not None and saved.is_pruned:
        return "pruned", f"pruned {_at('after', step)}"
    if saved is not None and saved.word != status.UNFINISHED:
        return saved.word, saved.error and mask(saved.error)  # Earlier releases did not mask it.
    if process == "killed":
        return "killed", f"killed {_at('after', step)}"
    if process is None:
        return _unseen_progress(row)
    silence = f"no write for {duration(_silence(row))}"
    if _is_silent(row, (_IDLE if row.tags else _IDLE_AT_START) if is_idle else _BUSY):
        work = "idle" if is_idle else "busy"
        return "stalled", f"stalled {_at('after', step)}: {silence}, the process is {work}"
    is_late = _is_silent(row, _IDLE)
    return "running", f"running {_at('at', step)}" + (f", {silence}" if is_late else "")


def _unseen_progress(row: Row) -> tuple[str, str]:
    """For a run whose process we cannot see. It may be busy, so it gets a busy one's patience."""
    saved = row.main.status
    # Copying changes a file's time, but not that of its events.
    times = [run.points.last_time for run in row.summaries if run.points is not None]
    latest = max(filter(math.isfinite, times), default=saved.time if saved else None)
    if latest is None:
        return "unknown", ""
    silence = time.time() - latest
    word = "silent" if silence > _patience(row, _BUSY) else status.UNFINISHED
    return "unknown" if saved is None else word, f"last write {duration(silence)} ago"


def _divergence(row: Row) -> str:
    """Empty unless a total loss ends in NaN or Inf, or NonFiniteReport's page is the last word.

    It also sets the row's `sound_until`.
    """
    page = row.main.points and row.main.points.pages.get(NON_FINITE_PAGE)
    tags = row.tags
    if not page and not any(each.non_finite for each in tags.values()):
        return ""
    metrics = metrics_among(tags)
    judged = {tag: metric for tag, metric in metrics.items() if metric.is_loss} or metrics
    fewest = min((metric.qualifiers for metric in judged.values()), default=0)
    found, finite_until = [], -1
    for tag, metric in judged.items():
        each = tags[tag]
        is_training_loss = metric.is_training and metric.is_loss
        # A part may have no examples, and an agent's running average starts as NaN.
        if each.non_finite is None:
            finite_until = max(finite_until, each.last_step if is_training_loss else -1)
        elif metric.qualifiers == fewest and (
            each.finite_until is not None or (is_training_loss and "average" not in tag)
        ):
            found.append((each.non_finite.step, tag, each.non_finite.value))
            row.sound_until[tag] = -1 if each.finite_until is None else each.finite_until
    if page and (found or finite_until < page[0]):
        row.sound_until[NON_FINITE_PAGE] = page[0] - 1
        cause = mask((unescape(page[1]) or "?").splitlines()[0])
        return f"diverged at step {page[0]}: {cause}"
    return "diverged at step {}: {} is {}".format(*min(found)) if found else ""


def _silence(row: Row) -> float:
    started = row.main.status.time if row.main.status else 0.0
    return time.time() - max(started, *(run.changed_at for run in row.summaries))


def _is_silent(row: Row, least: float) -> bool:
    return _silence(row) > _patience(row, least)


def _patience(row: Row, least: float) -> float:
    gap = max(run.points.longest_gap if run.points else 0.0 for run in row.summaries)
    return max(least, _GAPS * gap)


def _idle_among(processes: list[psutil.Process]) -> list[psutil.Process]:
    def used(process: psutil.Process) -> float:
        with contextlib.suppress(psutil.Error):
            return float(sum(process.cpu_times()[:2]))
        return math.nan

    before = list(map(used, processes))
    time.sleep(_SAMPLE if processes else 0)
    most = _IDLE_SHARE * _SAMPLE
    return [each for each, first in zip(processes, before) if used(each) - first < most]


def _at(word: str, step: int | None) -> str:
    return "before its first entry" if step is None else f"{word} step {step}"


def duration(seconds: float) -> str:
    for unit, size in ("days", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(0.0, seconds):.0f} s"

"""How a run is doing. It says `running`, `stalled` or `killed` only after seeing the process."""

from __future__ import annotations

import contextlib
import html
import math
import re
import time
from typing import Any, NamedTuple, Sequence

import psutil

from ..._base import processes as _processes
from ..._base.names import CRASH_PAGE, NON_FINITE_PAGE
from ..._record import status
from .metrics import metrics_among
from .rows import Trial

#: A stall is a silence of this many times the run's longest gap between two writes.
_GAPS = 5
#: The shortest stall in seconds: of an idle process, of one that has not yet written a number, and
#: of one that uses the processor, as a first validation or a wait for a GPU does.
_IDLE, _IDLE_AT_START, _BUSY = 60, 600, 3600
#: A process is idle if it uses less than `_IDLE_SHARE` of a core over this many seconds.
_SAMPLE, _IDLE_SHARE = 0.5, 0.03


class Health(NamedTuple):
    #: A status, or else running, stalled, killed, diverged or pruned.
    state: str
    detail: str
    is_live: bool = False


def health_of(trials: Sequence[Trial]) -> list[Health]:
    processes = [_process_of(trial) for trial in trials]
    silent = (process for trial, process in zip(trials, processes) if _is_silent(trial, _IDLE))
    idle = _idle_among([process for process in silent if isinstance(process, psutil.Process)])
    found = []
    for trial, process in zip(trials, processes):
        health, divergence = _progress(trial, process, process in idle), _divergence(trial)
        if divergence:
            detail = "; ".join(filter(None, (divergence, health.detail)))
            health = Health("diverged", detail)
        found.append(health._replace(is_live=isinstance(process, psutil.Process)))
    return found


def _process_of(trial: Trial) -> psutil.Process | str | None:
    """The live process, or "killed". None if the run has ended, or if this host cannot tell."""
    saved = trial.main.status
    if saved is None or saved.word != status.UNFINISHED:
        return None
    with contextlib.suppress(LookupError):
        process = _processes.find(saved.process)
        if process is not None:
            return process
        trial.main.refresh(trial.main.run)  # It may have ended in order since it was read.
        return "killed" if trial.main.status == saved else _process_of(trial)
    return None


def _progress(trial: Trial, process: Any, is_idle: bool) -> Health:
    saved, step = trial.main.status, trial.last_step
    if saved is not None and saved.is_pruned:
        return Health("pruned", f"pruned {_at('after', step)}")
    if saved is not None and saved.word != status.UNFINISHED:
        is_unexplained = saved.word == "failed" and not saved.error
        return Health(saved.word, _crash_of(trial) if is_unexplained else saved.error)
    if process == "killed":
        return Health("killed", f"killed {_at('after', step)}")
    if process is None:
        # Copying changes a file's time, but not that of its events.
        times = [run.points.last_time for run in trial.runs if run.points is not None]
        latest = max(filter(math.isfinite, times), default=saved.time if saved else None)
        detail = "" if latest is None else f"last write {duration(time.time() - latest)} ago"
        return Health("unknown" if saved is None else saved.word, detail)
    silence = f"no write for {duration(_silence(trial))}"
    if _is_silent(trial, (_IDLE if trial.tags else _IDLE_AT_START) if is_idle else _BUSY):
        work = "idle" if is_idle else "busy"
        return Health("stalled", f"stalled {_at('after', step)}: {silence}, the process is {work}")
    is_late = _is_silent(trial, _IDLE)
    return Health("running", f"running {_at('at', step)}" + (f", {silence}" if is_late else ""))


def _divergence(trial: Trial) -> str:
    """Empty unless a total loss ends in NaN or Inf, or NonFiniteReport's page is the last word."""
    page = trial.main.points and trial.main.points.pages.get(NON_FINITE_PAGE)
    if not page and not any(each.non_finite for each in trial.tags.values()):
        return ""
    metrics = metrics_among(trial.tags)
    judged = {tag: metric for tag, metric in metrics.items() if metric.is_loss} or metrics
    fewest = min((metric.qualifiers for metric in judged.values()), default=0)
    found, finite_until = [], -1
    for tag, metric in judged.items():
        each = trial.tags[tag]
        is_training_loss = metric.is_training and metric.is_loss
        # A part may have no examples, and an agent's running average starts as NaN.
        if each.non_finite is None:
            finite_until = max(finite_until, each.last.step if is_training_loss else -1)
        elif metric.qualifiers == fewest and (
            each.was_finite or (is_training_loss and "average" not in tag)
        ):
            found.append((each.non_finite.step, tag, each.non_finite.value))
    if page and (found or finite_until < page[0]):
        return f"diverged at step {page[0]}: {_plain(page[1]).splitlines()[0]}"
    return "diverged at step {}: {} is {}".format(*min(found)) if found else ""


def _crash_of(trial: Trial) -> str:
    """The status files of earlier releases do not name the exception."""
    page = trial.main.points and trial.main.points.pages.get(CRASH_PAGE)
    traceback = _plain(page[1]).rpartition("Traceback (most recent call last):")[2] if page else ""
    return next((line for line in traceback.splitlines() if line[:1].strip()), "")


def _plain(source: str) -> str:
    return html.unescape(re.sub(r"<[^>]*>", "", source)).strip() or "?"


def _silence(trial: Trial) -> float:
    started = trial.main.status.time if trial.main.status else 0.0
    return time.time() - max(started, *(run.changed_at for run in trial.runs))


def _is_silent(trial: Trial, least: float) -> bool:
    gap = max(run.points.longest_gap if run.points else 0.0 for run in trial.runs)
    return _silence(trial) > max(least, _GAPS * gap)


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

"""Finds the snapshot of a step. A file counts only if it is known to be of the run's curves."""

from __future__ import annotations

import contextlib
import json
import math
import re
from pathlib import Path
from typing import Any, Iterator, NamedTuple

import numpy as np

from ..._base.files import names_in, stamp_of
from ..._base.names import suffix_of
from ..._record import snapshot_list
from ..._record.snapshot_list import Snapshot
from ..._record.state import RunState
from ..._record.store.folder import TRAINING, is_by
from ..logfiles.discovery import DEFAULT_LOG_NAME
from ..logfiles.parsing import BadFileError, read_entries
from .runs import StoredRun
from .summary import RunSummary
from .tag_summary import Point

#: Any file may lie in a result folder, and one may be half written.
_UNREADABLE = Exception


class Found(NamedTuple):
    path: Path
    step: int


class _Contents(NamedTuple):
    """What a trainer's snapshot says of itself."""

    iteration: int
    #: As each TensorboardReport in it would have listed it.
    listed: list[Snapshot]
    #: The elapsed time of the last entry of each LogReport in it.
    times: set[float]


class SnapshotSearch:
    """Serves one run, and opens each of its files once."""

    def __init__(self) -> None:
        self._opened: dict[Path, tuple[object, _Contents | None]] = {}
        self._question: object = None
        self._answer: Found | None = None

    def find(self, summary: RunSummary, tag: str, best: Point) -> Found | None:
        """The snapshot of `best`, or else the nearest."""
        run = summary.run
        files = run.folder / snapshot_list.NAME, run.folder.parent
        question = summary.version, tag, best, [stamp_of(path) for path in files]
        if question != self._question or (self._answer and not self._answer.path.exists()):
            found = []
            for each in self._candidates(run, tag, best):
                found.append(each)
                if each.step == best.step:
                    break
            self._answer = min(found, key=lambda each: _distance(each.step, best), default=None)
            self._question = question
        return self._answer

    def _candidates(self, run: StoredRun, tag: str, best: Point) -> Iterator[Found]:
        listed = [] if run.source else list(snapshot_list.read(run.folder))[::-1]
        yield from _nearest(listed, run.folder, tag, best)
        if run.source is None and not any(".chainer_tb." in name for name in run.files):
            return
        # The rest finds snapshots that are not listed, such as those beside a plain log.
        is_trained = not run.source and any(is_by(TRAINING, name) for name in run.files)
        home, known = run.folder.parent, {each.path for each in listed}
        names = [name for name in names_in(home) if f"../{name}" not in known]
        names.sort(key=lambda name: (min(_distance(n, best) for n in _numbers_in(name)), name))
        log: set[float] | None = None
        # If a name holds its step, then those that differ only in their numbers are further away.
        settled: set[str] = set()
        for name in names:
            series, path = re.sub("[0-9]+", "0", name), home / name
            contents = None if series in settled else self._open(path, run.folder, is_trained)
            if contents is None:
                continue
            found = list(_nearest(contents.listed, run.folder, tag, best))
            if not is_trained:
                log = _log_of(run, tag, best) if log is None else log
                found = [Found(path, contents.iteration)] if log & contents.times else []
            settled.update(series for each in found if [each.step] == _numbers_in(name))
            yield from found

    def _open(self, path: Path, folder: Path, is_trained: bool) -> _Contents | None:
        stamp = stamp_of(path), is_trained
        if path not in self._opened or self._opened[path][0] != stamp:
            self._opened[path] = stamp, _contents_of(path, folder, is_trained)
        return self._opened[path][1]


def _nearest(snapshots: list[Snapshot], folder: Path, tag: str, best: Point) -> Iterator[Found]:
    """The nearest whose file is still sound, if there is one."""
    steps = [(step, each) for each in snapshots for step in [each.step_of(tag)] if step is not None]
    for step, each in sorted(steps, key=lambda pair: _distance(pair[0], best)):
        path = each.file_in(folder)
        if path is not None:
            yield Found(path, step)
            return


def _distance(step: int, best: Point) -> tuple[int, int]:
    return abs(step - best.step), step


def _numbers_in(name: str) -> list[int]:
    return [int(digits) for digits in re.findall("[0-9]+", name)] or [-1]


def _contents_of(path: Path, folder: Path, is_trained: bool) -> _Contents | None:
    with contextlib.suppress(_UNREADABLE):
        if not path.is_file():
            return None
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                return None
        with np.load(path, allow_pickle=False) as saved:
            contents = _Contents(int(saved["updater/iteration"]), [], set())
            for key in (key for key in saved.files if key.startswith("extensions/")):
                with contextlib.suppress(_UNREADABLE):
                    if is_trained and key.endswith("/state"):
                        state = RunState.from_json(json.loads(saved[key].tobytes())["place"])
                        steps = contents.iteration, _epoch_in(saved) if state.is_by_epoch else None
                        contents.listed.append(Snapshot.of(path, folder, *steps, state))
                    elif not is_trained and key.endswith("/_log"):
                        contents.times.add(json.loads(str(saved[key]))[-1]["elapsed_time"])
            return contents
    return None


def _epoch_in(saved: Any) -> int | None:
    is_new = saved["updater/iterator:main/is_new_epoch"]
    return int(saved["updater/iterator:main/epoch"]) if is_new else None


def _log_of(run: StoredRun, tag: str, best: Point) -> set[float]:
    """The elapsed times in the log that the run was made from, if its steps are iterations.

    No other run has the same times, so a snapshot whose log ends with one of them is of this run.
    """
    name = suffix_of(run.folder.name) or DEFAULT_LOG_NAME
    path = run.folder.with_name(name) if run.source is None else run.source.log
    with contextlib.suppress(BadFileError, OSError, TypeError, OverflowError):
        entries = read_entries(path)[0]
        values = [each.get(tag, math.nan) for each in entries if each.get("iteration") == best.step]
        if any(math.isclose(value, best.value, rel_tol=1e-6) for value in values):
            return {each["elapsed_time"] for each in entries if "elapsed_time" in each}
    return set()

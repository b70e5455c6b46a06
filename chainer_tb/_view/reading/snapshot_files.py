"""The snapshots of a run. A file counts only if it is known to be of the run's curves."""

from __future__ import annotations

import collections
import contextlib
import json
import math
import re
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple

import numpy as np

from ..._base.files import names_in, stamp_of
from ..._base.names import suffix_of
from ..._record import snapshot_list
from ..._record.snapshot_list import Snapshot
from ..._record.state import RunState
from ..._record.store.folder import TRAINING, RunFolder, is_by
from ..._record.store.history import read_records
from ..._record.store.set_aside import pieces_of
from ..logfiles.discovery import DEFAULT_LOG_NAME
from ..logfiles.parsing import BadFileError, read_entries
from ..logfiles.scores import SCORES_NAME
from .runs import StoredRun
from .summary import RunSummary

#: Any file may lie in a result folder, and one may be half written.
_UNREADABLE = Exception
#: ChainerRL saves an agent in a folder that is named after the step.
_AGENT = re.compile("([0-9]{1,18})(_finish|_checkpoint)?")

#: Sorts the best snapshot first. None means that it must not be named.
Order = Callable[[Snapshot], Any]


class Found(NamedTuple):
    path: Path
    snapshot: Snapshot


class _Contents(NamedTuple):
    """What a trainer's snapshot says of itself."""

    iteration: int
    #: As each TensorboardReport in it would have listed it.
    listed: list[Snapshot]
    #: The elapsed time of the last entry of each LogReport in it.
    times: set[float]


class SnapshotFiles:
    """Serves one run, and opens each of its files once. It opens only those that may be best."""

    def __init__(self) -> None:
        self._opened: dict[Path, tuple[object, _Contents | None]] = {}
        #: For some event files: whether the events up to a position that was cut off are back.
        self._are_back: tuple[list[str], dict[tuple[str, int], bool]] = ([], {})

    def listed(self, run: StoredRun, order: Order) -> Iterator[Found]:
        """Best first. Of those that tie, the one that was listed last comes first."""
        is_listed = run.source is None and snapshot_list.NAME in run.names
        snapshots = list(snapshot_list.read(run.folder))[::-1] if is_listed else []
        # An HDF5 file that was overwritten may keep its signature.
        steps = {(each.path, str(each.signature)): each.iteration for each in snapshots[::-1]}
        current = [e for e in snapshots if e.iteration == steps[e.path, str(e.signature)]]
        return self._sound(current, run, order)

    def others(
        self, summary: RunSummary, tag: str, order: Order, is_usable: Callable[[Found], bool]
    ) -> Iterator[Found]:
        """Those that no list has, as beside a plain log, in no order."""
        run = summary.run
        if run.source is None and not any(".chainer_tb." in name for name in run.files):
            return
        is_trained = not run.source and any(is_by(TRAINING, name) for name in run.files)
        if not is_trained and SCORES_NAME in run.beside and "mean" in summary.tags:
            yield from filter(is_usable, _agents(summary))
            return
        known = {each.path for each in snapshot_list.read(run.folder)} if is_trained else set()
        hints = {name: _step_in(name) for name in run.beside if f"../{name}" not in known}
        places = {name: order(_unlisted(step)) for name, step in hints.items()}
        log: set[float] | None = None
        # If a name holds its step, then the later ones that differ only in their number are worse.
        settled: set[str] = set()
        for name in sorted(places, key=lambda name: (places[name] is None, places[name] or ())):
            series, path = re.sub("[0-9]+", "0", name), run.folder.parent / name
            contents = None if series in settled else self._open(path, run.folder, is_trained)
            if contents is None:
                continue
            found = list(self._sound(contents.listed, run, order))
            if not is_trained:
                log = _log_of(summary, tag) if log is None else log
                found = [Found(path, _unlisted(contents.iteration))] if log & contents.times else []
            found = list(filter(is_usable, found))
            if found and found[0].snapshot.step_of(tag) == hints[name]:
                settled.add(series)
            yield from found

    def _sound(self, snapshots: list[Snapshot], run: StoredRun, order: Order) -> Iterator[Found]:
        """Those whose file is unchanged, and whose steps no restart has taken off the charts."""
        for each in sorted((each for each in snapshots if order(each) is not None), key=order):
            path, (file_id, length) = each.file_in(run.folder), each.position
            stamp = stamp_of(RunFolder(run.folder).file(file_id))
            is_uncut = stamp is not None and stamp.size >= length
            if path is not None and (is_uncut or self._is_back(run, each.position)):
                yield Found(path, each)

    def _is_back(self, run: StoredRun, position: tuple[str, int]) -> bool:
        """A resume brings events back in a new file, so the last one is looked for by its bytes."""
        if self._are_back[0] != run.files:
            self._are_back = run.files, {}
        known, (file_id, length) = self._are_back[1], position
        if position not in known:
            known[position], folder = False, RunFolder(run.folder)
            later = (folder.file(each) for each in folder.history_ids() if each > file_id)
            with contextlib.suppress(OSError):
                for start, end, piece in pieces_of(folder, file_id):
                    if start < length <= end:
                        last = collections.deque(read_records(piece, 0, length - start), 1)
                        known[position] = any(e in last for p in later for e in read_records(p))
                        break
        return known[position]

    def _open(self, path: Path, folder: Path, is_trained: bool) -> _Contents | None:
        stamp = stamp_of(path), is_trained
        if path not in self._opened or self._opened[path][0] != stamp:
            self._opened[path] = stamp, _contents_of(path, folder, is_trained)
        return self._opened[path][1]


def has_bad_weights(path: Path) -> bool:
    """Whether an npz file is known to hold a model with NaN or Inf in it."""
    with contextlib.suppress(_UNREADABLE), np.load(path, allow_pickle=False) as saved:
        keys = [key for key in saved.files if key.startswith("updater/model:")] or saved.files
        arrays = (saved[key] for key in keys)
        return any(each.dtype.kind == "f" and not np.isfinite(each).all() for each in arrays)
    return False


def _unlisted(step: int) -> Snapshot:
    return Snapshot("", step, None, [], ("", 0), [], is_of_trainer=True)


def _step_in(name: str) -> int:
    return int(["-1", *re.findall("[0-9]{1,18}", name)][-1])


def _agents(summary: RunSummary) -> Iterator[Found]:
    """ChainerRL keeps the agent with the highest mean in `best`."""
    home, best = summary.run.folder.parent, summary.tags["mean"].best("max")
    if best is not None and names_in(home / "best"):
        yield Found(home / "best", _unlisted(best.step))
    for found in filter(None, map(_AGENT.fullmatch, sorted(names_in(home)))):
        if any(name.endswith(".npz") for name in names_in(home / found[0])):
            yield Found(home / found[0], _unlisted(int(found[1])))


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
                        snapshot = Snapshot.of(path, folder, *steps, state)
                        contents.listed.append(snapshot._replace(is_of_trainer=True))
                    elif not is_trained and key.endswith("/_log"):
                        contents.times.add(json.loads(str(saved[key]))[-1]["elapsed_time"])
            return contents
    return None


def _epoch_in(saved: Any) -> int | None:
    is_new = saved["updater/iterator:main/is_new_epoch"]
    return int(saved["updater/iterator:main/epoch"]) if is_new else None


def _log_of(summary: RunSummary, tag: str) -> set[float]:
    """The elapsed times in the log that the run was made from, if its steps are iterations.

    No other run has the same times, so a snapshot whose log ends with one of them is of this run.
    """
    run, best = summary.run, summary.tags[tag].best("max")
    assert best is not None
    name = suffix_of(run.folder.name) or DEFAULT_LOG_NAME
    path = run.folder.with_name(name) if run.source is None else run.source.log
    with contextlib.suppress(BadFileError, OSError, TypeError, OverflowError):
        entries = read_entries(path)[0]
        values = [each.get(tag, math.nan) for each in entries if each.get("iteration") == best.step]
        if any(math.isclose(value, best.value, rel_tol=1e-6) for value in values):
            return {each["elapsed_time"] for each in entries if "elapsed_time" in each}
    return set()

"""Which trial each write of a `SummaryWriter` belongs to. docs/reference/own-loop.md has the rules.

A script may call `add_hparams` before a trial's curves or after them. So points can arrive before
it is known whose they are. They are written where they most likely belong, and moved if a later
call proves that wrong.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import threading
from dataclasses import field
from pathlib import Path
from typing import AbstractSet, Any, Collection, Mapping

from ..._base.files import replacing
from ..._base.process_hooks import after_fork
from ..._base.script_end import FINISHED, UNSEEN, Ending
from .. import status
from ..dashboards.charts import Drawn
from ..dashboards.configuration import hparams_in
from ..recorder import Recorder
from ..state import RunState
from ..values.base import Values
from . import foreign
from .sharing import Share
from .trial_folders import TrialNotes, latest_trial, move_all, move_since, named_trial, new_trial


@dataclasses.dataclass
class _Trial:
    """What this writer has done in the current trial."""

    #: What `add_hparams` has given. None before the first call.
    hparams: dict[str, Any] | None = None
    metrics: dict[str, float | None] = field(default_factory=dict)
    #: Whether there were curves before the first call.
    has_curves_first: bool = False
    #: The run at the last call, and whether anything was written since.
    state: RunState | None = None
    has_more: bool = False
    #: Once it has a result, a key that goes back to its first step begins the next trial.
    first_steps: dict[str, int] = field(default_factory=dict)
    #: So does a write with no step, of a key that had only one point.
    single_keys: set[str] = field(default_factory=set)
    #: Metrics that a measured value replaces.
    placeholders: set[str] = field(default_factory=set)
    #: This writer has made its folder.
    is_new: bool = False


@dataclasses.dataclass
class _Earlier:
    """The trial that an earlier writer left, for as long as this one may be its resume or rerun."""

    folder: Path
    hparams: dict[str, Any]
    notes: TrialNotes | None
    keys: AbstractSet[str]
    #: The first step of each curve.
    first_steps: dict[str, int]
    state: RunState
    status: bytes


class Trials:
    """A folder's first trial is its own run, and each later one is a run inside that.

    Attributes:
        share: That of the current trial.
        folders: Those of all the trials so far, oldest first.
    """

    def __init__(self, share: Share) -> None:
        self.share = share
        self.folders: list[Path] = []
        self._charts: Drawn = {}
        self._forget()
        after_fork(self, Trials._forget)

    def _forget(self) -> None:
        self._lock, self._trial = threading.RLock(), _Trial()
        self._earlier: _Earlier | None = None
        self._waiting: list[tuple[Share, Ending]] = []
        self._has_looked = False
        #: No write can begin a trial or replace a placeholder, so none needs to be looked at.
        self._is_plain = False

    def current(self) -> Share:
        """The current trial's share. At first, that is the latest trial in the folder."""
        with self._lock:
            if not self._has_looked:
                self._has_looked = True
                self._continue_latest()
            return self.share

    def write(self, values: Mapping[str, Any], step: int | None, when: float | None) -> Values:
        if not self._is_plain:
            with self._lock:
                self.current()
                self._choose_trial(values, step)
                self._remove_placeholders(values)
                trial = self._trial
                trial.has_more = True
                self._is_plain = not (self._earlier or trial.placeholders or trial.first_steps)
        return self.share.write(values, step, when)

    def add_charts(self, drawn: Drawn) -> None:
        self._charts.update(drawn)
        self.current().recorder.add_charts(drawn)

    def add_hparams(
        self, name: str | None, hparams: dict[str, Any], metrics: dict[str, Any], step: int | None,
        when: float | None,
    ) -> None:  # fmt: skip
        numbers = {key: foreign.number(value) for key, value in metrics.items()}
        with self._lock:
            self.current()
            self._is_plain, named = False, named_trial(self._home, name) if name else None
            self._choose_for_call(named, hparams, numbers, step)
            has_curves = bool(_curves_among(self.share.recorder, self.share.keys))
            if named is None or named == self.share.recorder.folder:
                self._record(hparams, metrics, numbers, step, when, has_curves)
                return
            other = Share(named, "name", enabled=True)
            other.recorder.add_hparams(hparams)
            _write_each(other, metrics, step, when)
            other.close(FINISHED)
            if self._trial.hparams is None:  # The curves stay in the writer's own run.
                self._record(hparams, {}, {}, step, when, has_curves)

    def close(self, ending: Ending) -> None:
        waiting, self._waiting = self._waiting, []
        for share, its_ending in (*waiting, (self.share, ending)):
            share.close(its_ending)

    def _continue_latest(self) -> None:
        self._home = self.share.recorder.folder
        self._switch(latest_trial(self._home))
        recorder = self.share.recorder
        folder, hparams, saved = recorder.folder, hparams_in(recorder.folder), b""
        if not hparams or recorder.has_begun():  # If it has, this is the helper of another writer.
            return
        with contextlib.suppress(OSError):
            saved = (folder / status.NAME).read_bytes()
        state, notes = recorder.checkpoint(), TrialNotes.read(folder)
        self._trial.placeholders = set(notes.placeholders if notes else ())
        if state is not None:
            keys = recorder.tags().keys()
            curves = _curves_among(recorder, keys)
            self._earlier = _Earlier(folder, hparams, notes, set(keys), curves, state, saved)

    def _choose_trial(self, keys: Collection[str], step: int | None) -> None:
        """Before a write, begins a trial if a curve starts over, or goes back to a resumed one."""
        earlier, firsts = self._earlier, self._trial.first_steps
        if step is None:
            if not self._trial.single_keys.isdisjoint(keys):
                self._begin()
        elif any(step <= firsts.get(key, -1) for key in keys):
            self._begin()
        elif earlier is not None:
            starts = [earlier.first_steps[key] for key in keys if key in earlier.first_steps]
            if starts and step > max(starts):
                self._return_to(earlier)  # It is a resume.
            elif starts:
                earlier.first_steps = {}
                has_result = earlier.notes is not None and earlier.notes.has_result
                if has_result and self._trial.hparams is None:
                    self._begin()
                elif self._trial.hparams is not None:
                    self._earlier = None

    def _choose_for_call(
        self, named: Path | None, hparams: dict[str, Any], numbers: Mapping[str, float | None],
        step: int | None,
    ) -> None:  # fmt: skip
        """Before a call of `add_hparams`, makes the trial that it belongs to the current one."""
        trial, earlier = self._trial, self._earlier
        if trial.hparams is not None:
            repeats = step is None and not named and not trial.metrics.keys().isdisjoint(numbers)
            has_same_placeholders = numbers == trial.metrics and not trial.has_curves_first
            is_again = has_same_placeholders or not trial.has_more
            if _differ(trial.hparams, hparams) or (repeats and is_again):
                self._begin(named, takes_more=trial.has_curves_first)
        elif trial.is_new and earlier and hparams.items() <= earlier.hparams.items():
            self._return_to(earlier)  # It is the same trial, run again.
        elif trial.is_new and named:
            self._switch(named, takes_all=True)
        elif earlier and not trial.is_new and self._is_after(earlier, hparams, numbers, step):
            self._begin(named)
        elif named and not (earlier or _curves_among(self.share.recorder, self.share.keys)):
            self._switch(named)

    def _is_after(
        self, earlier: _Earlier, hparams: dict[str, Any], numbers: Mapping[str, float | None],
        step: int | None,
    ) -> bool:  # fmt: skip
        """Whether a writer's first call is of a new trial, and does not only add a score."""
        repeats = not earlier.keys.isdisjoint(numbers)
        if _differ(earlier.hparams, hparams):
            return repeats or (earlier.notes is not None and _are_blank(numbers))
        return repeats and step is None and not (earlier.first_steps or self._trial.has_more)

    def _record(
        self, hparams: dict[str, Any], metrics: dict[str, Any], numbers: dict[str, float | None],
        step: int | None, when: float | None, has_curves: bool,
    ) -> None:  # fmt: skip
        """Writes a call in the current trial, and notes how to tell that the next has begun."""
        trial, share, recorder = self._trial, self.share, self.share.recorder
        recorder.add_hparams(hparams)
        if trial.hparams is None:
            trial.has_curves_first = has_curves
        has_curves = has_curves or trial.has_curves_first
        trial.hparams = {**(trial.hparams or {}), **hparams}
        trial.metrics.update(numbers)
        is_blank = not step and not has_curves and _are_blank(numbers)
        if is_blank:
            write = functools.partial(_write_if_unused, recorder, share.keys, numbers, step)
            share.before_closing(write)
        else:
            tags = recorder.tags() if step is None else {}
            curves = {key: tag for key, tag in tags.items() if key not in trial.metrics}
            trial.first_steps = {key: tag.lowest for key, tag in curves.items() if tag.rises}
            trial.single_keys = {key for key, tag in curves.items() if tag.highest == 0}
            self._remove_placeholders(metrics)
            _write_each(share, metrics, step, when)
        if (is_blank or step is None) and not _curves_among(recorder, recorder.tags()):
            trial.placeholders.update(metrics)
        TrialNotes(has_curves, sorted(trial.placeholders)).write(recorder.folder)
        if step is None and metrics and not is_blank and not share.is_waiting():
            share.close(FINISHED)  # What goes wrong from now on is not this trial's failure.
        if has_curves:
            self._earlier, trial.state = None, share.checkpoint()
        trial.has_more = False

    def _remove_placeholders(self, keys: Collection[str]) -> None:
        measured = self._trial.placeholders.intersection(keys)
        if measured:
            self._trial.placeholders -= measured
            recorder = self.share.recorder
            recorder.update()
            # A `Writer` may have made a curve of one since it was noted.
            self.share.purge(0, measured - _curves_among(recorder, measured).keys())
            TrialNotes(placeholders=sorted(self._trial.placeholders)).write(self.folders[-1])

    def _begin(self, named: Path | None = None, takes_more: bool = False) -> None:
        """Begins a trial. If it `takes_more`, it gets what was written since the last call."""
        last, old, earlier = self._trial, self.share, self._earlier
        folder = named or new_trial(self._home)
        self.share, self._trial = Share(folder, "name", enabled=True), _Trial(is_new=not named)
        self._enter(folder)
        if earlier is not None and last.hparams is None:  # The last trial is not this writer's.
            if last.has_more:
                move_since(earlier.state, old, self.share)
            old.close(UNSEEN)
            if last.has_more:
                with contextlib.suppress(OSError), replacing(earlier.folder / status.NAME) as file:
                    file.write(earlier.status)
            return
        self._earlier = None
        if takes_more and last.has_more and last.state is not None:
            move_since(last.state, old, self.share)
        ending = UNSEEN if last.has_more and not last.has_curves_first else FINISHED
        if old.is_waiting():  # Closing it would lose what the disk has refused so far.
            self._waiting.append((old, ending))
        else:
            old.close(ending)

    def _return_to(self, earlier: _Earlier) -> None:
        self._earlier, trial = None, self._trial
        if trial.is_new:
            self._remove_placeholders(trial.placeholders)
            self._switch(earlier.folder, takes_all=True)
            trial.first_steps, trial.single_keys = {}, set()
            if trial.hparams is not None:
                self.share.recorder.add_hparams(trial.hparams)

    def _switch(self, folder: Path, takes_all: bool = False) -> None:
        """Goes on with the same trial in another folder."""
        old = self.share
        if folder != old.recorder.folder:
            self.share, self._trial.is_new = Share(folder, "name", enabled=True), False
            move_all(old, self.share) if takes_all else old.close(FINISHED)
        self._enter(folder)

    def _enter(self, folder: Path) -> None:
        self.folders = [*(each for each in self.folders if each != folder), folder]
        if self._charts:
            self.share.recorder.add_charts(self._charts)


def _differ(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    return any(old.get(key, value) != value for key, value in new.items())


def _are_blank(numbers: Mapping[str, float | None]) -> bool:
    """Whether they are what scripts give only to name their metrics before training."""
    return all(n is not None and (n in (0, -1) or not math.isfinite(n)) for n in numbers.values())


def _curves_among(recorder: Recorder, keys: Collection[str]) -> dict[str, int]:
    """The first step of each of these keys that has got past step 0."""
    tags = recorder.tags()
    return {key: tags[key].lowest for key in keys if key in tags and tags[key].highest > 0}


def _write_each(share: Share, values: dict[str, Any], step: int | None, when: float | None) -> None:
    for key, value in values.items():  # Each key has its own next step.
        share.write({key: value}, step, when)


def _write_if_unused(
    recorder: Recorder, keys: set[str], numbers: dict[str, Any], step: int | None
) -> None:
    """Writes placeholders that no curve has followed, since they were then the trial's result."""
    for key in () if _curves_among(recorder, keys) else numbers.keys() - keys:
        recorder.write({key: numbers[key]}, step)

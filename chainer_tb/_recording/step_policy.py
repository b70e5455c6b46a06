"""Resuming by step: what a loop's writes do to the points of earlier starts."""

from __future__ import annotations

import contextlib
from typing import AbstractSet

from .._dashboards.configuration import Configuration
from .._tfevents import encoding, points
from .._tfevents.points import Kind
from .._values.base import Rendered
from .._warnings import WarnOnce
from .policy import Policy, Write
from .run import Run
from .state import RunState

#: So many writes of openings end their file, which lets a later start cut them off cheaply.
_MAX_OWN_FILES = 8


class _Trail:
    """Where one key stands in the history, by the numbers of its events."""

    def __init__(self, first: int, kind: Kind) -> None:
        self.first = first
        self.kind = kind
        self.highest_inherited = -1
        self.openings: list[int] = []


class StepPolicy(Policy):
    """Resumes a loop by step. A write removes what earlier starts wrote from its step on.

    A value at step 0 that is no number, such as a page of settings, replaces only its own key's.
    """

    def __init__(self, warn: WarnOnce) -> None:
        self._warn = warn

    def restart(self, state: RunState | None) -> None:
        self._by_step = state is None or state.by_step
        self._has_stepped = False
        self._inherited = 0
        self._trails: dict[str, _Trail] = {}
        #: The last step of each key in this start.
        self._steps: dict[str, int] = {}
        self._own_files = 0
        self._has_twins = False

    def open(self, run: Run, state: RunState | None, configuration: Configuration) -> None:
        """A loop without hyperparameters keeps those that the run has."""
        run.restore(state, configuration or None)
        self._steps.clear()
        self._survey(run, inherited=None)

    def write(self, run: Run, write: Write) -> None:
        step, when, values = write
        if step is None:
            step = 1 + max((run.tags.reported.get(k, (None, -1))[1] for k in values), default=-1)
        met, openings, has_later = set(), set(), False
        for key, value in values.items():
            kind = value.kind if isinstance(value, Rendered) else Kind.NUMBER
            trail = self._trails.get(key)
            if step == 0 and kind is not Kind.NUMBER and (trail is None or trail.kind is kind):
                openings.add(key)
                has_later = has_later or (trail is not None and trail.highest_inherited > 0)
            elif trail is not None and trail.highest_inherited >= step:
                met.add(key)
        if met:
            self._cut(run, met, step, self._by_step)
        if len(openings) < len(values):
            self._has_stepped = True
            self.flush(run)
        run.add(step, when, values)
        if openings:
            self._has_twins |= not openings.isdisjoint(self._trails)
            self._own_files += 1
            if self._own_files <= _MAX_OWN_FILES:
                run.appender.end_file()
        for key in values:
            last, self._steps[key] = self._steps.get(key, -1), step
            if step <= last:
                self._warn(
                    ("repeated step", key),
                    f"{key!r} is written at step {step} after step {last}. It is kept, but "
                    "TensorBoard may hide its earlier points from there on. Let its steps rise.",
                )
        if openings and not has_later and self._own_files <= _MAX_OWN_FILES:
            with contextlib.suppress(OSError):  # The next write tries again.
                self.flush(run)

    def purge(self, run: Run, step: int) -> None:
        """Sets aside the inherited points from `step` on, each key by its own steps."""
        met = {key for key, trail in self._trails.items() if trail.highest_inherited >= step}
        if met:
            self._cut(run, met, step, is_for_all=False)

    def flush(self, run: Run) -> None:
        """Removes the twins of openings. Where that moves the history, many share one move."""
        if not self._has_twins:
            return
        self._survey(run, self._inherited)
        dropped, ahead = self._twins()
        if dropped or ahead:
            early = zip(range(max(ahead, default=-1) + 1), run.events())
            before = {ahead[number]: [event] for number, event in early if number in ahead}
            dropped.update(ahead)
            run.revise(lambda n, event: before.get(n, []) + ([] if n in dropped else [event]))
            gone = sum(number < self._inherited for number in dropped)
            self._survey(run, self._inherited + len(before) - gone)
        self._has_twins = False

    def describe(self, state: RunState) -> None:
        """A snapshot that is taken before the first step knows no more than we do."""
        state.by_step = self._by_step and not self._has_stepped

    def _twins(self) -> tuple[set[int], dict[int, int]]:
        """The events that are replaced, and for some that replace them, the place to move to."""
        dropped: set[int] = set()
        ahead = {}
        for trail in self._trails.values():
            dropped.update(number for number in trail.openings[:-1] if number < self._inherited)
            # TensorBoard drops a key's points when an earlier step follows them.
            if trail.highest_inherited > 0 and trail.openings[-1:] not in ([], [trail.first]):
                ahead[trail.openings[-1]] = trail.first
        return dropped, ahead

    def _cut(self, run: Run, met: AbstractSet[str], step: int, is_for_all: bool) -> None:
        def has(event: bytes, keys: AbstractSet[str]) -> bool:
            return not keys.isdisjoint(points.kinds_in(event))

        def edit(number: int, event: bytes) -> list[bytes]:
            if not first <= number < self._inherited:
                return [event]
            if is_for_all:  # An opening of this start may have moved ahead to here.
                is_kept = encoding.step_of(event) == 0 and has(event, self._steps.keys() - met)
                left = [event] if is_kept else []
            else:
                is_late = encoding.step_of(event) >= step
                left = points.without(event, met.__contains__) if is_late else [event]
            if not left:
                gone.add(number)
            return left

        gone: set[int] = set()
        late = (each for each in enumerate(run.events()) if encoding.step_of(each[1]) >= step)
        first = next((number for number, event in late if has(event, met)), self._inherited)
        run.revise(edit)
        self._survey(run, self._inherited - len(gone))

    def _survey(self, run: Run, inherited: int | None) -> None:
        """Reads the history, whose first `inherited` events, or else all, are inherited."""
        trails: dict[str, _Trail] = {}

        def visit(number: int, key: str, kind: Kind, step: int) -> None:
            trail = trails.get(key) or trails.setdefault(key, _Trail(number, kind))
            if step > trail.highest_inherited and (inherited is None or number < inherited):
                trail.highest_inherited = step
            if step == 0 and kind is not Kind.NUMBER:
                trail.openings.append(number)

        count = run.recount(visit)
        self._trails, self._inherited = trails, count if inherited is None else inherited
        self._has_twins = any(self._twins())  # A start that was killed may have left some.

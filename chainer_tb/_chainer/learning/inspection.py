"""Decides which updates are traced, and runs the checks on them."""

from __future__ import annotations

import os
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from ..._base.arrays import is_chainerx
from ..._base.warnings import WarnOnce
from ..._record.values.text import Text
from ..tracing.hook import NO_CHAINERX, Hook
from .check import Check, Progress
from .checks.activations import AppliedTwice, DeadUnits, EqualUnits
from .checks.data import ConstantInputs, ConstantLabels, SortedLabels
from .checks.gradients import ClearedEarly, NeverCleared, NoBackward, NoUpdate
from .checks.modes import TestMode, TrainMode
from .checks.overlap import Overlap
from .checks.rates import LostUpdates
from .checks.shifts import UnknownSetting
from .checks.untrained import NoGradient, NoOptimizer
from .findings import Findings
from .update_trace import BackwardPass, UpdateTrace

CHECKS: tuple[type[Check], ...] = (
    NoOptimizer,
    NoGradient,
    NeverCleared,
    ClearedEarly,
    NoBackward,
    NoUpdate,
    LostUpdates,
    UnknownSetting,
    AppliedTwice,
    DeadUnits,
    EqualUnits,
    TrainMode,
    TestMode,
    ConstantInputs,
    ConstantLabels,
    SortedLabels,
    Overlap,
)
#: Each optimizer's first updates are traced. Then one at 16, 32 and so on, up to this gap.
_FIRST, _MAX_GAP = 4, 2048
#: A trace ends after so many backward passes, even if no update has come.
_MAX_PASSES = 50


class Inspection:
    """Call its methods on the thread that trains. An error in a check ends it, with a warning.

    Args:
        get_epochs: Gives how many epochs this start has trained, if that is known.
        is_ours: Whether a function that runs now is part of training.
    """

    def __init__(
        self,
        get_optimizers: Callable[[], Mapping[str, Any]],
        findings: Findings,
        get_epochs: Callable[[], float | None] = lambda: None,
        is_ours: Callable[[], bool] = lambda: True,
    ) -> None:
        self.checks: dict[Any, Any] = {kind: kind() for kind in CHECKS}
        self.updates = self._passes = self._passes_in_trace = 0
        self.is_over, self._has_changed, self._obstacle = False, False, ""
        self._get_optimizers, self._get_epochs, self._is_ours = get_optimizers, get_epochs, is_ours
        self._findings, self._process = findings, os.getpid()
        self._trace: tuple[UpdateTrace, Hook] | None = None
        self._backward: BackwardPass | None = None
        self._trace_at, self._trace_until, self._is_wanted = 16, 0, False
        self._checks_of_every_update = [
            each
            for each in self.checks.values()
            if type(each).after_any_update is not Check.after_any_update
        ]
        self._begin_trace()

    @property
    def is_tracing(self) -> bool:
        return self._trace is not None

    def before_backward(self, roots: Sequence[Any]) -> None:
        self._passes += 1
        if self._trace is not None:
            self.safely(self._trace_pass, self._trace[0], roots)

    def after_backward(self) -> None:
        backward, self._backward = self._backward, None
        if backward is not None:
            self.safely(self._tell, "after_backward", backward)
            self._passes_in_trace += 1
            if self._passes_in_trace >= _MAX_PASSES:
                self._end_trace()
                self.judge()

    def before_update(self, name: str, optimizer: Any) -> None:
        if self._trace is not None:
            self.safely(self._tell, "before_update", name, optimizer)

    def after_update(self, name: str, optimizer: Any) -> None:
        self.count_update(name, optimizer)
        if self._trace is not None:
            self.safely(self._tell, "after_update", name, optimizer)
            self.judge()
        self.plan_next_trace()

    def count_update(self, name: str, optimizer: Any) -> None:
        self.updates += 1
        try:  # `safely` would cost more than they do.
            for check in self._checks_of_every_update:
                check.after_any_update(name, optimizer)
                self._is_wanted |= check.wants_more
        except Exception as error:
            self._give_up(f"the checks failed with {error!r}")

    def plan_next_trace(self) -> None:
        """Ends the trace of the last update, and begins that of the next if one is due."""
        is_planned = self.updates + 1 >= self._trace_at
        if self._trace is None and not (is_planned or self._is_wanted):
            return
        count, self._is_wanted = max(1, len(self._get_optimizers())), False
        if is_planned:
            self._trace_until = max(self._trace_at, self.updates + 1) + 2 * (count - 1)
            self._trace_at += min(self._trace_at, _MAX_GAP)
        is_due = self.updates < max(_FIRST * count, self._trace_until)
        # One forward pass may serve several optimizers, so their trace is not cut in between.
        if not is_due or self.updates % count == 0:
            self._end_trace()
        if is_due or any(each.wants_more for each in self.checks.values()):
            self._begin_trace()

    def judge(self, is_final: bool = False) -> None:
        progress = Progress(self.updates, self._passes, self._get_epochs(), is_final)
        for check in self.checks.values():
            for finding in self.safely(lambda c: list(c.findings(progress)), check) or ():
                self._findings.add(check, finding)
        self._has_changed = True

    def end(self, has_failed: bool) -> None:
        """A run that was cut short gives too little for what is judged only at the end."""
        self._end_trace()
        self.judge(is_final=not has_failed)
        self.is_over = True

    def cancel(self) -> None:
        self._end_trace()
        self.is_over, self._checks_of_every_update = True, []

    def changed_page(self) -> Text | None:
        has_changed, self._has_changed = self._has_changed, False
        if not has_changed or (self.updates < _FIRST and not self.is_over and self._trace):
            return None
        return self._findings.changed_page(self.checks.values(), self._obstacle, self.is_over)

    def safely(self, work: Callable[..., Any], *arguments: Any) -> Any:
        if self.is_over or os.getpid() != self._process:
            return None
        try:
            with np.errstate(all="ignore"):
                return work(*arguments)
        except Exception as error:
            self._give_up(f"the checks failed with {error!r}")
            return None

    def _begin_trace(self) -> None:
        if self._trace is None and not self.is_over:
            trace = UpdateTrace(self._get_optimizers, self._after_forward)
            self._trace, self._passes_in_trace = (trace, Hook(trace, self._is_ours)), 0
            self._trace[1].start()

    def _end_trace(self) -> None:
        trace, self._trace = self._trace, None
        if trace is not None:
            trace[1].stop()
            if trace[1].error is not None:
                self._give_up(f"tracing failed with {trace[1].error!r}")

    def _give_up(self, obstacle: str) -> None:
        self.cancel()
        if self._obstacle:
            return
        self._has_changed, self._obstacle = True, obstacle
        WarnOnce()("learning", f"Training goes on, but is not checked for learning: {obstacle}.")

    def _trace_pass(self, trace: UpdateTrace, roots: Sequence[Any]) -> None:
        if is_chainerx(roots[0]):
            self._give_up(NO_CHAINERX)
            return
        self._backward = trace.backward_from(roots)
        self._tell("before_backward", self._backward)

    def _after_forward(self, *arguments: Any) -> None:
        with np.errstate(all="ignore"):
            self._tell("after_forward", *arguments)

    def _tell(self, method: str, *arguments: Any) -> None:
        for check in self.checks.values():
            getattr(check, method)(*arguments)

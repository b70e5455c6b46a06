"""Why a model does not learn."""

from __future__ import annotations

import json
from typing import Any, Callable, Iterable

import chainer
from chainer.training import Trainer

from ..._base.names import LEARNING_PAGE
from ..compat import internals
from ..compat.taps import Taps
from ..learning.batch_watch import BatchWatch
from ..learning.checks.modes import TrainMode
from ..learning.checks.shifts import UnknownSetting
from ..learning.evaluating import ExtensionWatch
from ..learning.findings import Findings
from ..learning.inspection import CHECKS, Inspection
from ..trainer import reporting
from ..trainer.loop import Listener, ListeningExtension, Loop
from .tensorboard_report import require_report

_Call = Callable[[], Any]


class LearningReport(ListeningExtension):
    """Looks for the faults that leave a curve flat or too good, with no error and no NaN.

    Each finding is one warning, with the link or the line and the usual fix. The Text page
    ``chainer_tb/learning`` has them all, and lists what was checked. Training goes on.

    Args:
        ignore: Findings that you mean. Each warning shows its name. A check's name or a link's
            path works too, and so does a glob pattern.

    Example::

        trainer.extend(chainer_tb.TensorboardReport())
        trainer.extend(chainer_tb.LearningReport(ignore=["no_optimizer:main/reservoir"]))
    """

    #: Before the shifts, whose `initialize` would hide a setting that the optimizer lacks.
    priority = chainer.training.PRIORITY_WRITER + 300

    def __init__(self, *, ignore: str | Iterable[str] = ()) -> None:
        #: `chainer-tb run` has its own way.
        self.how_to_ignore: Callable[[list[str]], str] = _how_to_ignore
        is_many = isinstance(ignore, Iterable) and not isinstance(ignore, str)
        self._ignore: list[Any] = list(ignore) if is_many else [ignore]
        for name in self._ignore:
            if not isinstance(name, str):
                raise TypeError(f"ignore takes a name or a list of names, not {name!r:.60}.")
            check, colon, _ = name.partition(":")
            if colon and check.isidentifier() and check not in (each.name for each in CHECKS):
                known = ", ".join(each.name for each in CHECKS)
                raise ValueError(f"There is no check called {check!r}. The checks are: {known}.")

    def initialize(self, trainer: Trainer) -> None:
        require_report(trainer, self)
        self._listener = _LearningListener(trainer, Findings(self._ignore, self.how_to_ignore))


def _how_to_ignore(names: list[str]) -> str:
    return f"use LearningReport(ignore={json.dumps(names, ensure_ascii=False)})"


class _LearningListener(Listener):
    """Each start is judged anew, so a fault that was fixed before a resume leaves the page."""

    priority = LearningReport.priority

    def __init__(self, trainer: Trainer, findings: Findings) -> None:
        self.loop = Loop.join(trainer, self)
        self._findings, self._shifts = findings, UnknownSetting()
        self._shifts.note_trainer(trainer)
        self._inspection: Inspection | None = None
        self._shown_at = -1

    def begin(self) -> None:
        trainer = self.loop.trainer
        if self._inspection is not None:
            return
        if not reporting.is_wanted(trainer):
            self.loop.leave(self)
            return
        optimizers = internals.actual_optimizers(trainer.updater)
        self._names = {id(each): name for name, each in optimizers.items()}
        self._first_epoch = _epochs_of(trainer)
        self._inspection = Inspection(
            lambda: optimizers, self._findings, self._epochs, self.loop.is_updating
        )
        self._inspection.checks[UnknownSetting] = self._shifts
        self._extensions = ExtensionWatch(trainer, self._note_evaluation)
        self._batches = BatchWatch(trainer, self._inspection)
        self._optimizers, self._taps = optimizers, Taps(trainer)
        self._add_taps()

    def end(self) -> None:
        if self._inspection is not None:
            self._extensions.end_turn()
            self._follow_updates(self._inspection)
            self._show(self._inspection)

    def stop(self, error: BaseException | None) -> None:
        inspection, self._inspection = self._inspection, None
        if inspection is not None:
            self._taps.remove()
            self._batches.stop()
            self._extensions.stop()
            inspection.end(has_failed=error is not None)
            self._show(inspection)

    def _add_taps(self) -> None:
        #: Each optimizer's count of updates while there are no taps.
        self._counts: dict[str, int] | None = None
        self._taps.backward(self._backward, with_grad=False)
        self._taps.methods(self._optimizers.values(), ["update"], self._update)

    def _follow_updates(self, inspection: Inspection) -> None:
        """Between two traces the optimizers' counts are enough, and cost less than the taps."""
        counts = self._counts
        if counts is None:
            if not inspection.is_tracing:
                self._taps.remove()
                self._counts = {n: e.t for n, e in self._optimizers.items() if hasattr(e, "t")}
            return
        for name in counts:
            optimizer = self._optimizers[name]
            if optimizer.t != counts[name]:
                counts[name] = optimizer.t
                inspection.count_update(name, optimizer)
        inspection.plan_next_trace()
        if inspection.is_tracing:
            self._add_taps()

    def _show(self, inspection: Inspection) -> None:
        page = inspection.changed_page()
        if page is not None:
            self._shown_at = max(self.loop.trainer.updater.iteration, self._shown_at + 1)
            due = reporting.Backdated({self._shown_at: page})
            reporting.deliver(self.loop.trainer, {LEARNING_PAGE: due})

    def _epochs(self) -> float | None:
        now = _epochs_of(self.loop.trainer)
        return None if now is None or self._first_epoch is None else now - self._first_epoch

    def _note_evaluation(self, name: str, function: str) -> None:
        if self._inspection is not None:
            self._inspection.checks[TrainMode].note_evaluation(name, function)
            self._inspection.judge()

    def _backward(self, call: _Call, args: tuple[Any, ...]) -> Any:
        inspection = self._inspection
        if inspection is None or not self.loop.is_updating() or not chainer.config.enable_backprop:
            return call()
        inspection.before_backward(args[:1])
        result = call()
        inspection.after_backward()
        return result

    def _update(self, call: _Call, args: tuple[Any, ...]) -> Any:
        inspection, name = self._inspection, self._names[id(args[0])]
        if inspection is None:
            return call()
        inspection.before_update(name, args[0])
        result = call()
        inspection.after_update(name, args[0])
        return result


def _epochs_of(trainer: Trainer) -> float | None:
    """An updater or an iterator of the user's need not count them."""
    try:
        return float(trainer.updater.epoch_detail)
    except (AttributeError, KeyError, NotImplementedError, TypeError):
        return None

"""`--learning` for a loop that has no Trainer."""

from __future__ import annotations

import shlex
from typing import Any, Callable, Sequence

from ..._base.names import LEARNING_PAGE
from ..learning.checks.modes import TrainMode
from ..learning.findings import Findings
from ..learning.inspection import Inspection
from .attribution import ResultGroup
from .loop_models import LoopModel, LoopModels


def how_to_ignore(names: list[str]) -> str:
    return "give chainer-tb run " + " ".join(f"--ignore {shlex.quote(each)}" for each in names)


class LoopLearning:
    """Each new model gets a new inspection, which begins when its optimizer is set up.

    Attributes:
        own_writer: Writes to the script's own run, if it has one.
    """

    own_writer: Callable[[dict[str, Any], int], object] | None = None

    def __init__(self, models: LoopModels, ignore: Sequence[str]) -> None:
        self._models, self._ignore = models, ignore
        self._latest: LoopModel | None = None
        self._earlier: set[LoopModel] = set()
        self._shown_at = 0
        self.inspection: Inspection | None = None

    def note_setup(self, model: LoopModel) -> None:
        if self.inspection is not None and self.inspection.updates and not model.is_trained:
            self.end(has_failed=False)
            self._earlier = {each for each in self._models.all if each.is_trained}
        if self.inspection is None:
            self._shown_at, self._latest = self._shown_at * bool(self.own_writer), None
            self.inspection = Inspection(self._optimizers, Findings(self._ignore, how_to_ignore))

    def before_update(self, model: LoopModel, optimizer: Any) -> None:
        self._earlier.discard(model)
        if self.inspection is None:  # The optimizer was unpickled.
            self.note_setup(model)
        if self.inspection is not None:
            self.inspection.before_update(self._name_of(optimizer), optimizer)

    def after_update(self, model: LoopModel, optimizer: Any) -> None:
        self._latest = model
        if self.inspection is not None:
            self.inspection.after_update(self._name_of(optimizer), optimizer)
            self._show(self.inspection)

    def note_evaluation(self, group: ResultGroup) -> None:
        if self.inspection is not None:
            place, _ = group.site.calls[-1 if group.site.calls[1:] else 0].describe()
            self.inspection.checks[TrainMode].note_evaluation(f"at {place}", group.in_train_mode)
            if group.in_train_mode:
                self.inspection.judge()

    def end(self, has_failed: bool) -> None:
        inspection, self.inspection = self.inspection, None
        if inspection is not None:
            inspection.end(has_failed)
            self._show(inspection)

    def stop(self) -> None:
        """The script has a Trainer, or is not ours to check."""
        inspection, self.inspection = self.inspection, None
        if inspection is not None:
            inspection.cancel()

    def _optimizers(self) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for each in self._models.all:
            if each.optimizer() is not None and each not in self._earlier:
                name = each.name if each.name not in named else f"{each.name}{len(named) + 1}"
                named[name] = each.optimizer()
        return named

    def _name_of(self, optimizer: Any) -> str:
        return next((name for name, e in self._optimizers().items() if e is optimizer), "main")

    def _show(self, inspection: Inspection) -> None:
        model = self._latest
        page = inspection.changed_page() if model and model.run else None
        if model and model.run and page is not None:
            self._shown_at = max(model.step, self._shown_at + 1)
            if self.own_writer is None:
                model.run.add_now(self._shown_at, {LEARNING_PAGE: page})
            else:
                self.own_writer({LEARNING_PAGE: page}, self._shown_at)

"""Tells the losses and accuracies of training from those of evaluation.

What counts is whether a value fed a backward pass, since few scripts set `config.train`. So a
result waits here until a pass takes it, or until it is clear that none will.
"""

from __future__ import annotations

import collections
import dataclasses
from dataclasses import field
from typing import Any, Iterable, Sequence

import chainer

from ..compat import frames
from ..compat.script_hooks import ThreadState
from ..tracing.hook import Notes
from .call_sites import ACCURACY, LOSS, OTHER_SCORE, Call, CallSite, current_site
from .formulas import Formula
from .loop_models import LoopModel, LoopModels
from .means import Mean, number_in
from .passes import Pass, Passes
from .results import Result

_MAX_PENDING = 4000


@dataclasses.dataclass
class ResultGroup:
    """The results of one call site at one step of a model.

    Attributes:
        partner: The site of another kind of score that was computed on the same outputs.
        doubt: Why it is left out. It is empty if it is not.
    """

    model: LoopModel | None
    step: int
    site: CallSite
    is_training: bool = False
    partner: CallSite | None = None
    doubt: str = ""
    in_train_mode: str = ""
    mean: Mean = field(default_factory=Mean)


class Attribution:
    """Assigns each result to an update or an evaluation. `latest` is the model updated last."""

    def __init__(self, models: LoopModels) -> None:
        self.passes, self._models = Passes(), models
        self.latest: LoopModel | None = None
        self._pending: list[Result] = []
        self._limit = _MAX_PENDING
        self._of_node = Notes()
        self._groups: dict[object, ResultGroup] = {}
        #: The calls that compute a whole loss.
        self._totals: set[Call] = set()
        #: The calls that compute a term of a training loss.
        self._terms: set[Call] = set()
        #: The latest formula of each call that a pass began from. A term's weight may change.
        self._formulas: dict[Call, Formula] = {}
        #: For each site and mode that has trained, the sizes of its batches.
        self._trained: dict[tuple[CallSite, bool], set[int]] = collections.defaultdict(set)
        #: The sites whose results have been part of training.
        self._training: set[CallSite] = set()
        #: The sites that run several times for one backward pass, as for the steps of an RNN.
        self._summed: set[CallSite] = set()
        #: The sites that have only evaluated.
        self._evaluating: set[CallSite] = set()
        #: The last layer and the size of the batch that was trained on last.
        self._last_batch: tuple[object, int] = (None, -1)

    def note_result(
        self, function: Any, inputs: Sequence[Any], output: Any, thread: ThreadState
    ) -> None:
        site, array = current_site(), frames.stored_array(output)
        if not site.calls:
            return
        parts = [] if site.kind == ACCURACY else self._parts_among(inputs)
        result = Result(site, inputs, output, parts, is_known=site in self._training)
        if site.kind != ACCURACY:
            result.note_formula(function, thread.functions)
        # On a GPU, a copy is a kernel. Before the first pass, any result may turn out a loss.
        if not array.ndim and (site.kind or not self._totals or self._kind_of(result) == LOSS):
            result.value = number_in(array)
        parameter, result.layer = thread.parameter, thread.layer
        result.in_train_mode = thread.in_train_mode
        model = parameter and self._models.of_parameter(parameter())
        result.parameter, result.model = parameter, model or self.latest
        result.step = result.model.step if result.model else 0
        self._of_node.set(output.node, result)
        if not self._is_taken_by_pass(result, is_new=True):
            self._pending.append(result)
        if len(self._pending) > self._limit:  # A long evaluation.
            self._settle(self._pending[: len(self._pending) // 2], is_final=False)
            self._limit = max(_MAX_PENDING, 2 * len(self._pending))

    def note_pass(self, roots: Sequence[Any], accumulates: bool) -> Pass:
        array = frames.stored_array(roots[0]) if len(roots) == 1 else None
        total: Result | None = self._of_node.get(roots[0].node)
        loss = total.value if total and array is not None else None
        if loss is None and array is not None and array.size == 1:
            loss = number_in(array)
        made = self.passes.add(roots, total.site if total else current_site(), loss, accumulates)
        if total is not None and made.reached:
            if total.layer and self.passes.through([total.layer]) is made:
                self._last_batch = total.layer, total.size
            if total.parts or total.site not in self._training:
                self._learn_from(total)
        self._pending = [each for each in self._pending if not self._is_taken_by_pass(each)]
        return made

    def note_update(self, model: LoopModel) -> None:
        """Call it once `model` has its new step."""
        self.latest = model
        if self._pending:
            self._settle(self._pending, is_final=False)

    def add_accuracies(self, model: LoopModel, step: int, passes: Iterable[Pass]) -> None:
        """Gives this update the accuracies of its passes, including those computed later."""
        for each in passes:
            each.updates.append((model, step))
            for accuracy in each.accuracies:
                self._add_accuracy(accuracy, model, step)

    def take(self, is_final: bool) -> list[ResultGroup]:
        """The groups that are complete. If `is_final`, no pass is waited for."""
        if is_final:
            self._settle(self._pending, is_final)
        waiting = {(each.model, each.step) for each in self._pending if self._kind_of(each)}
        groups, self._groups, ready = self._groups, {}, []
        for key, group in groups.items():
            model = group.model = self._model_of(group)
            is_open = not group.is_training and (model, group.step) in waiting
            if model is not None and model.run is not None and not is_open:
                ready.append(self._judged(group))
            elif model is None or model.link() is not None:
                self._groups[key] = group
        return ready

    def _parts_among(self, inputs: Sequence[Any]) -> list[Result]:
        nodes = [each.node for each in inputs if isinstance(each, chainer.Variable)]
        return [each for each in map(self._of_node.get, nodes) if each is not None]

    def _model_of(self, group: ResultGroup) -> LoopModel | None:
        """An early evaluation of an unknown model counts for the first model that is updated."""
        if group.model is None and self.latest is not None:
            group.step = self.latest.first_step
        return group.model or self.latest

    def _kind_of(self, result: Result) -> str:
        """A call counts as a loss once its result was trained on, or had such a loss's formula."""
        if result.site.kind:
            return result.site.kind
        call = result.site.calls[0]
        if result.formula and any(map(result.formula.matches, self._formulas.values())):
            self._totals.add(call)
        is_mean = result.site.function == "average" and result.has_loss
        if call in self._totals or (result.has_loss and call in self._terms) or is_mean:
            return LOSS
        return "" if result.has_parts else OTHER_SCORE

    def _learn_from(self, total: Result) -> None:
        self._totals.add(total.site.calls[0])
        if total.formula:
            self._formulas[total.site.calls[0]] = total.formula
        counts = collections.Counter(each.site for each in _with_parts([total]))
        self._terms.update(site.calls[0] for site in counts)
        self._summed.update(site for site, count in counts.items() if count > 1)

    def _is_taken_by_pass(self, result: Result, is_new: bool = False) -> bool:
        is_accuracy = result.site.kind == ACCURACY
        found = None if is_accuracy or is_new else self.passes.through([result.node])
        if found is None:
            under = self.passes.through(result.sources)
            result.is_on_trained |= under is not None
            spans_passes = result.is_joined and under is not self.passes.last
            found = under if is_accuracy and not spans_passes else None
        if found is None:
            layer, size = self._last_batch
            if result.is_detached and result.layer is layer and result.size == size:
                result.may_be_on_trained = True
            return False
        result.is_used = True
        if not found.reached:  # A later pass may still train on it.
            return False
        self._trained[result.site, result.is_train_mode].add(result.size)
        self._training.add(result.site)
        if is_accuracy and result.value is not None:
            if found.accuracies and found.accuracies[-1].site is result.site:
                self._summed.add(result.site)
            found.accuracies.append(result)
            for model, step in found.updates:
                self._add_accuracy(result, model, step)
        result.parts = []
        return True

    def _add_accuracy(self, result: Result, model: LoopModel, step: int) -> None:
        key = model, step, result.site, True
        if key not in self._groups:
            self._groups[key] = ResultGroup(*key)
        self._groups[key].mean.add(result.value, result.size or 1)

    def _settle(self, results: list[Result], is_final: bool) -> None:
        """Moves the results that no pass can take any more into their groups."""
        losses = [each for each in self._pending if self._kind_of(each) == LOSS]
        for part in _with_parts(part for each in losses for part in each.parts):
            part.is_used = True
        kept, last = [], None
        for result in results:
            kind = "" if result.is_used else self._kind_of(result)
            self._find_model(result)
            if kind and self._may_still_train(result, is_final):
                kept.append(result)
                continue
            result.parts = []
            if kind and result.size:
                self._add_evaluation(result, kind, last)
                last = result
        self._pending = kept + self._pending[len(results) :]

    def _find_model(self, result: Result) -> None:
        """Its optimizer may have been set up only after the result was computed."""
        model = result.parameter and self._models.of_parameter(result.parameter())
        if model and model is not result.model:
            result.model, result.step = model, model.first_step

    def _may_still_train(self, result: Result, is_final: bool) -> bool:
        """A GAN may compute both losses, update one model, and only then use the second."""
        is_accuracy = result.site.kind == ACCURACY
        if is_final or result.site in self._evaluating or not (result.has_graph or is_accuracy):
            return False
        if result.model is None and self.latest is not None:
            result.model, result.step = self.latest, self.latest.first_step
        model = result.model
        is_stale = model is not None and (model.step >= result.step + 2 or not model.optimizer())
        return not is_stale and any(each() is not None for each in (result.node, *result.sources))

    def _add_evaluation(self, result: Result, kind: str, last: Result | None) -> None:
        site, model = result.site, result.model
        sizes = self._trained.get((site, result.is_train_mode))
        doubt = ""
        if result.value is None or kind == OTHER_SCORE:
            doubt = "It is not one number, or it is not known to be a loss or an accuracy."
        elif result.is_on_trained:
            doubt = "It is computed on outputs that were trained on, but belongs to no one update."
        elif result.may_be_on_trained:
            doubt = "Its input has no graph, and may be a copy of outputs that were trained on."
        elif sizes and (site in self._summed or (model and model.prefix != "train")):
            doubt = _UNUSED
        key = model, result.step, site, doubt
        if key not in self._groups:
            self._groups[key] = ResultGroup(model, result.step, site, doubt=doubt)
        group = self._groups[key]
        if not doubt:
            group.mean.add(result.value, result.size)
            group.in_train_mode = result.in_train_mode
            is_lone = sizes and result.size in sizes and group.mean.count == 1
            group.doubt = _UNUSED if is_lone else ""
            if last and last.site is not site and not group.partner:
                is_like = result.is_like(last) or {site, last.site} <= self._training
                group.partner = last.site if is_like else None

    def _judged(self, group: ResultGroup) -> ResultGroup:
        if not (group.doubt or group.site in self._training):
            self._evaluating.add(group.site)
        return group


_UNUSED = "This call also trains, so a value that fed no update may be a batch that was skipped."


def _with_parts(results: Iterable[Result]) -> Iterable[Result]:
    """No recursion, since a sum over time steps is deep."""
    found, waiting = {}, list(results)
    while waiting:
        result = waiting.pop()
        if id(result) not in found:
            found[id(result)] = result
            waiting += result.parts
    return found.values()

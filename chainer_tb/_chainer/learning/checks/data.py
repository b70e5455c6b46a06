"""Inputs and labels from which nothing can be learned."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any, Iterable, Sequence

import numpy as np

from ...._base import arrays
from ..check import Check, Finding, Progress, are_rows_equal, checksum_of, is_trained, sample_of
from ..update_trace import BackwardPass, ForwardCall, with_ancestors

_CLASSIFYING = "SoftmaxCrossEntropy", "SigmoidCrossEntropy", "Hinge"
_REGRESSING = "MeanSquaredError", "MeanAbsoluteError", "HuberLoss"
_RESHAPING = "Reshape", "Squeeze", "GetItem", "Flatten", "Dropout", "Transpose", "Cast"
#: Labels that look suspicious are followed for at most so many backward passes.
_MAX_PASSES = 2000


class ConstantInputs(Check):
    """All inputs must be constant, since a start token or a first state is so on purpose."""

    name, about = "constant_inputs", "Inputs that are the same for every example"

    def __init__(self) -> None:
        self._checksums: set[frozenset[int]] = set()
        self._passes, self._varies, self._layer = 0, False, ""

    def after_forward(self, call: ForwardCall, inputs: list[Any], outputs: Sequence[Any]) -> None:
        if call.raw_inputs and not self._varies:
            given = [arrays.array_of(each) for each in inputs if id(each) in call.raw_inputs]
            call.notes[self.name] = [_checksum_if_constant(each) for each in given if each.ndim]

    def before_backward(self, backward: BackwardPass) -> None:
        layers = [] if self._varies else [each for each in backward.calls if each.parameters]
        checksums = [m for each in with_ancestors(layers) for m in each.notes.get(self.name, ())]
        if checksums:
            self.obstacle, self._passes = "", self._passes + 1
            self._checksums.add(frozenset(checksums))
            self._varies = None in checksums or len(self._checksums) > 1
            self._layer = backward.trace.path_of(layers[0].link)

    def findings(self, progress: Progress) -> Iterable[Finding]:
        is_enough = progress.updates >= 16 or (progress.is_final and self._passes >= 3)
        if self._passes and is_enough and not self._varies:
            fact = "The input of {} was the same for every example that was looked at."
            yield Finding([self._layer], fact, "Check the loading and scaling of the data.")


def _checksum_if_constant(array: Any) -> int | None:
    """None if its examples differ. A batch of one counts as constant only if it is all zeros."""
    if not array.size or array.dtype.kind == "b":
        return None
    is_constant = are_rows_equal(array) if len(array) > 1 else not sample_of(array).any()
    return checksum_of(array[0:1]) if is_constant else None


class _LabelCheck(Check):
    """Follows the labels that the loss takes, for as long as they are suspicious."""

    obstacle = "no trained classifier was seen"
    wants_more = True

    def __init__(self) -> None:
        self._passes, self._layer = 0, ""

    def after_forward(self, call: ForwardCall, inputs: list[Any], outputs: Sequence[Any]) -> None:
        if not self.wants_more or len(inputs) < 2:
            return
        # An embedding may be drawn to a constant on purpose, so a target must be one number.
        is_target = call.name in _REGRESSING and id(inputs[1]) in call.raw_inputs
        if call.name in _CLASSIFYING or (is_target and inputs[1].shape[1:] in ((), (1,))):
            call.notes[self.name] = np.array(arrays.to_host(arrays.array_of(inputs[1])))

    def before_backward(self, backward: BackwardPass) -> None:
        if not (self.wants_more and backward.calls):
            return
        losses = [each for each in backward.calls if self.name in each.notes]
        losses = [each for each in losses if each.name in _CLASSIFYING] or losses
        layer = _last_layer(losses[0]) if len(losses) == 1 else None
        self._passes += 1
        if layer is None or len(backward.trace.optimizers) > 1 or self._passes > _MAX_PASSES:
            self.wants_more = False  # GANs and contrastive losses make up their labels.
        else:
            self.obstacle, self._layer = "", backward.trace.path_of(layer.link)
            labels = np.atleast_1d(losses[0].notes[self.name])
            self.wants_more = self._stays_suspicious(labels.reshape(len(labels), -1), backward)

    def _stays_suspicious(self, labels: Any, backward: BackwardPass) -> bool:
        """`labels` has a row for each example."""
        raise NotImplementedError


def _last_layer(loss: ForwardCall) -> ForwardCall | None:
    """The layer whose output the loss takes, if it takes one and that is trained."""
    for each in with_ancestors(loss.parents[:1]):
        if each.parameters:
            return each if any(map(is_trained, each.parameters)) else None
        if not (each.name in _RESHAPING or "Pooling" in each.name or each.name == "Mean"):
            break
    return None


class ConstantLabels(_LabelCheck):
    name, about = "constant_labels", "Labels that are all the same"

    def __init__(self) -> None:
        super().__init__()
        self._values: set[float] = set()
        self._count = 0

    def _stays_suspicious(self, labels: Any, backward: BackwardPass) -> bool:
        self._values.update(np.unique(labels).tolist())
        self._count += len(labels)
        return len(self._values) == 1

    def findings(self, progress: Progress) -> Iterable[Finding]:
        """A class may be rare or come last, so a whole epoch must show it."""
        if progress.epochs is None:
            is_enough = self._passes >= (20 if progress.is_final else _MAX_PASSES)
        else:
            is_enough = progress.epochs >= 1 and self._count > 8
        if self.wants_more and is_enough and self._values:
            self.wants_more = False
            fact = f"All {self._count:,} labels that {{}} has seen are {min(self._values):g}."
            yield Finding([self._layer], fact, "Check how the labels are read and converted.")


@dataclasses.dataclass
class _Streak:
    """Examples in a row that have one label."""

    label: int
    count: int = 0
    batches: int = 0


class SortedLabels(_LabelCheck):
    """A class must span two batches, since one batch may be grouped by class on purpose."""

    name, about = "sorted_labels", "Classes that come one after another"
    _MIN_EXAMPLES = 17

    def __init__(self) -> None:
        super().__init__()
        self._streaks: list[_Streak] = []
        self._is_sorted = False

    def _stays_suspicious(self, labels: Any, backward: BackwardPass) -> bool:
        is_sequence = any(each.has_state for each in backward.calls)
        if labels.shape[1] != 1 or labels.dtype.kind == "f" or is_sequence:
            return False
        streaks = self._streaks
        for label, examples in itertools.groupby(labels[:, 0].tolist()):
            if not streaks or streaks[-1].label != label:
                streaks.append(_Streak(label))
            streaks[-1].count += len(list(examples))
            streaks[-1].batches += 1
        # A resume may begin in the middle of a class, and the last has yet to end.
        if any(each.count < self._MIN_EXAMPLES for each in streaks[1:-1]):
            return False
        if len({each.label for each in streaks[1:]}) < len(streaks) - 1:
            return False
        long = [each for each in streaks if each.count >= self._MIN_EXAMPLES and each.batches > 1]
        self._is_sorted = len(long) >= 2
        return not self._is_sorted

    def findings(self, progress: Progress) -> Iterable[Finding]:
        if self._is_sorted:
            first, second = self._streaks[:2]
            fact = f"{{}} gets its examples sorted by class: {first.count} of class {first.label}, "
            fact += f"and then class {second.label}."
            yield Finding([self._layer], fact, "Shuffle them, as with the iterator's shuffle=True.")
        elif progress.epochs is not None and progress.epochs >= 1:
            self.wants_more = False

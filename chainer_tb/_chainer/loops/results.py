"""What a Chainer function returned, if it may be a loss or an accuracy.

Nothing here keeps an array or a graph of the script's alive.
"""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, Callable, Iterable, Sequence

import chainer
import numpy as np

from ..._base import arrays
from .call_sites import LOSS, CallSite
from .formulas import Formula, combine
from .loop_models import LoopModel

Reference = Callable[[], Any]

#: How many nodes we follow back from a score to the model's outputs, as through a softmax.
_MAX_CHAIN = 4
_JOINS = "Concat", "Hstack", "Vstack"
_MAX_LABELS = 4096


class Result:
    """What one call of a Chainer function returned.

    Args:
        is_known: Its call site has fed an update before, so only its first input is examined.

    Attributes:
        value: A float, or a copy that waits on its GPU. None if the result is not one number.
        parts: The results that it was computed from.
        formula: How it was computed from the model's outputs. None if it cannot be compared.
        size: The size of its batch.
        sources: The arrays and the graph's nodes that it was computed on.
        labels: A hash of its integer labels, if it has any.
        parameter: The parameter that was used last before this call. It tells which model has run.
        layer: The output node of the layer that used it. It tells which forward pass came last.
        in_train_mode: A function such as dropout that had run in train mode before it.
        model, step: The parameter's model or else the last to be updated, and its step at the time.
        is_used: It is part of a backward pass or of a larger loss.
        is_on_trained: A backward pass went through the outputs that it was computed on.
        is_joined: Those are several outputs, put end to end. `sources` has only the first.
        is_detached: No graph shows where those outputs came from.
        may_be_on_trained: It is detached, and followed a training batch of its own size with no
            other forward pass in between.
    """

    value: Any = None
    labels: int | None = None
    formula: Formula | None = None
    in_train_mode = ""
    parameter: Reference | None = None
    layer: Any = None
    model: LoopModel | None = None
    step, size = 0, 1
    is_used = is_on_trained = is_joined = is_detached = may_be_on_trained = False

    def __init__(
        self,
        site: CallSite,
        inputs: Sequence[Any],
        output: Any,
        parts: list[Result],
        is_known: bool,
    ) -> None:
        self.site, self.parts, self.has_parts = site, parts, bool(parts)
        self.node: Reference = weakref.ref(output.node)
        self.has_graph = output.creator_node is not None
        self.is_train_mode: bool = self.has_graph and chainer.config.train
        self.has_loss: bool = site.kind == LOSS or (bool(parts) and any(e.has_loss for e in parts))
        self.sources: list[Reference] = []
        if parts:
            first = next((part for part in parts if part.has_loss), parts[0])
            self.size, self.sources, self.labels = first.size, first.sources, first.labels
        elif is_known and isinstance(inputs[0], chainer.Variable) and inputs[0].creator_node:
            node = inputs[0].node
            self.size = node.shape[0] if node.shape else 1
            chain = [node] if site.kind == LOSS else self._chain_behind(inputs[0])
            self.sources = list(map(weakref.ref, chain))
        else:
            self._look_at(inputs)
            self.is_detached = not any(getattr(each, "creator_node", None) for each in inputs)

    def note_formula(self, function: Any, functions_before: int) -> None:
        """A running total gets no formula, since it may be over time steps or over batches."""
        if self.parts:
            terms = [each.formula for each in self.parts if each.formula]
            if len(terms) == len({each.site for each in self.parts}) == len(self.parts):
                self.formula = combine(function, terms, self.size)
        elif self.site.kind == LOSS:
            self.formula = Formula(hash(type(function)))
        elif functions_before:
            self.formula = Formula(hash((type(function), functions_before)))

    def is_like(self, other: Result) -> bool:
        """Whether both were computed on the same outputs or labels."""
        # A living object has only one weak reference, so this holds after its death too.
        is_shared = not set(map(id, self.sources)).isdisjoint(map(id, other.sources))
        return is_shared or (self.labels is not None and self.labels == other.labels)

    def _look_at(self, inputs: Sequence[Any]) -> None:
        sources = []
        for given in reversed(inputs):
            array = arrays.raw_array_of(given)
            if not getattr(array, "ndim", 0) or isinstance(given, chainer.Parameter):
                continue
            self.size = len(array)
            if array.dtype.kind == "f":
                sources += [array, getattr(array, "base", None), *self._chain_behind(given)]
            elif not arrays.is_on_gpu(array):
                self.labels = hash(np.ravel(array)[:_MAX_LABELS].tobytes())
        for source in sources:
            with contextlib.suppress(TypeError):  # None, or one of iDeep's arrays.
                self.sources.append(weakref.ref(source))

    def _chain_behind(self, given: Any) -> Iterable[Any]:
        """The node of `given` and those behind it, back to the output of a layer."""
        node: Any = getattr(given, "node", None)
        for _ in range(_MAX_CHAIN):
            yield node
            function = getattr(node, "creator_node", None)
            inputs: Any = getattr(function, "inputs", None) or ()
            if type(function).__name__ in _JOINS:
                self.is_joined = True
            elif not inputs or (inputs[1:] and any(each.shape != node.shape for each in inputs)):
                return
            node = inputs[0]

"""Functions that are applied twice, and units that cannot learn."""

from __future__ import annotations

import collections
from typing import Any, Iterable, Sequence

import numpy as np

from ...._base import arrays
from ..check import Check, Finding, Progress, are_rows_equal, gradient_in, has_gradient, is_trained
from ..update_trace import BackwardPass, ForwardCall

#: For each function that takes raw scores, the activations that should not come before it.
_REDUNDANT = {
    **dict.fromkeys(["SoftmaxCrossEntropy", "SigmoidCrossEntropy"], ("Softmax", "Sigmoid")),
    **dict.fromkeys(["LogSoftmax", "Softmax"], ("Softmax",)),
    **dict.fromkeys(["Softplus", "Sigmoid"], ("Sigmoid",)),
}
_SCALING = frozenset(["Add", "MulConstant", "Sum"])
#: These move, drop or average values, and leave probabilities what they are.
_KEEPING = frozenset(
    ["Add", "AveragePooling2D", "Cast", "Concat", "Copy", "Dropout", "ExpandDims", "Flatten",
     "GetItem", "Identity", "Mean", "MulConstant", "Reshape", "Rollaxis", "SplitAxis", "Squeeze",
     "Sum", "Swapaxes", "Transpose"]
)  # fmt: skip


class AppliedTwice(Check):
    name, about = "applied_twice", "A softmax or a sigmoid that is applied twice"

    def __init__(self) -> None:
        self._found: dict[str, Finding] = {}

    def after_forward(self, call: ForwardCall, inputs: list[Any], outputs: Sequence[Any]) -> None:
        activations = _REDUNDANT.get(call.name, ())
        waiting = list(call.parents) if activations else []
        for each in waiting:
            if each.name in _KEEPING and each.parents and not each.parameters and len(waiting) < 64:
                waiting += each.parents
            elif each.name not in activations:
                return
        first = next((each for each in waiting if each.name in activations), None)
        is_scaled = any(each.name in _SCALING for each in waiting)
        if first and (not is_scaled or _are_probabilities(arrays.array_of(inputs[0]), first.name)):
            call.notes[self.name] = first

    def before_backward(self, backward: BackwardPass) -> None:
        self.obstacle = "" if backward.calls else self.obstacle
        for call in (each for each in backward.calls if self.name in each.notes):
            first = call.notes[self.name]
            place = backward.trace.path_of(first.link) if first.link else "the loss"
            fact = f"The {first.name} in {{}}{first.at_line} goes into {call.name}, which "
            fact += "expects raw scores."
            self._found[place] = Finding([place], fact, "Leave it out during training.")

    def findings(self, progress: Progress) -> Iterable[Finding]:
        return self._found.values()


def _are_probabilities(array: Any, activation: str) -> bool:
    """False if the activation's output has been scaled since, as by a temperature."""
    with arrays.reducing(array):
        if activation == "Sigmoid":
            return bool(array.min() >= 0 and array.max() <= 1)
        return array.ndim > 1 and bool(abs(array.sum(axis=1) - 1).max() < 0.01)


class DeadUnits(Check):
    name, about = "dead_units", "A layer of dead ReLUs"
    obstacle = "no ReLU follows a layer"
    #: The share of units that must have been dead, over so many examples and updates.
    _DEAD, _EXAMPLES, _UPDATES = 0.95, 64, 16

    def __init__(self) -> None:
        #: By the layer's path: its units that have fired, the examples, and the first update.
        self._dead: dict[str, tuple[Any, int, int | None]] = {}

    def after_forward(self, call: ForwardCall, inputs: list[Any], outputs: Sequence[Any]) -> None:
        is_layer = call.name in ("ReLU", "ClippedReLU") and _layer_before(call) is not None
        array = arrays.array_of(outputs[0]) if is_layer else None
        if array is not None and array.ndim > 1 and array.size and array.shape[1] >= 4:
            with arrays.reducing(array):
                highest = array.max(axis=(0, *range(2, array.ndim)))
                # Zeros that come from an earlier layer or from the data are not its fault.
                is_fed = bool(highest.any()) or bool(arrays.array_of(inputs[0]).any())
            call.notes[self.name] = arrays.to_host(highest) != 0, len(array), is_fed

    def before_backward(self, backward: BackwardPass) -> None:
        # A penalty is the sum of some ReLUs, and is meant to reach zero.
        sums = (each for each in backward.calls if each.name in ("Sum", "Mean"))
        penalties = {p for each in sums for p in each.parents} - backward.before_trained_layers
        for call in backward.calls:
            layer = _layer_before(call) if self.name in call.notes else None
            if layer is None or call in penalties:
                continue
            fired, count, is_fed = call.notes[self.name]
            self.obstacle, path = "", backward.trace.path_of(layer.link)
            before, examples, since = self._dead.pop(path, (fired, 0, None))
            fired = fired | before if fired.shape == before.shape else fired
            if fired.mean() <= 1 - self._DEAD and is_fed and any(map(is_trained, layer.parameters)):
                self._dead[path] = fired, examples + count, since
        self.wants_more = any(each[1] < self._EXAMPLES for each in self._dead.values())

    def findings(self, progress: Progress) -> Iterable[Finding]:
        for path, (fired, examples, since) in list(self._dead.items()):
            since = progress.updates if since is None else since
            self._dead[path] = fired, examples, since
            has_lasted = progress.updates >= since + self._UPDATES or progress.is_final
            if has_lasted and examples >= self._EXAMPLES:
                dead = f"{np.count_nonzero(~fired)} of the {fired.size}"
                fact = f"{dead} ReLUs after {{}} were zero for each of {examples} examples."
                yield Finding(
                    [path], fact, "Check its initial bias and the rate, or use leaky_relu."
                )
                return  # The later layers may be dead only because this one is.


def _layer_before(call: ForwardCall) -> ForwardCall | None:
    """The layer that made its input, with only pooling or dropout in between."""
    while len(call.parents) == 1:
        call = call.parents[0]
        if call.parameters:
            return call
        if "Pooling" not in call.name and call.name != "Dropout":
            break
    return None


class EqualUnits(Check):
    """Weights may start at zero on purpose. Their gradients then tell the units apart."""

    name, about = "equal_units", "Units that start equal and stay so"
    #: Rounding lets equal units drift apart, by up to a thousandth where Adam scales it up.
    _TOLERANCE, _UPDATES = 0.01, 16

    def __init__(self) -> None:
        self._reached: set[int] = set()
        self._distinct: set[int] = set()
        self._hidden: set[int] = set()
        self._equal: collections.Counter[str] = collections.Counter()

    def before_backward(self, backward: BackwardPass) -> None:
        self.obstacle = ""
        self._reached.update(backward.reached.keys() - self._distinct)
        if self._reached:
            self._hidden = {id(p) for e in backward.before_trained_layers for p in e.parameters}

    def after_update(self, name: str, optimizer: Any) -> None:
        for path, parameter in optimizer.target.namedparams() if self._reached else ():
            if id(parameter) in self._reached:
                self._reached.discard(id(parameter))
                self._compare_units(name + path.rpartition("/")[0], parameter)

    def _compare_units(self, link: str, parameter: Any) -> None:
        gradient = gradient_in(parameter)
        is_layer = parameter.ndim > 1 and parameter.shape[0] > 1 and parameter.size
        if not (is_layer and is_trained(parameter) and gradient is not None):
            self._distinct.add(id(parameter))
        elif not are_rows_equal(arrays.array_of(parameter), self._TOLERANCE):
            self._distinct.add(id(parameter))
            self._equal.pop(link, None)
        elif are_rows_equal(gradient, self._TOLERANCE):
            # A head has no gradient while its term of the loss has a weight of zero.
            self._equal[link] += id(parameter) in self._hidden or has_gradient(parameter)

    def findings(self, progress: Progress) -> Iterable[Finding]:
        links = [link for link, count in self._equal.items() if count >= 3]
        if links and (progress.updates >= self._UPDATES or progress.is_final):
            fact = "The units of {} have equal weights and gradients, so they act as one."
            yield Finding(links[::-1], fact, "Start the weights at random values.")

"""The functions of the updates that are traced, and what flowed from which to which.

It follows arrays and not Chainer's graph, so it also sees past `.array` and `no_backprop_mode`.
"""

from __future__ import annotations

from typing import Any, Callable, Iterable, Mapping, NamedTuple, Sequence

import chainer

from ..._base import arrays
from ..compat import frames
from ..compat.script_hooks import differs_in_test_mode
from ..loops.call_sites import CallSite, current_site
from ..tracing.hook import Notes, Observer
from ..tracing.links import LinkPaths
from ..tracing.tracer import functions_behind

#: A loop may evaluate for long between two updates.
_MAX_FUNCTIONS = 50_000


class ForwardCall:
    """One call of a function in a forward pass.

    Attributes:
        link: The innermost one that was running.
        parents: The functions that made its inputs.
        raw_inputs: The ids of its other inputs, apart from the parameters.
        has_state: One of those is a Variable that an earlier update made, as an RNN's state is.
        is_train_mode: `chainer.config.train` was True.
        differs_in_test_mode: It would have given another result in test mode, as dropout does.
    """

    def __init__(self, name: str, link: Any, line: tuple[str, int] | None) -> None:
        self.name, self.link, self.line = name, link, line
        self.parameters: list[chainer.Parameter] = []
        self.parents: list[ForwardCall] = []
        self.raw_inputs: list[int] = []
        self.is_train_mode: bool = chainer.config.train
        self.has_state = self.differs_in_test_mode = False
        self.notes: dict[str, Any] = {}

    @property
    def at_line(self) -> str:
        return frames.at_line(self.line)


class BackwardPass(NamedTuple):
    """A backward pass."""

    trace: UpdateTrace
    site: CallSite
    #: The calls that went into its loss, in order. Empty if the trace began after them.
    calls: list[ForwardCall]
    #: The parameters that Chainer's graph leads to, by id.
    reached: dict[int, chainer.Parameter]
    #: The calls with a parameter that gets a gradient and has an optimizer.
    trained_layers: list[ForwardCall]
    #: The calls whose results go into a trained layer, directly or through other calls.
    before_trained_layers: set[ForwardCall]


class UpdateTrace(Observer):
    """Records the forward calls, and passes each one with its arrays to `on_forward`."""

    def __init__(
        self, get_optimizers: Callable[[], Mapping[str, Any]], on_forward: Callable[..., None]
    ) -> None:
        self.calls: list[ForwardCall] = []
        self._get_optimizers, self._on_forward = get_optimizers, on_forward
        self._creators, self._differs = Notes(), False
        self.optimizers: Mapping[str, Any] = {}
        self.paths, self.has_backward_pass = LinkPaths({}), False

    def before_forward(self, function: Any) -> None:
        self._differs = differs_in_test_mode(function)

    def before_backward(self, function: Any, out_grads: Any) -> None:
        self.has_backward_pass = True

    def after_forward(self, function: Any, application: frames.Application) -> None:
        if len(self.calls) >= _MAX_FUNCTIONS:
            return
        given, outputs = application.arrays()
        links, line = application.links_and_line(lambda link: True)
        call = ForwardCall(frames.function_name(function), links[0] if links else None, line)
        call.differs_in_test_mode = self._differs
        inputs = list(map(arrays.raw_array_of, given))
        for each, array in zip(given, inputs):
            creator = self._creators.get(array) or self._creators.get(getattr(array, "base", None))
            if isinstance(each, chainer.Parameter):
                call.parameters.append(each)
            elif creator is None:
                call.raw_inputs.append(id(array))
                call.has_state |= getattr(each, "rank", 0) > 0
            else:
                call.parents.append(creator)
        for array in outputs:
            if array is not None:
                self._creators.set(array, call)
                if call.parameters and getattr(array, "base", None) is not None:
                    self._creators.set(array.base, call)  # A view of it has this base too.
        self.calls.append(call)
        self._on_forward(call, inputs, outputs)

    def backward_from(self, roots: Sequence[Any]) -> BackwardPass:
        self._name_links()
        creators = filter(None, (self._creators.get(arrays.raw_array_of(each)) for each in roots))
        nodes = (node for function in functions_behind(roots) for node in function.inputs)
        variables = map(frames.variable_of, nodes)
        reached = {id(each): each for each in variables if isinstance(each, chainer.Parameter)}
        behind = set(with_ancestors(creators))
        calls = [each for each in self.calls if each in behind]
        trained = {key for key, each in reached.items() if each.update_rule is not None}
        layers = [each for each in calls if not trained.isdisjoint(map(id, each.parameters))]
        before = set(with_ancestors(parent for each in layers for parent in each.parents))
        return BackwardPass(self, current_site(), calls, reached, layers, before)

    def _name_links(self) -> None:
        """A loop's models get their names only at its first backward pass."""
        optimizers = self._get_optimizers()
        if optimizers != self.optimizers:
            self.optimizers = optimizers
            self.paths = LinkPaths({name: each.target for name, each in optimizers.items()})

    def path_of(self, link: Any) -> str:
        return self.paths.get(link) or type(link).__name__


def with_ancestors(last: Iterable[ForwardCall]) -> list[ForwardCall]:
    """These calls and all that they depend on, the nearest first."""
    found = list(dict.fromkeys(last))
    seen = set(found)
    for each in found:
        new = [parent for parent in dict.fromkeys(each.parents) if parent not in seen]
        seen.update(new)
        found += new
    return found

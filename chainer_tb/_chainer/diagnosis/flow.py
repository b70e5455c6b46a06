"""Which function made each array of one update that may not be finite, and from what.

On the host, a finite array costs one quick pass and leaves no record. On a GPU every array gets
one, since asking would make the host wait.
"""

from __future__ import annotations

from typing import Any, Sequence

import chainer

from ..._base import arrays
from ..compat import frames
from ..tracing.hook import Notes, Observer
from ..tracing.links import LinkPaths
from .value_range import Place, Range, Step, quick_size


class Flow(Observer):
    """Watches one update.

    Attributes:
        has_functions: Whether it saw any.
        made: The recorded arrays that functions made, in order.
        gradients: The recorded gradients that backward steps gave to each parameter, by path.
    """

    wants_gradients = True

    def __init__(self, paths: LinkPaths) -> None:
        self.has_functions = False
        self.made: list[Range] = []
        self.gradients: dict[str, list[Range]] = {}
        self._paths = paths
        self._places, self._ranges, self._passed = Notes(), Notes(), Notes()
        self._running: Place | None = None

    def range_of(self, given: Any) -> Range:
        """Takes a Variable or an array."""
        array, path = arrays.raw_array_of(given), self._paths.get(given)
        found: Range | None = None if array is None else self._ranges.get(array)
        if found is None:
            found = Range(array)
            found.parameter, found.earlier = path, len(self.made)
            # A parameter changes in place. So may an array that is finite so far.
            if path is None and quick_size(array) is None:
                found.array = array
                self._ranges.set(array, found)
        return found

    def after_forward(self, function: Any, call: frames.Application) -> None:
        self.has_functions = True
        links, line = call.links_and_line(self._paths.get)
        link = self._paths.place(links)[0] if links else ""
        self._note_forward(function, call, Place(frames.function_name(function), link, line), False)

    def inside_backward(self, function: Any, call: frames.Application) -> None:
        """What a function's backward computes counts for that function, as in a penalty."""
        place = self._running or Place(frames.function_name(function), "", None)
        self._note_forward(function, call, place, True)

    def before_backward(self, function: Any, out_grads: tuple[Any, ...]) -> None:
        self._running, self._out_grads = self._places.get(function), out_grads

    def passed_back(self, function: Any, nodes: Sequence[Any], gradients: Sequence[Any]) -> None:
        suspects = [pair for pair in zip(nodes, gradients) if quick_size(pair[1]) is None]
        if not suspects:
            return
        variables = ((frames.variable_of(node), node.data) for node in function.inputs)
        inputs = [kept if each is None else each for each, kept in variables if kept is not None]
        read = *inputs, *frames.outputs_kept_by(function), *frames.constants_of(function)
        received = zip(function.outputs, self._out_grads)
        step = Step(
            self._running or Place(frames.function_name(function), "", None),
            True,
            [self.range_of(each) for each in read if each is not None],
            [self._gradient(node(), each) for node, each in received if each is not None],
        )
        for node, gradient in suspects:
            made, path = self._note(gradient, step), self._paths.get(frames.variable_of(node))
            if path is not None:
                self.gradients.setdefault(path, []).append(made)
            else:
                self._passed.set(node, [*(self._passed.get(node) or ()), made])

    def after_backward(self, function: Any) -> None:
        self._running, self._out_grads = None, ()

    def _note_forward(
        self, function: Any, call: frames.Application, place: Place, is_backward: bool
    ) -> None:
        self._places.set(function, place)
        inputs, outputs = call.arrays()
        suspects = [each for each in outputs if quick_size(each) is None]
        if suspects:
            read = [self.range_of(each) for each in inputs]
            constants = [self.range_of(each) for each in frames.constants_of(function)]
            for each in constants if constants and call.is_division() else ():
                each.is_reciprocal = True
            for given, each in zip(inputs, read):
                if each.maker is None and each.parameter is None:
                    each.attribute = each.attribute or _attribute_of(given, call)
            read += constants
            step = Step(place, is_backward, read, [])
            for each in suspects:
                self._note(each, step)

    def _gradient(self, node: Any, array: Any) -> Range:
        found: Range | None = self._ranges.get(array)
        if found is None:
            found = Range(array)
            found.parts = self._passed.get(node) or []
        return found

    def _note(self, array: Any, step: Step) -> Range:
        """An array that a step only passes on keeps its maker."""
        made: Range | None = self._ranges.get(array)
        if made is None:
            made = Range(array)
            made.maker, made.earlier = step, len(self.made)
            self._ranges.set(array, made)
            self.made.append(made)
        return made


def _attribute_of(given: Any, call: frames.Application) -> str:
    """Describes an input that the running link holds, as a teacher holds its weights."""
    link = next(call.links(), None)
    array = arrays.raw_array_of(given)
    for name, value in vars(link).items() if link is not None else ():
        if value is given or value is array:
            kind = "parameter" if isinstance(value, chainer.Parameter) else "attribute"
            return f"{kind} {name} of {type(link).__name__}"
    return "parameter " + (given.name or "") if isinstance(given, chainer.Parameter) else ""

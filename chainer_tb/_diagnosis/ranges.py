"""The range of every array that one update's functions read and made.

Only the two extremes of each are kept, on their device, so nothing waits for a GPU until
someone asks.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._compat import arrays, frames
from .._tracing.hook import Notes, Observer
from .._tracing.links import LinkPaths


class Range:
    """Of one array.

    Attributes:
        maker: The number of the step that made the array, if one did.
        parameter: Its path, if it is a parameter.
        is_late: It was first read after a backward pass, so an optimizer may have changed it.
        gradient: The range of its gradient, once that is known.
        is_used: A backward step has passed a gradient to it.
    """

    __slots__ = ("_ends", "gradient", "is_late", "is_used", "maker", "parameter")

    def __init__(self, array: Any, maker: int | None = None) -> None:
        self.maker = maker
        self.parameter: str | None = None
        self.gradient: Range | None = None
        self.is_late = self.is_used = False
        array = array if type(array) is np.ndarray else arrays.array_of(array)
        self._ends: tuple[Any, Any] | None = None
        if array is not None and array.size and array.dtype.kind == "f":
            self._ends = arrays.extremes(array)

    @property
    def ends(self) -> tuple[float, float] | None:
        return self._ends and (float(self._ends[0]), float(self._ends[1]))

    @property
    def badness(self) -> int:
        """0 if finite. -Inf ranks lowest among the rest, since it is often only a mask."""
        low, high = self.ends or (0, 0)
        return 3 if math.isnan(low) else 2 if high == math.inf else int(low == -math.inf)


class Step:
    """One application of a function, and its backward step if that ran."""

    __slots__ = ("function", "inputs", "line", "link", "made_in_backward", "outputs")

    def __init__(self, function: str, link: str, line: tuple[str, int] | None) -> None:
        self.function = function
        self.link = link
        self.line = line
        self.inputs: list[Range] = []
        self.outputs: list[Range] = []
        self.made_in_backward: list[Range] = []


class Ranges(Observer):
    """Watches one update.

    Attributes:
        steps: The forward steps, in their order.
        backward: Those whose backward ran, in that order.
        losses: The 0-d arrays that backward passes started from, each with its range.
        parameters: Each time that a parameter was read, by its path.
    """

    def __init__(self, paths: LinkPaths) -> None:
        self.steps: list[Step] = []
        self.backward: list[Step] = []
        self.losses: list[tuple[Any, Range]] = []
        self.parameters: dict[str, list[Range]] = {}
        self._paths = paths
        self._ranges = Notes()
        self._steps = Notes()
        self._scalars: dict[int, Any] = {}
        self._read: dict[str, Range] = {}
        self._running: Step | None = None

    def after_forward(self, function: Any, call: frames.Application) -> None:
        link, _ = self._paths.place(call.links())
        step = Step(frames.function_name(function), link, call.user_line())
        inputs, outputs = call.arrays()
        step.inputs = [self._range_of_input(each) for each in inputs]
        step.outputs = [self._note(each, len(self.steps)) for each in outputs]
        for array, made in zip(outputs, step.outputs):
            if array is not None and array.size == 1:
                self._scalars[id(made)] = array
        self.steps.append(step)
        self._steps.set(function, step)

    def before_backward(self, function: Any, out_grads: tuple[Any, ...]) -> None:
        self._read.clear()  # An optimizer may follow.
        step = self._running = self._steps.get(function)
        if step is None:
            return
        self.backward.append(step)
        for output, gradient in zip(step.outputs, out_grads):
            if gradient is not None:
                output.gradient = self._ranges.get(gradient) or Range(gradient)
                if not output.is_used and id(output) in self._scalars:
                    self.losses.append((arrays.array_of(self._scalars[id(output)]), output))
        for each in step.inputs:
            each.is_used = True

    def inside_backward(self, function: Any, call: frames.Application) -> None:
        if self._running is not None:
            self._running.made_in_backward += [self._note(each) for each in call.arrays()[1]]

    def after_backward(self, function: Any) -> None:
        self._running = None

    def _range_of_input(self, given: Any) -> Range:
        path, array = self._paths.get(given), arrays.raw_array_of(given)
        if path is None:
            known: Range | None = self._ranges.get(array)
            return known or self._note(array)
        if path not in self._read:
            read = self._read[path] = Range(array)
            read.parameter, read.is_late = path, bool(self.backward)
            self.parameters.setdefault(path, []).append(read)
        return self._read[path]

    def _note(self, array: Any, maker: int | None = None) -> Range:
        made = Range(array, maker)
        if array is not None:
            self._ranges.set(array, made)
        return made

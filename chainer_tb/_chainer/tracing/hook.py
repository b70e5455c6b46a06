"""A function hook that cannot harm the update that it watches."""

from __future__ import annotations

import functools
import os
import weakref
from typing import Any, Callable, Sequence

import chainer

from ..._base.arrays import is_chainerx, raw_array_of
from ..compat.frames import Application
from .links import LinkPaths

NO_CHAINERX = "ChainerX's operations cannot be traced"
#: With more notes than this, those of dead objects are dropped.
_MIN_NOTES = 256


class Observer:
    """Hears of the functions of forward passes, and of their backward steps."""

    #: Whether to call `passed_back`.
    wants_gradients = False

    def before_forward(self, function: Any) -> None:
        pass

    def after_forward(self, function: Any, call: Application) -> None:
        pass

    def before_backward(self, function: Any, out_grads: tuple[Any, ...]) -> None:
        pass

    def inside_backward(self, function: Any, call: Application) -> None:
        """A backward pass that can itself be differentiated has run `function`, forwards."""

    def passed_back(self, function: Any, nodes: Sequence[Any], gradients: Sequence[Any]) -> None:
        """A backward step has made an array, or None, for each of these nodes of its inputs."""

    def after_backward(self, function: Any) -> None:
        pass


class Hook(chainer.FunctionHook):  # type: ignore[misc]
    """Tells an observer of the functions on this thread, between `start` and `stop`.

    Args:
        is_ours: Whether a function that runs now is part of what is traced.

    Attributes:
        error: What the observer raised, after which it hears no more. It never reaches the model.
    """

    def __init__(self, observer: Observer, is_ours: Callable[[], bool] = lambda: True) -> None:
        self.name = f"chainer_tb.{id(self)}"
        self.error: Exception | None = None
        self._observer = observer
        self._is_ours = is_ours
        self._backward_depth = 0
        self._process = 0
        self._hears_starts = type(observer).before_forward is not Observer.before_forward

    def start(self) -> None:
        self.stop()
        self._backward_depth = 0
        self._process = os.getpid()  # A worker forked during the update inherits the hook for good.
        self.__enter__()

    def stop(self) -> None:
        if self.name in chainer.get_function_hooks():
            self.__exit__()

    def is_between_steps(self) -> bool:
        """Whether the caller is part of what is traced, and not inside a backward step."""
        return not self._backward_depth and self._is_ours()

    def obstacle(self, paths: LinkPaths, has_functions: bool) -> str:
        """Why the trace does not show the update. Empty if it does."""
        if any(map(is_chainerx, paths.links.values())):
            return NO_CHAINERX
        if self.error is not None:
            return f"tracing failed with {self.error!r}"
        return "" if has_functions else "the update ran no Chainer function on this thread"

    def forward_preprocess(self, function: Any, in_data: Any) -> None:
        if self._hears_starts and not self._backward_depth:
            self._tell(self._observer.before_forward, function)

    def forward_postprocess(self, function: Any, in_data: Any) -> None:
        if not self._backward_depth or chainer.config.enable_backprop:
            self._tell(self._after_forward, function)

    def backward_preprocess(self, function: Any, in_data: Any, out_grads: Any) -> None:
        self._backward_depth += 1
        if self._backward_depth == 1:
            self._tell(self._observer.before_backward, function, out_grads)
            if self._observer.wants_gradients and "backward" not in vars(function):
                # A hook is not given a step's results, so we stand in for this one call.
                function.backward = functools.partial(self._backward, function)

    def backward_postprocess(self, function: Any, in_data: Any, out_grads: Any) -> None:
        self._backward_depth -= 1
        if not self._backward_depth:
            self._tell(self._observer.after_backward, function)

    def _backward(self, function: Any, indexes: Sequence[int], out_grads: Any) -> Any:
        del function.backward
        gradients = function.backward(indexes, out_grads)
        if isinstance(gradients, (tuple, list)):
            self._tell(self._passed_back, function, indexes, gradients)
        return gradients

    def _passed_back(self, function: Any, indexes: Sequence[int], gradients: Sequence[Any]) -> None:
        if len(gradients) == len(function.inputs):
            gradients = [gradients[index] for index in indexes]
        nodes = [function.inputs[index] for index in indexes]
        self._observer.passed_back(function, nodes, [raw_array_of(each) for each in gradients])

    def _after_forward(self, function: Any) -> None:
        call = Application()
        if self._backward_depth or call.is_in_backward():
            if chainer.config.enable_backprop:
                self._observer.inside_backward(function, call)
        else:
            self._observer.after_forward(function, call)

    def _tell(self, method: Callable[..., None], *arguments: Any) -> None:
        if self.error is None and self._process == os.getpid() and self._is_ours():
            try:
                method(*arguments)
            except Exception as error:
                self.error = error


class Notes:
    """A note about each of some objects, which neither keeps them alive nor outlives them."""

    def __init__(self) -> None:
        self._notes: dict[int, tuple[Callable[[], Any], Any]] = {}
        self._limit = _MIN_NOTES

    def get(self, thing: object) -> Any:
        reference, note = self._notes.get(id(thing), (None, None))
        return note if reference is not None and reference() is thing else None

    def set(self, thing: object, note: Any) -> None:
        try:
            self._notes[id(thing)] = weakref.ref(thing), note
        except TypeError:  # An iDeep array takes no weak reference, so it lives as long as we do.
            self._notes[id(thing)] = (lambda: thing), note
        if len(self._notes) > self._limit:
            self._notes = {key: each for key, each in self._notes.items() if each[0]() is not None}
            self._limit = max(_MIN_NOTES, 2 * len(self._notes))
